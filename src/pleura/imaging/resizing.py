"""Bringing frames to one size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.scans.scan import Frames, Picture


def resize(frame: Picture, rows: int, columns: int) -> Picture:
    """Average along an axis that shrinks, so that speckle does not alias; interpolate otherwise."""
    # Halving is several times quicker than any other ratio. It drops an odd last row or column.
    while frame.shape[0] >= 4 * rows and frame.shape[1] >= 4 * columns:
        height, width = (side // 2 for side in frame.shape)
        even = frame[: 2 * height, : 2 * width]
        frame = np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
    shrunk = (min(columns, frame.shape[1]), min(rows, frame.shape[0]))
    frame = np.asarray(cv2.resize(frame, shrunk, interpolation=cv2.INTER_AREA))
    if frame.shape == (rows, columns):
        return frame
    return np.asarray(cv2.resize(frame, (columns, rows), interpolation=cv2.INTER_LINEAR))


def resize_and_crop(frames: Frames, rows: int, columns: int, margin: int) -> Frames:
    """Resize to `rows` x `columns`, then cut `margin` pixels from each side."""
    kept = np.s_[margin : rows - margin, margin : columns - margin]
    return np.stack([resize(frame, rows, columns)[kept] for frame in frames])


def central_square(frame: Picture, side: int) -> Picture:
    """The largest square in the middle, brought to `side` pixels."""
    length = min(frame.shape)
    top, left = ((whole - length) // 2 for whole in frame.shape)
    return resize(frame[top : top + length, left : left + length], side, side)


def grey_within(frame: Picture, side: int) -> NDArray[np.uint8]:
    """An 8-bit copy to look at, whose longer side is `side`."""
    rows, columns = (max(1, length * side // max(frame.shape)) for length in frame.shape)
    return (resize(frame, rows, columns).clip(0, 1) * 255).round().astype(np.uint8)
