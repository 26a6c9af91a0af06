"""The brightness of the lung, and consolidation and effusion: dark, with a bright far border.

Under air, echoes only fade with depth, but for thin A-lines. So a ray that grows brighter again
has passed through tissue or fluid. Fluid is told from tissue by having no echoes of its own.
"""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS, RAYS, stretches
from pleura.features.signs.pleural_line import PleuralLine
from pleura.imaging.checks import Mask
from pleura.imaging.filters import TINY, blur, halfway, mean_where, opened, saturating, smooth
from pleura.scans.scan import Frames, Picture

_THICKER_THAN_A_LINES = 17
_CLEAR_OF_PLEURA = 6
_CLEAR_FROM = 0.25
# The network's probability at a score of one half, after a blur of this many cells.
_CONSOLIDATION_FROM, _EFFUSION_FROM = 0.6, 0.3
_PATCH = 4
_ORGANS_FROM = 0.033
_DEEPEST_CHEST_WALL = 0.3
_FLAT_WITHIN = 0.005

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

    @property
    def occupied(self) -> Mask:
        """The rays that pass through it, if it is present."""
        rays = np.arange(RAYS)
        return (rays >= self.rays[0]) & (rays <= self.rays[1]) & self.present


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


@dataclass(frozen=True)
class Effusion:
    """The place that looks most like fluid."""

    score: float
    cells: Mask

    @property
    def present(self) -> bool:
        """Whether the score reaches one half."""
        return self.score >= 0.5

    @property
    def rays(self) -> Mask:
        """The rays that pass through it, if it is present."""
        return np.asarray(self.cells.any(axis=0) & self.present)


def mapped_effusion(probabilities: Picture) -> Effusion:
    """The likeliest pool in the sign network's map."""
    return Effusion(*_likeliest_patch(probabilities, _EFFUSION_FROM))


def mapped_consolidation(probabilities: Picture, line: PleuralLine, raw: float) -> Consolidation:
    """The likeliest patch under the line in the sign network's map.

    `raw` is the score of `find_consolidation`, which makes other mistakes, so both have a say.
    """
    score, cells = _likeliest_patch(
        probabilities * (np.arange(DEPTHS)[:, None] > line.rows), _CONSOLIDATION_FROM
    )
    rows, rays = np.nonzero(cells)
    reach = max(float((rows - line.rows[rays]).max()), 0)
    return Consolidation(
        score=float(np.cbrt(score**2 * raw)), rays=(int(rays.min()), int(rays.max())), reach=reach
    )


def _likeliest_patch(probabilities: Picture, believed_from: float) -> tuple[float, Mask]:
    """Its score, which is one half at a probability of `believed_from`, and its cells."""
    broad = blur(probabilities, _PATCH, _PATCH)
    peak = np.unravel_index(broad.argmax(), broad.shape)
    patches = np.asarray(cv2.connectedComponents((broad >= 0.65 * broad[peak]).view(np.uint8))[1])
    return halfway(float(broad[peak]), believed_from), patches == patches[peak]


def shows_organs(frame: Picture, inside: Mask, line: PleuralLine) -> bool:
    """Whether this is the heart or another organ, and not lung.

    Lung shows a line across the near field, and beneath it only rays and bands. An organ has
    rounded parts at depth, and its best line is a short piece of some deep border.
    """
    usual = np.median(frame)
    if usual > 10 * _FLAT_WITHIN and mean_where(abs(frame - usual) < _FLAT_WITHIN, inside) > 0.5:
        return True  # Echoes of a body have speckle, and are never one flat grey.
    parts = blur(frame, 3, 3)
    parts = parts - blur(parts, 14, 0)
    parts = parts - blur(parts, 0, 14)
    deep = inside & (np.arange(DEPTHS)[:, None] > DEPTHS // 4)
    # Three pieces are the spaces between ribs, under a thick chest wall.
    pieces = sum(stop - start >= 10 for start, stop in stretches(line.seen))
    no_wall = line.depth > _DEEPEST_CHEST_WALL * DEPTHS and line.seen.mean() < 0.5 and pieces < 3
    return bool(no_wall and np.sqrt(mean_where(parts**2, deep)) > _ORGANS_FROM)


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
