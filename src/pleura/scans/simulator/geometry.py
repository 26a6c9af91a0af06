"""Where each beam lies in the picture.

Tissue is drawn in beam space: a row is a depth along the beam and a column is a beam, named by
where it leaves the probe's face, in millimetres from the middle. A convex probe's B-lines then
follow rays, and its A-lines arcs, with no code of their own.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.scans.simulator.scanners import Scanner
from pleura.scans.simulator.vocabulary import Probe

Floats = NDArray[np.floating[Any]]

_FAN_RADIANS = 1.1
# Tissue is drawn this far past each side, for sliding and probe motion to bring into view.
_MARGIN_MM = 4.0


@dataclass(frozen=True, kw_only=True)
class Geometry:
    shape: tuple[int, int]
    spacing_mm: float
    """The side of a pixel."""
    top_row: float
    """Where the middle of the probe's face is."""
    depth_mm: float
    width_mm: float
    """Along the probe's face."""
    radius_mm: float | None
    """Of a convex probe's face; None for a linear probe."""

    @classmethod
    def fit(cls, scanner: Scanner, shape: tuple[int, int]) -> Self:
        """The scanner's depth fills the height. A narrow picture crops the sides."""
        rows, columns = shape
        convex = scanner.probe is Probe.CONVEX
        top_row = rows * (0.09 if convex else 0.03)
        spacing_mm = scanner.depth_mm / (0.98 * rows - top_row)
        width_mm = scanner.radius_mm * _FAN_RADIANS if convex else scanner.footprint_mm
        return cls(
            shape=shape,
            spacing_mm=spacing_mm,
            top_row=top_row,
            depth_mm=scanner.depth_mm,
            width_mm=min(width_mm, columns * spacing_mm * (0.6 if convex else 0.92)),
            radius_mm=scanner.radius_mm if convex else None,
        )

    @property
    def depths(self) -> Floats:
        """The depth of each row of beam space, shaped (rows, 1)."""
        rows = int(self.depth_mm / self.spacing_mm) + 2
        return np.arange(rows, dtype=np.float32)[:, None] * self.spacing_mm

    @property
    def beams(self) -> Floats:
        """The place of each column of beam space, shaped (1, columns)."""
        half = int((self.width_mm / 2 + _MARGIN_MM) / self.spacing_mm)
        return np.arange(-half, half + 1, dtype=np.float32)[None, :] * self.spacing_mm

    def spread(self, depth_mm: float) -> float:
        """How much further apart beams are at this depth than at the probe's face."""
        return 1.0 if self.radius_mm is None else 1 + depth_mm / self.radius_mm

    def to_pixel(self, depth_mm: ArrayLike, beam_mm: ArrayLike) -> tuple[Floats, Floats]:
        """The row and column in the picture of points on beams."""
        down, across = np.broadcast_arrays(np.asarray(depth_mm), np.asarray(beam_mm))
        if (radius := self.radius_mm) is not None:
            reach, angle = radius + down, across / radius
            down, across = reach * np.cos(angle) - radius, reach * np.sin(angle)
        rows = down / self.spacing_mm + self.top_row
        columns = across / self.spacing_mm + (self.shape[1] - 1) / 2
        return rows.astype(np.float32), columns.astype(np.float32)

    def scan_conversion(self) -> tuple[Floats, Floats]:
        """Each pixel's column and row in beam space, for `cv2.remap`; negative if no beam's."""
        rows, columns = np.indices(self.shape, np.float32)
        depth = (rows - self.top_row) * self.spacing_mm
        beam = (columns - (self.shape[1] - 1) / 2) * self.spacing_mm
        if (radius := self.radius_mm) is not None:
            depth, beam = (
                np.hypot(depth + radius, beam) - radius,
                np.arctan2(beam, depth + radius) * radius,
            )
        beam_columns = (beam - self.beams[0, 0]) / self.spacing_mm
        beam_columns[np.abs(beam) > self.width_mm / 2] = -2
        return beam_columns, depth / self.spacing_mm
