"""Consolidation: airless lung, which is dark like liver and has a bright, shredded far border.

Under air, echoes only fade with depth, but for thin A-lines. So a ray that grows brighter again
has passed through tissue or fluid. An effusion looks the same by this measure.
"""

from dataclasses import dataclass

import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS, Mask, blur, opened, saturating, smooth
from pleura.features.signs.pleural_line import PleuralLine
from pleura.scans.scan import Picture

_THICKER_THAN_A_LINES = 17
_CLEAR_OF_PLEURA = 6
_CLEAR_FROM = 0.25


@dataclass(frozen=True, kw_only=True)
class Consolidation:
    score: float
    rays: tuple[int, int]
    """Its first and last column."""
    reach: float
    """Rows from the pleural line to its far border."""

    @property
    def present(self) -> bool:
        return self.score >= 0.5


def find_consolidation(usual: Picture, held: Mask, line: PleuralLine) -> Consolidation:
    broad = blur(opened(blur(usual, 1, 2), _THICKER_THAN_A_LINES, 1), 1.5, 2) * held
    lung = line.band(broad, _CLEAR_OF_PLEURA, int(0.7 * DEPTHS))
    rebound = lung - np.minimum.accumulate(np.maximum(lung, 0), axis=0)
    by_ray = smooth(rebound.max(axis=0), 4) * np.sqrt(AIMED_AT)
    ray = int(by_ray.argmax())
    outside = np.flatnonzero(by_ray < 0.6 * by_ray[ray])
    return Consolidation(
        score=saturating(float(by_ray[ray]), _CLEAR_FROM),
        rays=(
            int(outside[outside < ray].max(initial=0)),
            int(outside[outside > ray].min(initial=len(by_ray) - 1)),
        ),
        reach=_CLEAR_OF_PLEURA + float(np.argmax(rebound[:, ray] >= 0.9 * rebound[:, ray].max())),
    )
