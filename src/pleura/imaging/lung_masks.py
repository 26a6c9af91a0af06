"""Lung masks: 0 is background, 1 the patient's right lung (on the picture's left), 2 the left."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.errors import Message, Refusal, ScanError
from pleura.scans.reader import read
from pleura.scans.scan import Scan

LungMask = NDArray[np.uint8]

LUNGS = {"right": 1, "left": 2}
# Shares of the picture, well outside what frontal films of children and adults show.
LEAST_AREA, MOST_AREA = 0.02, 0.45
LEAST_AREA_RATIO = 0.25
LEAST_SHARED_HEIGHT = 0.5

# A mask may be a smaller or larger copy of its film, but not a different crop.
_ASPECT_TOLERANCE = 0.02


def largest_piece(lung: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest connected piece, with its holes filled."""
    contours, _ = cv2.findContours(lung.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    piece = np.zeros(lung.shape, np.uint8)
    if contours:
        cv2.drawContours(piece, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return piece.view(bool)


def picture_halves(side: int) -> LungMask:
    """What stands for the lungs where none are looked for."""
    row = np.where(np.arange(side) < side // 2, *LUNGS.values()).astype(np.uint8)
    return np.tile(row, (side, 1))


def resize_mask(mask: LungMask, rows: int, columns: int) -> LungMask:
    """Resize by nearest neighbour, so that labels do not blend."""
    return np.asarray(cv2.resize(mask, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT))


def implausibility(mask: LungMask) -> str:
    """Why `mask` cannot be two lungs on a frontal film, or "" if it can."""
    lungs = [(mask == value).view(np.uint8) for value in LUNGS.values()]
    areas = [cv2.countNonZero(lung) / mask.size for lung in lungs]
    if not any(areas):
        return Message("no_lung", "no lung was found")
    for side, area in zip(LUNGS, areas, strict=True):
        if not LEAST_AREA <= area <= MOST_AREA:
            words = "the {side} lung would cover {area:.0%} of the picture"
            return Message("lung_area", words, side=side, area=area)
    if min(areas) < LEAST_AREA_RATIO * max(areas):
        words = "one lung would be {ratio:.0f} times the size of the other"
        return Message("lungs_unequal", words, ratio=max(areas) / min(areas))
    (left_1, top_1, width_1, height_1), (left_2, top_2, width_2, height_2) = map(
        cv2.boundingRect, lungs
    )
    shared_height = min(top_1 + height_1, top_2 + height_2) - max(top_1, top_2)
    in_order = left_1 + width_1 / 2 < left_2 and left_1 + width_1 < left_2 + width_2 / 2
    if not in_order or shared_height < LEAST_SHARED_HEIGHT * max(height_1, height_2):
        return Message("lungs_misplaced", "the two lungs would not lie side by side")
    return ""


def dice(found: LungMask, truth: LungMask) -> tuple[float, ...]:
    """2 |A and B| / (|A| + |B|) for the right and the left lung; 1 where both lack it."""
    scores = []
    for value in LUNGS.values():
        ours, theirs = found == value, truth == value
        total = np.count_nonzero(ours) + np.count_nonzero(theirs)
        scores.append(float(2 * np.count_nonzero(ours & theirs) / total) if total else 1.0)
    return tuple(scores)


def read_mask(path: Path, scan: Scan) -> LungMask:
    """A mask of 0, 1 and 2 as it is. In any other, the lungs are told apart by position."""
    try:
        levels = (read(path).frames([0])[0] * 255).round().astype(np.uint8)
    except ScanError as error:
        reason = Message("mask_unread", "its mask {mask}: {why}", mask=path.name, why=error.reason)
        raise ScanError(scan.name, reason) from error
    (rows, columns), (film_rows, film_columns) = levels.shape, scan.shape
    if abs(rows * film_columns / (columns * film_rows) - 1) > _ASPECT_TOLERANCE:
        sizes = {"mask": f"{columns} x {rows}", "film": f"{film_columns} x {film_rows}"}
        reason = Message("mask_shape", "its mask is {mask}, but the film is {film}", **sizes)
        raise ScanError(scan.name, reason)
    values = np.flatnonzero(np.bincount(levels.ravel())[1:]) + 1
    if values.tolist() == list(LUNGS.values()):
        return levels
    # More than a few values are the blur of resizing or JPEG, not labels.
    mask = _told_apart(levels > (0 if len(values) <= len(LUNGS) else levels.max() // 2))
    if not all((mask == value).any() for value in LUNGS.values()):
        words = "its mask {mask} does not show two lungs; mark the right 1 and the left 2"
        raise Refusal(scan.name, Message("mask_not_lungs", words, mask=path.name))
    return mask


def encode_mask(mask: LungMask) -> bytes:
    """The mask as a PNG file."""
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
