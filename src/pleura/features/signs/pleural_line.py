"""The pleural line: the bright ridge where the chest wall ends and air begins."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS, RAYS, stretches
from pleura.imaging.checks import Mask
from pleura.imaging.fan import centres
from pleura.imaging.filters import TINY, blur, halfway, mean_where, saturating, smooth
from pleura.scans.scan import Frames, Picture

# Skin is as bright as pleura, and what is bright far down is an echo or the diaphragm.
_LIKELY_DEPTH = np.interp(centres(DEPTHS), [0.03, 0.11, 0.4, 0.75], [0, 1, 1, 0]).astype(np.float32)
_SHORTEST_STRETCH, _FAR_ABOVE = 10, 24
# The network's probability at a confidence of one half, and the share of it that is drawn.
_BELIEVED_FROM, _OF_CLEAREST = 0.22, 0.6
_LEAST_OVER_WALL = 0.14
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
    evidence = _air_surface(fine) * (_LIKELY_DEPTH[:, None] * held)
    return _traced(frames, fine, evidence, _BEND_COST)


def mapped_line(frames: Frames, probabilities: Picture) -> PleuralLine:
    """The line through the sign network's map, without its faint or stray pieces."""
    line = _traced(frames, blur(frames.mean(axis=0), 1.2, 2), probabilities, _BEND_COST / 2)
    along, clearest = _along(line, probabilities)
    strength = np.minimum(smooth(along, 1.5) / (clearest + TINY), 1) * _SEEN_FROM / _OF_CLEAREST
    for start, stop in stretches(strength >= _SEEN_FROM):
        if stop - start < _SHORTEST_STRETCH and along[start:stop].max() < clearest:
            strength[start:stop] = 0
    return replace(line, strength=strength.clip(TINY, 1))


def without_fasciae(line: PleuralLine) -> PleuralLine:
    """Without pieces that lie far above its longest one, where the path climbs into the wall."""
    parts = [slice(*part) for part in stretches(line.seen)]
    longest = max(parts, key=lambda p: p.stop - p.start, default=slice(None))
    strength = line.strength.copy()
    for part in parts:
        if line.rows[part].mean() < line.rows[longest].mean() - _FAR_ABOVE:
            strength[part] = TINY
    return replace(line, strength=strength)


def line_confidence(frame: Picture, probabilities: Picture, line: PleuralLine) -> float:
    """The network's belief in the line's clearest stretch, if the line outshines the wall."""
    fine = blur(frame, 1.5, 1.5)
    over_wall = line.band(fine, -4, 5).max(axis=0) - line.band(fine, -14, -6).mean(axis=0)
    brightness = np.clip(mean_where(over_wall, line.seen) / _LEAST_OVER_WALL, 0, 1)
    return halfway(_along(line, probabilities)[1] * brightness, _BELIEVED_FROM)


def _along(line: PleuralLine, probabilities: Picture) -> tuple[Picture, float]:
    along = line.band(probabilities, -2, 3).max(axis=0)
    return along, float(smooth(along, _SHORTEST_STRETCH / 2).max())


def _air_surface(fine: Picture) -> Picture:
    """How much each cell looks like the top of air: a ridge with nothing brighter below."""
    ridge = np.maximum(fine - blur(fine, 5, 0), 0)
    # Fasciae are ridges too, but have brighter ones beneath them. Nothing outshines air.
    beneath = np.maximum.accumulate(blur(fine, 0, 5)[::-1], axis=0)[::-1]
    beneath = np.vstack([beneath[_REACH:], np.zeros((_REACH, RAYS), np.float32)])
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
