"""Plain brightness and grain around the pleural line, for a model to weigh beside the signs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pleura.features.signs.grid import DEPTHS, TINY, Mask, blur, mean_where
from pleura.features.signs.pleural_line import PleuralLine
from pleura.scans.scan import Frames

# From the pleural line, 0, to the bottom of the picture, 1.
_LAYER_EDGES = (0.03, 0.15, 0.35, 0.6, 1)


@dataclass(frozen=True, kw_only=True)
class Echoes:
    wall: float
    layers: tuple[float, ...]
    """Brightness under the visible pleural line, from shallow to deep."""
    dark_share: float
    uprightness: float
    """Of the lung's pattern: 0 if it all runs across the rays, 1 if along them."""
    mottle: float


def measure_echoes(frames: Frames, held: Mask, line: PleuralLine) -> Echoes:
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
