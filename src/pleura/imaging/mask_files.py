"""Lung masks as files."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.errors import Refusal, ScanError
from pleura.imaging.lung_masks import LUNGS, LungMask
from pleura.scans.reader import read
from pleura.scans.scan import Scan

# A mask may be a smaller or larger copy of its film, but not a different crop.
_ASPECT_TOLERANCE = 0.02


def read_mask(path: Path, scan: Scan) -> LungMask:
    """A mask of 0, 1 and 2 as it is. In any other, the lungs are told apart by position."""
    try:
        levels = (read(path).frames([0])[0] * 255).round().astype(np.uint8)
    except ScanError as error:
        raise ScanError(scan.name, f"its mask {path.name}: {error.reason}") from error
    (rows, columns), (film_rows, film_columns) = levels.shape, scan.shape
    if abs(rows * film_columns / (columns * film_rows) - 1) > _ASPECT_TOLERANCE:
        reason = f"its mask is {columns} x {rows}, but the film is {film_columns} x {film_rows}"
        raise ScanError(scan.name, reason)
    values = np.flatnonzero(np.bincount(levels.ravel())[1:]) + 1
    if values.tolist() == list(LUNGS.values()):
        return levels
    # More than a few values are the blur of resizing or JPEG, not labels.
    mask = _told_apart(levels > (0 if len(values) <= len(LUNGS) else levels.max() // 2))
    if not all((mask == value).any() for value in LUNGS.values()):
        reason = f"its mask {path.name} does not show two lungs; mark the right 1 and the left 2"
        raise Refusal(scan.name, reason)
    return mask


def encode_mask(mask: LungMask) -> bytes:
    return cv2.imencode(".png", mask)[1].tobytes()


def _told_apart(lungs: NDArray[np.bool_]) -> LungMask:
    """Each piece goes to the side of the nearer of the two largest."""
    _, pieces, boxes, centres = cv2.connectedComponentsWithStats(lungs.view(np.uint8))
    areas, across = boxes[1:, cv2.CC_STAT_AREA], centres[1:, 0]
    largest = np.argsort(-areas)[:2]
    if len(largest) < 2 or areas[largest[1]] < 0.05 * areas[largest[0]]:
        return np.zeros(lungs.shape, np.uint8)
    sides = np.where(across < across[largest].mean(), LUNGS["right"], LUNGS["left"])
    return np.array([0, *sides], np.uint8).take(np.asarray(pieces, np.intp))
