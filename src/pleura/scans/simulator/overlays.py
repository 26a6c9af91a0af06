"""The text and marks that a scanner burns into every frame."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.scans.simulator.geometry import Geometry
from pleura.scans.simulator.vocabulary import Zone


def draw_overlay(geometry: Geometry, zone: Zone, random: Generator) -> NDArray[np.bool_]:
    """Where the word SYNTHETIC, the zone and a depth scale lie. The zone is typed over tissue."""
    rows, columns = geometry.shape
    canvas = np.zeros(geometry.shape, np.uint8)
    scale = max(min(rows, columns) / 750, 0.25)

    def write(text: str, row: float, column: float, size: float) -> None:
        cv2.putText(canvas, text, (int(column), int(row)), cv2.FONT_HERSHEY_SIMPLEX, size, (255,))

    write("SYNTHETIC", 0.97 * rows, 0.02 * columns, scale)
    write(zone, random.uniform(0.76, 0.86) * rows, random.uniform(0.2, 0.3) * columns, 1.3 * scale)
    for depth_mm in range(0, int(geometry.depth_mm) + 1, 5):
        row = round(geometry.top_row + depth_mm / geometry.spacing_mm)
        length = max(columns // (50 if depth_mm % 10 == 0 else 100), 1)
        canvas[row, -2 - length : -2] = 255
    return canvas > 96
