"""Removing the text and marks that a scanner burns into its picture."""

from collections.abc import Iterable

import cv2
import numpy as np

from pleura.imaging.checks import Mask
from pleura.scans.scan import Frames

Region = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""

_EIGHT_NEIGHBOURS = np.ones((3, 3), np.uint8)
MIN_FRAMES = 3
MIN_MOVING_SHARE = 0.1
MIN_MARK_PIXELS = 3
# Grey steps, on the scale of 0 to 1.
LIT_FROM = 0.1
MOVING_FROM = 0.01
BRIGHT_FROM = 0.65
STANDS_OUT_BY = 0.4
STILL_WITHIN = 0.2  # Compression makes even a drawn mark flicker.


def remove_in_regions(frames: Frames, regions: Iterable[Region]) -> Frames:
    """In each region, pixels over half its maximum, and their 8 neighbours, become its median."""
    cleaned = frames.copy()
    for left, top, width, height in regions:
        for patch in cleaned[:, top : top + height, left : left + width]:
            if patch.size:
                patch[_grown(patch > patch.max() / 2)] = np.median(patch)
    return cleaned


def find_overlay(frames: Frames) -> Mask:
    """Pixels that are bright, thin and still while the tissue moves or flickers.

    Nothing is found in a still or a frozen clip, where overlay and anatomy cannot be told apart.
    """
    overlay = np.zeros(frames.shape[1:], bool)
    if len(frames) < MIN_FRAMES:
        return overlay
    darkest, brightest = frames.min(axis=0), frames.max(axis=0)
    change = brightest - darkest
    lit = np.count_nonzero(brightest > LIT_FROM)
    bright = darkest >= BRIGHT_FROM
    if np.count_nonzero(change > MOVING_FROM) < MIN_MOVING_SHARE * lit or not bright.any():
        return overlay
    # A drawn mark is far brighter than its surroundings at their brightest. An echo is not.
    reach = max(15, min(darkest.shape) // 20)
    sharp = darkest - cv2.blur(brightest, (reach, reach)) >= STANDS_OUT_BY
    # Whole patches are judged, so that the still rim of a moving echo is not taken for a mark.
    count, patches = cv2.connectedComponents(bright.view(np.uint8))
    sizes = np.bincount(patches[bright], minlength=count)
    mark_like = np.bincount(patches[bright & sharp & (change <= STILL_WITHIN)], minlength=count)
    drawn = (mark_like > sizes / 2) & (sizes >= MIN_MARK_PIXELS)
    overlay[bright] = drawn[patches[bright]]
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
