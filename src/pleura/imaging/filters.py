"""Smoothing, opening and summarising pictures and profiles."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.checks import Floats, Mask

TINY = 1e-6


def blur(picture: Floats, down: float, across: float) -> Floats:
    """A Gaussian of these standard deviations, in cells. 0 leaves an axis alone."""
    size = (2 * int(2.5 * across + 0.5) + 1, 2 * int(2.5 * down + 0.5) + 1)
    smooth = cv2.GaussianBlur(picture, size, across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(smooth, np.float32)


def smooth(profile: NDArray[np.floating], sigma: float) -> Floats:
    """`blur` of a one-dimensional profile."""
    return blur(profile.astype(np.float32)[None], 0, sigma)[0]


def opened(picture: Floats, down: int, across: int) -> Floats:
    """Without whatever is bright and smaller than this many cells."""
    box = np.ones((down, across), np.uint8)
    return np.asarray(cv2.morphologyEx(picture, cv2.MORPH_OPEN, box), np.float32)


def mean_where(values: NDArray[np.floating] | Mask, weights: NDArray[np.floating] | Mask) -> float:
    """A weighted mean, which is 0 if nothing has weight."""
    return float((values * weights).sum() / (weights.sum() + TINY))


def peaks(profile: Floats, least: float, apart: int) -> tuple[int, ...]:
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


def halfway(probability: float, half: float) -> float:
    """A probability as a score from 0 to 1, which is one half at `half`."""
    return float(np.interp(probability, [0, half, 1], [0, 0.5, 1]))
