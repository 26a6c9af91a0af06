"""Removing the text and marks that a scanner burns into its picture."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.scans.scan import Frames

Mask = NDArray[np.bool_]
Region = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""

_EIGHT_NEIGHBOURS = np.ones((3, 3), np.uint8)
MIN_FRAMES = 3
# Grey steps, on the scale of 0 to 1.
STILL_WITHIN = 0.08
BRIGHT_FROM = 0.5
STANDS_OUT_BY = 0.4
LIT_FROM = 0.1
MIN_MOVING_SHARE = 0.1


def remove_in_regions(frames: Frames, regions: Iterable[Region]) -> Frames:
    """In each region, pixels over half its maximum, and their 8 neighbours, become its median."""
    cleaned = frames.copy()
    for left, top, width, height in regions:
        for patch in cleaned[:, top : top + height, left : left + width]:
            if patch.size:
                patch[_grown(patch > patch.max() / 2)] = np.median(patch)
    return cleaned


def find_overlay(frames: Frames) -> Mask:
    """Pixels that are bright, thin and still while the tissue moves.

    Nothing is found in a still or a frozen clip, where overlay and anatomy cannot be told apart.
    """
    overlay = np.zeros(frames.shape[1:], bool)
    if len(frames) < MIN_FRAMES:
        return overlay
    darkest, brightest = frames.min(axis=0), frames.max(axis=0)
    moving = brightest - darkest > STILL_WITHIN
    candidates = (darkest >= BRIGHT_FROM) & ~moving
    lit = np.count_nonzero(brightest > LIT_FROM)
    if np.count_nonzero(moving) < MIN_MOVING_SHARE * lit or not candidates.any():
        return overlay
    # Drawn marks fall to the background within a pixel or two. Echoes are blurred by the beam.
    reach = 2 * max(2, min(darkest.shape) // 250) + 1
    around = cv2.erode(darkest, np.ones((reach, reach), np.uint8))
    sharp = darkest - around >= np.maximum(STANDS_OUT_BY, 0.6 * darkest)
    count, marks = cv2.connectedComponents(candidates.view(np.uint8))
    sizes = np.bincount(marks[candidates], minlength=count)
    sharp_sizes = np.bincount(marks[candidates & sharp], minlength=count)
    # A stroke stays bright as far as it is still; a still patch of pleura shades into moving echo.
    rim = cv2.dilate(marks.astype(np.float32), _EIGHT_NEIGHBOURS).astype(np.intp)
    bright_rim = np.bincount(rim[moving & (darkest >= BRIGHT_FROM)], minlength=count)
    drawn = (2 * sharp_sizes > sizes) & (2 * bright_rim < sizes)
    overlay[candidates] = drawn[marks[candidates]]
    return overlay


def remove_overlay(frames: Frames, overlay: Mask) -> Frames:
    """Fill each mark, and its 8 neighbours, with the median of the picture around it."""
    if not overlay.any():
        return frames
    cleaned, covered = frames.copy(), _grown(overlay)
    _, marks, boxes, _ = cv2.connectedComponentsWithStats(covered.view(np.uint8))
    for mark, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        box = np.s_[max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3]
        patches = cleaned[:, box[0], box[1]]
        if not covered[box].all():
            surroundings = np.median(patches[:, ~covered[box]], axis=1, keepdims=True)
            patches[:, marks[box] == mark] = surroundings
    return cleaned


def _grown(mask: Mask) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _EIGHT_NEIGHBOURS).astype(bool)
