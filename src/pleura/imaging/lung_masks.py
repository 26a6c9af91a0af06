"""Lung masks: 0 is background, 1 the patient's right lung (on the picture's left), 2 the left."""

import cv2
import numpy as np
from numpy.typing import NDArray

LungMask = NDArray[np.uint8]

LUNGS = {"right": 1, "left": 2}
# Shares of the picture, well outside what frontal films of children and adults show.
LEAST_AREA, MOST_AREA = 0.02, 0.45
LEAST_AREA_RATIO = 0.25
LEAST_SHARED_HEIGHT = 0.5


def largest_piece(lung: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest connected piece, with its holes filled."""
    outlines, _ = cv2.findContours(lung.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    piece = np.zeros(lung.shape, np.uint8)
    if outlines:
        cv2.drawContours(piece, [max(outlines, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return piece.view(bool)


def picture_halves(side: int) -> LungMask:
    """What stands for the lungs where none are looked for."""
    return np.tile(
        np.where(np.arange(side) < side // 2, *LUNGS.values()).astype(np.uint8), (side, 1)
    )


def resize_mask(mask: LungMask, rows: int, columns: int) -> LungMask:
    return np.asarray(cv2.resize(mask, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT))


def implausibility(mask: LungMask) -> str:
    """Why `mask` cannot be two lungs on a frontal film, or "" if it can."""
    lungs = [(mask == value).view(np.uint8) for value in LUNGS.values()]
    areas = [cv2.countNonZero(lung) / mask.size for lung in lungs]
    if not any(areas):
        return "no lung was found"
    for side, area in zip(LUNGS, areas, strict=True):
        if not LEAST_AREA <= area <= MOST_AREA:
            return f"the {side} lung would cover {area:.0%} of the picture"
    if min(areas) < LEAST_AREA_RATIO * max(areas):
        return f"one lung would be {max(areas) / min(areas):.0f} times the size of the other"
    (left_1, top_1, width_1, height_1), (left_2, top_2, width_2, height_2) = map(
        cv2.boundingRect, lungs
    )
    shared_height = min(top_1 + height_1, top_2 + height_2) - max(top_1, top_2)
    in_order = left_1 + width_1 / 2 < left_2 and left_1 + width_1 < left_2 + width_2 / 2
    if not in_order or shared_height < LEAST_SHARED_HEIGHT * max(height_1, height_2):
        return "the two lungs would not lie side by side"
    return ""


def dice(found: LungMask, truth: LungMask) -> tuple[float, ...]:
    """2 |A and B| / (|A| + |B|) for the right and the left lung; 1 where both lack it."""
    scores = []
    for value in LUNGS.values():
        ours, theirs = found == value, truth == value
        total = np.count_nonzero(ours) + np.count_nonzero(theirs)
        scores.append(float(2 * np.count_nonzero(ours & theirs) / total) if total else 1.0)
    return tuple(scores)
