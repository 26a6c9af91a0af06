"""A-lines: echoes of the pleural line, which lie along arcs at multiples of its depth."""

from dataclasses import dataclass

import numpy as np

from pleura.features.signs.grid import (
    AIMED_AT,
    DEPTHS,
    Mask,
    blur,
    mean_where,
    peaks,
    saturating,
    smooth,
)
from pleura.features.signs.pleural_line import PleuralLine
from pleura.scans.scan import Picture

_CLEAR_FROM = 0.03
_NEAREST_MULTIPLE = 1.5
_LOWER_EDGE = 6
_MOST = 5


@dataclass(frozen=True, kw_only=True)
class ALines:
    score: float
    rows: tuple[int, ...]
    """Of each clear one."""
    ray: int
    """The column in which they are clearest."""
    first: float
    """How far the first stands out."""
    banding: float
    """How far all ridges across the lung stand out, wherever they lie."""


def find_a_lines(usual: Picture, held: Mask, line: PleuralLine, airless: float) -> ALines:
    """`usual` is the mean of the clip, in which A-lines stay and speckle fades.

    Ridges in tissue are not echoes of air, so they count less as `airless` rises from 0 to 1.
    """
    fine = blur(usual, 1, 7)
    lung = held & (np.arange(DEPTHS)[:, None] > _NEAREST_MULTIPLE * line.rows + 3)
    lung[-_LOWER_EDGE:] = False
    under_line = smooth(line.seen.astype(np.float32), 3) * AIMED_AT
    ridges = np.maximum(fine - blur(fine, 4, 0), 0) * lung * under_line * (1 - airless)
    ray = int(ridges.max(axis=0).argmax())
    profile, gap = ridges[:, ray], max(int(line.rows[ray]), 4)
    # A crop may hide the skin, so the spacing is allowed much play.
    rows = peaks(profile, _CLEAR_FROM, apart=int(0.7 * gap))
    return ALines(
        score=saturating(float(profile.max()), _CLEAR_FROM),
        rows=rows[:_MOST],
        ray=ray,
        first=float(profile[: int(2.4 * gap)].max()),
        banding=float(np.sqrt(mean_where(profile**2, lung[:, ray]))),
    )
