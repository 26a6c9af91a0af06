"""The pleural line: the bright ridge where the chest wall ends and air begins."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS, RAYS, stretches
from pleura.imaging.checks import Mask
from pleura.imaging.fan import centres
from pleura.imaging.filters import TINY, blur, mean_where, saturating, smooth
from pleura.scans.scan import Frames, Picture

# Skin is as bright as pleura, and what is bright far down is an echo or the diaphragm.
_LIKELY_DEPTH = np.interp(centres(DEPTHS), [0.03, 0.11, 0.4, 0.75], [0, 1, 1, 0]).astype(np.float32)
_POSSIBLE_DEPTH = np.interp(centres(DEPTHS), [0.7, 0.9], [1, 0]).astype(np.float32)
# The share of the first line's evidence at which a deeper one is preferred.
_DEEPER_FROM = 0.85
_PARALLEL_WITHIN = 9
_SHORTEST_STRETCH = 10
# How far a line stands above its surroundings, and above the wall, at a confidence of one half.
_LEAST_CONTRAST = 0.07
_LEAST_OVER_WALL = 0.1
_RAYS_A_STEP = 2
_BEND_COST = 0.04
_SEEN_FROM = 0.5
_REACH = 6


@dataclass(frozen=True, kw_only=True)
class PleuralLine:
    """The course and shape of the pleural line. Lengths are in rows of the grid."""

    rows: Picture
    """On each ray, carried on under the ribs."""
    strength: Picture
    """On each ray, from 0 to 1 where it is clearest."""
    contrast: float
    brightness: float
    thickness: float
    roughness: float
    """How far the crest strays from a smooth curve."""
    patchiness: float
    """How much its brightness varies from ray to ray, as a share of it."""

    @property
    def seen(self) -> Mask:
        """The rays on which it is clear."""
        return self.strength >= _SEEN_FROM

    @property
    def depth(self) -> float:
        """Its mean row, weighted by strength."""
        return mean_where(self.rows + 0.5, self.strength**2)

    @property
    def breaks(self) -> int:
        """The number of gaps between its clear stretches."""
        return max(len(stretches(self.seen)) - 1, 0)

    @property
    def irregularity(self) -> float:
        """A score for its roughness."""
        return saturating(self.roughness, 0.5)

    def band(self, picture: Picture, start: int, stop: int) -> Picture:
        """The rows from `start` to `stop` below the line, with the line made straight."""
        return _band(picture, self.rows, start, stop)


def find_pleural_line(frames: Frames, held: Mask) -> PleuralLine:
    """Trace the brightest shallow ridge that has air, not bone, beneath it."""
    fine = blur(frames.mean(axis=0), 1.2, 2)
    evidence = _air_surface(fine, 5, _REACH) * (_LIKELY_DEPTH[:, None] * held)
    return _traced(frames, fine, evidence, _BEND_COST)


def believed_line(frames: Frames, held: Mask, first: PleuralLine) -> PleuralLine:
    """`first`, or a deeper line if `first` is a fascia; without its stray pieces.

    The chest wall is layered and the lung is not, so the layers end at the pleural line.
    """
    fine = blur(frames.mean(axis=0), 1.2, 2)
    layering = np.sqrt(blur((fine - blur(fine, 3, 0)) ** 2, 4, 5)) + 0.01
    above, below = np.roll(layering, 13, axis=0), np.roll(layering, -15, axis=0)
    evidence = _air_surface(fine, 8, 2 * _REACH)
    evidence *= (above / (above + below)) ** 2
    evidence *= _POSSIBLE_DEPTH[:, None] * held
    beneath = evidence * (np.arange(DEPTHS)[:, None] > first.rows + _REACH)
    deeper = _traced(frames, fine, beneath, _BEND_COST / 4)
    support = [
        smooth(line.band(evidence, -2, 3).max(axis=0) * AIMED_AT, 6).max()
        for line in (first, deeper)
    ]
    supported = (
        support[1] > _DEEPER_FROM * support[0]
        and deeper.contrast > first.contrast / 2
        and np.median([line_confidence(frame, deeper) for frame in frames[::3]]) >= 0.5
    )
    # An A-line is a dimmer copy of the pleural line, parallel to it and about twice as deep.
    echo = (
        deeper.depth > 1.5 * first.depth
        and deeper.brightness < first.brightness
        and np.std((deeper.rows - first.rows)[deeper.seen]) < _PARALLEL_WITHIN
    )
    line = deeper if supported and not echo else first
    parts = [slice(*part) for part in stretches(line.seen)]
    main = max(parts, key=lambda part: (line.strength[part] ** 4).sum())
    strength = line.strength.copy()
    for part in parts:
        shallower = line.rows[part].mean() < line.rows[main].mean() - _REACH
        if part != main and (shallower or part.stop - part.start < _SHORTEST_STRETCH):
            strength[part] = 0
    return replace(line, strength=strength)


def line_confidence(frame: Picture, line: PleuralLine) -> float:
    """From 0 to 1, how far the line stands out in this frame and outshines the wall above it."""
    fine = blur(frame, 1.2, 2)
    contrast = line.band(fine - blur(fine, 5, 0), -4, 5).max(axis=0)
    over_wall = line.band(fine, -4, 5).max(axis=0) - line.band(fine, -14, -6).mean(axis=0)
    clarity = min(
        mean_where(contrast, line.seen) / _LEAST_CONTRAST,
        mean_where(over_wall, line.seen) / _LEAST_OVER_WALL,
        float(line.seen.sum()) / _SHORTEST_STRETCH,
    )
    return saturating(clarity, 1)


def _air_surface(fine: Picture, width: float, gap: int) -> Picture:
    """How much each cell looks like the top of air: a ridge with nothing brighter `gap` below."""
    ridge = np.maximum(fine - blur(fine, width, 0), 0)
    # Fasciae are ridges too, but have brighter ones beneath them. Nothing outshines air.
    beneath = np.maximum.accumulate(blur(fine, 0, 5)[::-1], axis=0)[::-1]
    beneath = np.vstack([beneath[gap:], np.zeros((gap, RAYS), np.float32)])
    outshines = np.clip(fine / (beneath + 0.05), 0, 1.3)
    # Air also glows for some way beneath its surface, where bone casts a shadow.
    glow = np.vstack([blur(fine, 5, 0)[2 * _REACH :], np.zeros((2 * _REACH, RAYS), np.float32)])
    evidence = ridge * np.maximum(fine, 0) * outshines**2 * np.clip(glow + 0.1, 0.1, 0.7)
    return np.asarray(evidence, np.float32)


def _traced(frames: Frames, fine: Picture, evidence: Picture, bend_cost: float) -> PleuralLine:
    likely = evidence * AIMED_AT
    rows = smooth(_best_path(likely / (likely.max() + TINY), bend_cost), 2.5)
    ridge = np.maximum(fine - blur(fine, 5, 0), 0)
    strength = np.sqrt(smooth(_band(evidence * np.sqrt(AIMED_AT), rows, -2, 3).max(axis=0), 1.5))
    strength = (strength + TINY) / (strength.max() + TINY)
    weights = strength**2 * (strength >= _SEEN_FROM)
    # Shape is judged in single frames, since a mean over the clip would smear it.
    shapes = [_shape(frame, rows, weights) for frame in frames[:: max(1, len(frames) // 4)]]
    thickness, roughness, patchiness = np.median(shapes, axis=0).tolist()
    return PleuralLine(
        rows=rows,
        strength=strength,
        contrast=mean_where(_band(ridge, rows, -2, 3).max(axis=0), weights),
        brightness=mean_where(_band(fine, rows, -2, 3).max(axis=0), weights),
        thickness=thickness,
        roughness=roughness,
        patchiness=patchiness,
    )


def _best_path(evidence: Picture, bend_cost: float) -> Picture:
    """The row on each ray that gathers most evidence for least bending, by dynamic programming."""
    steps = evidence.reshape(DEPTHS, -1, _RAYS_A_STEP).mean(axis=2).T
    moves = np.arange(-3, 4)
    sources = np.clip(np.arange(DEPTHS)[:, None] + moves, 0, DEPTHS - 1)
    costs = bend_cost * np.abs(moves) ** 1.5
    # A row for each move, since NumPy is slow to reduce along a short last axis.
    by_move, totals = np.ascontiguousarray(sources.T), [steps[0]]
    for step in steps[1:]:
        totals.append(step + (totals[-1].take(by_move) - costs[:, None]).max(axis=0))
    path = [int(totals[-1].argmax())]
    for total in totals[-2::-1]:
        nearby = sources[path[-1]]
        path.append(int(nearby[(total[nearby] - costs).argmax()]))
    return np.repeat(np.array(path[::-1], np.float32), _RAYS_A_STEP)


def _shape(frame: Picture, rows: Picture, weights: Picture) -> tuple[float, float, float]:
    """Thickness at half the height above its surroundings, roughness and patchiness."""
    band = _band(blur(frame, 0.6, 1), rows, -2 * _REACH, 2 * _REACH + 1)
    core = band[_REACH:-_REACH]
    peak = core.max(axis=0)
    background = np.sort(band, axis=0)[len(band) // 2]  # The median, of an odd number of rows.
    height = np.maximum(core - background, 0) / (np.maximum(peak - background, 0) + TINY)
    above_half = np.clip(4 * (height - 0.5) + 0.5, 0, 1)
    crest = (height**4 * np.arange(len(core))[:, None]).sum(axis=0) / (
        (height**4).sum(axis=0) + TINY
    )
    return (
        mean_where(above_half.sum(axis=0), weights),
        mean_where(np.abs(crest - smooth(crest, 4)), weights),
        mean_where(np.abs(peak - smooth(peak, 4)), weights) / max(mean_where(peak, weights), 0.1),
    )


def _band(picture: Picture, rows: Picture, start: int, stop: int) -> Picture:
    down = rows + np.arange(start, stop, dtype=np.float32)[:, None]
    across = np.tile(np.arange(RAYS, dtype=np.float32), (stop - start, 1))
    band = cv2.remap(picture, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.asarray(band, np.float32)
