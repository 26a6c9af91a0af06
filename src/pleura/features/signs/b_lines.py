"""B-lines: bright rays that start at the pleural line and reach far down without fading."""

from dataclasses import dataclass

import cv2
import numpy as np

from pleura.features.signs.grid import (
    DEPTHS,
    TINY,
    Mask,
    Picture,
    blur,
    mean_where,
    opened,
    saturating,
    smooth,
)
from pleura.features.signs.pleural_line import PleuralLine
from pleura.scans.scan import Frames

_LAYERS = 6
_CLEAR_FROM = 0.06


@dataclass(frozen=True, kw_only=True)
class BLines:
    score: float
    frame: int
    """The place among the frames of the one that shows them best."""
    rays: tuple[int, ...]
    """The column of each in that frame."""
    contrast: float
    persistence: float
    """The share of frames that show any."""
    coalescence: float
    """The share of the pleural line that has white lung beneath it."""
    glow: float
    flicker: float


def find_b_lines(frames: Frames, held: Mask, line: PleuralLine) -> BLines:
    top = int(line.depth) + 8
    bottom = max(top + _LAYERS, int(0.9 * DEPTHS))
    layers = np.array(
        [
            cv2.resize(frame[top:bottom], (frame.shape[1], _LAYERS), interpolation=cv2.INTER_AREA)
            for frame in frames
        ],
        np.float32,
    )
    rows = blur(layers.reshape(-1, layers.shape[2]), 0, 1)
    narrow = (rows - opened(rows, 1, 13)).reshape(layers.shape)
    profiles = np.sort(narrow, axis=1)[:, 1:4].mean(axis=1) * held[(top + bottom) // 2]
    found = [_peaks(profile) for profile in profiles]
    strongest = profiles.max(axis=1)
    order = sorted(range(len(frames)), key=lambda one: (len(found[one]), strongest[one]))
    best = order[int(0.7 * len(order))]
    deep = layers[:, _LAYERS // 2 :].mean(axis=(0, 1))
    contrast = float(np.percentile(strongest, 80))
    return BLines(
        score=saturating(contrast, _CLEAR_FROM),
        frame=best,
        rays=found[best],
        contrast=contrast,
        persistence=float((strongest > _CLEAR_FROM).mean()),
        coalescence=mean_where(deep > 0.5 * line.brightness + TINY, line.seen),
        glow=float(smooth(deep, 3).max()),
        flicker=float(layers.mean(axis=1).std(axis=0).max()),
    )


def _peaks(profile: Picture) -> tuple[int, ...]:
    highest = cv2.dilate(profile[None], np.ones((1, 5), np.uint8))[0]
    return tuple(np.flatnonzero((profile == highest) & (profile > _CLEAR_FROM)).tolist())
