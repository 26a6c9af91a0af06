"""A-lines: echoes of the pleural line, which lie along arcs at multiples of its depth."""

from dataclasses import dataclass

import numpy as np

from pleura.features.signs.grid import (
    AIMED_AT,
    DEPTHS,
    TINY,
    Mask,
    Picture,
    blur,
    saturating,
    smooth,
)
from pleura.features.signs.pleural_line import PleuralLine

_CLEAR_FROM = 0.06
_MOST = 5


@dataclass(frozen=True, kw_only=True)
class ALines:
    score: float
    rows: tuple[float, ...]
    """Of each clear one."""
    ray: int
    """The column in which they are clearest."""
    first: float
    """How far the first stands out."""
    banding: float
    """How far all ridges across the lung stand out, wherever they lie."""


def find_a_lines(usual: Picture, held: Mask, line: PleuralLine) -> ALines:
    """`usual` is the mean of the clip, in which A-lines stay and speckle fades."""
    fine = blur(usual, 1, 5)
    lung = held & (np.arange(DEPTHS)[:, None] > 1.4 * line.rows + 4)
    ridges = (fine - blur(fine, 4, 0)) * lung
    ridges[-4:] = 0  # The fan's lower edge.
    under_line = smooth(line.seen.astype(np.float32), 3)
    energy = np.sqrt((np.maximum(ridges, 0) ** 2).sum(axis=0) / (lung.sum(axis=0) + TINY))
    ray = int((energy * under_line * AIMED_AT).argmax())
    profile = ridges[:, max(ray - 6, 0) : ray + 7].mean(axis=1)

    # A crop may hide the skin, so each echo is sought from the last, with some play.
    gap, last = float(line.rows[ray]) + 0.5, float(line.rows[ray])
    echoes: list[tuple[float, float]] = []
    while len(echoes) < _MOST and (start := int(last + 0.75 * gap) + 1) < DEPTHS - 2:
        last = start + int(profile[start : int(last + 1.35 * gap) + 3].argmax())
        echoes.append((last, max(float(profile[int(last)]), 0)))
    first = echoes[0][1] if echoes else 0.0
    banding = float(energy[ray])
    return ALines(
        score=saturating(float(np.linalg.norm([height for _, height in echoes])), _CLEAR_FROM),
        rows=tuple(row for row, height in echoes if height >= _CLEAR_FROM),
        ray=ray,
        first=first,
        banding=banding,
    )
