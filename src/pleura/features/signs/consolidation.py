"""The brightness of the lung, and consolidation, which is dark with a bright far border.

Under air, echoes only fade with depth, but for thin A-lines. So a ray that grows brighter again
has passed through tissue or fluid. An effusion looks the same by this measure.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS
from pleura.features.signs.pleural_line import PleuralLine
from pleura.imaging.checks import Mask
from pleura.imaging.filters import TINY, blur, mean_where, opened, saturating, smooth
from pleura.scans.scan import Frames, Picture

_THICKER_THAN_A_LINES = 17
_CLEAR_OF_PLEURA = 6
_CLEAR_FROM = 0.25

# From the pleural line, 0, to the bottom of the picture, 1.
_LAYER_EDGES = (0.03, 0.15, 0.35, 0.6, 1)


@dataclass(frozen=True, kw_only=True)
class Consolidation:
    """The place that looks most like airless lung."""

    score: float
    rays: tuple[int, int]
    """Its first and last column."""
    reach: float
    """Rows from the pleural line to its far border."""

    @property
    def present(self) -> bool:
        """Whether the score reaches one half."""
        return self.score >= 0.5


def find_consolidation(usual: Picture, held: Mask, line: PleuralLine) -> Consolidation:
    """Find it in `usual`, the mean of the clip."""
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


@dataclass(frozen=True, kw_only=True)
class Echoes:
    """The brightness and pattern of the wall and the lung."""

    wall: float
    layers: tuple[float, ...]
    """Brightness under the visible pleural line, from shallow to deep."""
    dark_share: float
    uprightness: float
    """Of the lung's pattern: 0 if it all runs across the rays, 1 if along them."""
    mottle: float


def measure_echoes(frames: Frames, held: Mask, line: PleuralLine) -> Echoes:
    """Measure above and below the pleural line."""
    usual = frames.mean(axis=0)
    below = (np.arange(DEPTHS)[:, None] - line.rows) / (DEPTHS - line.rows)
    under_line = held * line.strength**2
    lung = held & (below > _LAYER_EDGES[0])
    single = blur(frames[len(frames) // 2], 1.5, 1.5)
    down, across = (mean_where(np.abs(slope), lung * under_line) for slope in np.gradient(single))
    return Echoes(
        wall=mean_where(usual, under_line * (below < -_LAYER_EDGES[0])),
        layers=tuple(
            mean_where(usual, under_line * ((below > top) & (below <= bottom)))
            for top, bottom in pairwise(_LAYER_EDGES)
        ),
        dark_share=mean_where(usual < 0.1, lung),
        uprightness=across / (across + down + TINY),
        mottle=mean_where(np.abs(single - blur(single, 5, 5)), lung),
    )
