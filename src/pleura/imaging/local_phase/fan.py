"""Hiding the edge of an ultrasound fan from filters that would take it for a line."""

import cv2
import numpy as np
from numpy.typing import NDArray

_LIT_FROM = 0.02
_RIM_SHARE = 0.01


def find_fan(frame: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Pixels clear of the black that reaches the frame's edge. Black within the tissue is kept."""
    black = (frame <= frame.min() + _LIT_FROM).view(np.uint8)
    framed = cv2.copyMakeBorder(black, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[1])
    cv2.floodFill(framed, None, (0, 0), [2])
    outside = (framed[1:-1, 1:-1] == 2).view(np.uint8)
    # Resizing and compression leave a dim rim, which is not tissue.
    width = 2 * max(1, round(_RIM_SHARE * min(frame.shape))) + 1
    return cv2.dilate(outside, np.ones((width, width), np.uint8)) == 0


def extend_fan(frame: NDArray[np.float32], fan: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The frame, with all that is outside `fan` filled smoothly from the nearest tissue."""
    if fan.all() or not fan.any():
        return frame
    weight = fan.astype(np.float32)
    return _filled(frame * weight, weight)


def _filled(weighted: NDArray[np.float32], weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """Make up each pixel's missing weight from the same picture at half the size."""
    if weight.size == 1:
        return weighted / weight
    coarse = _filled(np.asarray(cv2.pyrDown(weighted)), np.asarray(cv2.pyrDown(weight)))
    return weighted + (1 - weight) * cv2.pyrUp(coarse, dstsize=weight.shape[::-1])
