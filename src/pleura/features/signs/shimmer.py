"""Shimmer: how far the lung's change between frames runs in thin streaks along the rays.

A B-line comes from one spot on the pleura, so the whole ray brightens, fades or shifts at once.
Speckle and noise change cell by cell, and rib shadows and A-lines hardly change at all.
"""

import cv2
import numpy as np

from pleura.features.signs.grid import RAYS, TINY, Mask, blur, smooth
from pleura.scans.scan import Frames

_STREAK_WIDTH = 0.8
_CLEAR_OF_EDGE = (3, 11)
_WALL_MARGIN = 10
# Of the mean energy. It keeps a silent rib shadow from being amplified into streaks.
_QUIETEST = 0.2


def measure_shimmer(frames: Frames, held: Mask, wall: slice, lung: slice) -> float:
    """About 0.2 for speckle alone, and towards 1 for B-lines. It needs two frames or more."""
    box = np.ones(_CLEAR_OF_EDGE, np.uint8)
    inner = cv2.erode(held.astype(np.uint8), box, borderValue=(0,))[lung]
    change = _steady_change(frames, wall, lung)
    fine = blur(change.reshape(-1, RAYS), 0, _STREAK_WIDTH)
    thin = (fine - blur(fine, 0, 2 * _STREAK_WIDTH)).reshape(change.shape) * inner
    # Every depth gets an equal say, however the scanner's gain falls off.
    energy = blur((thin**2).mean(axis=0), 4, 3)
    thin /= np.sqrt(energy + _QUIETEST * energy.mean() + TINY**2)
    along_rays = thin.mean(axis=1) / (thin.std() + TINY)
    return float(np.sqrt(smooth((along_rays**2).mean(axis=0), 4).max()))


def _steady_change(frames: Frames, wall: slice, lung: slice) -> Frames:
    """In the lung, less what the probe's sideways slip explains, as seen in the chest wall."""
    change = np.diff(frames, axis=0)
    slope = np.gradient(frames[1:] + frames[:-1], axis=2) / 2
    wall_change, wall_slope = (
        np.array([blur(one, 1, 1.5) for one in stack[:, wall, _WALL_MARGIN:-_WALL_MARGIN]])
        for stack in (change, slope)
    )
    slips = (wall_change * wall_slope).sum(axis=(1, 2)) / ((wall_slope**2).sum(axis=(1, 2)) + TINY)
    return np.asarray(change[:, lung] - slips[:, None, None] * slope[:, lung], np.float32)
