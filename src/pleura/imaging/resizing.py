"""Bringing frames to one size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.scans.scan import Frames


def resize(frame: NDArray[np.float32], rows: int, columns: int) -> NDArray[np.float32]:
    """Average along an axis that shrinks, so that speckle does not alias; interpolate otherwise."""
    shrunk = (min(columns, frame.shape[1]), min(rows, frame.shape[0]))
    smaller = cv2.resize(frame, shrunk, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(smaller, (columns, rows), interpolation=cv2.INTER_LINEAR))


def resize_and_crop(frames: Frames, rows: int, columns: int, margin: int) -> Frames:
    """Resize to `rows` x `columns`, then cut `margin` pixels from each side."""
    kept = np.s_[margin : rows - margin, margin : columns - margin]
    return np.stack([resize(frame, rows, columns)[kept] for frame in frames])
