"""The one grid of depth by ray on which every sign is measured, whatever the picture's size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.fan import centres
from pleura.scans.scan import Picture

Mask = NDArray[np.bool_]

DEPTHS = 192
RAYS = 160
TINY = 1e-6
# A weight for each ray. The operator aims the middle ones at the lung; outer ones graze the wall.
AIMED_AT = np.interp(centres(RAYS), [0, 0.3, 0.7, 1], [0.3, 1, 1, 0.3]).astype(np.float32)


def blur(picture: Picture, down: float, across: float) -> Picture:
    """A Gaussian of these standard deviations, in cells. 0 leaves an axis alone."""
    size = (2 * int(2.5 * across + 0.5) + 1, 2 * int(2.5 * down + 0.5) + 1)
    smooth = cv2.GaussianBlur(picture, size, across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(smooth, np.float32)


def smooth(profile: NDArray[np.floating], sigma: float) -> Picture:
    return blur(profile.astype(np.float32)[None], 0, sigma)[0]


def opened(picture: Picture, down: int, across: int) -> Picture:
    """Without whatever is bright and smaller than this many cells."""
    box = np.ones((down, across), np.uint8)
    return np.asarray(cv2.morphologyEx(picture, cv2.MORPH_OPEN, box), np.float32)


def mean_where(values: NDArray[np.floating], weights: NDArray[np.floating] | Mask) -> float:
    """A weighted mean, which is 0 if nothing has weight."""
    return float((values * weights).sum() / (weights.sum() + TINY))


def stretches(marked: Mask) -> list[tuple[int, int]]:
    """The start and the stop of each unbroken run.

    >>> stretches(np.array([True, True, False, True]))
    [(0, 2), (3, 4)]
    """
    ends = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def peaks(profile: Picture, least: float, apart: int) -> tuple[int, ...]:
    """The places above `least` that have nothing higher within `apart` cells.

    >>> peaks(np.array([0, 3, 3, 0, 2, 0, 0, 0, 2, 0, 0, 0, 1], np.float32), 1.5, apart=2)
    (1, 8)
    """
    highest = cv2.dilate(profile[None], np.ones((1, 2 * apart + 1), np.uint8))[0]
    tops = (profile == highest) & (profile > least) & (np.diff(profile, prepend=0) > 0)
    return tuple(np.flatnonzero(tops).tolist())


def saturating(value: float, half: float) -> float:
    """From 0 towards 1, and one half at `half`. Unlike a clip, it keeps strong cases in order."""
    return max(value, 0) / (max(value, 0) + half)
