"""A-lines and B-lines, the artefacts under the pleural line."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pleura.features.signs.grid import AIMED_AT, DEPTHS, RAYS, Sample, stretches
from pleura.features.signs.pleural_line import PleuralLine
from pleura.imaging.checks import Mask
from pleura.imaging.filters import (
    TINY,
    blur,
    halfway,
    mean_where,
    opened,
    peaks,
    saturating,
    smooth,
)
from pleura.scans.scan import Frames, Picture

_STREAK_WIDTH = 0.8
_CLEAR_OF_EDGE = (3, 11)
_WALL_MARGIN = 10
# Of the mean energy. It keeps a silent rib shadow from being amplified into streaks.
_QUIETEST = 0.2

_A_LINE_FROM = 0.03
_NEAREST_MULTIPLE = 1.5
_LOWER_EDGE = 6
_MOST_A_LINES = 5

_LAYERS = 6
_CLEAR_OF_PLEURA = 8
_WIDEST_B_LINE = 15
_COUNTED_FROM = 0.055
_OF_CLEAREST = 0.3
_WHITE_FROM = 0.4
# How many times the banding on its ray a counted line, and white lung, must reach.
_OVER_BANDS = 2
_WHITE_OVER_BANDS = 15
# A ray's contrast over the banding's, at which the score is one half.
_HALF_SCORE_AT = 1.8
# The shimmer that is as much evidence as that.
_HALF_SCORE_SHIMMER = 0.28
_LEAST_BANDING = 0.002
_SURE_FROM = 0.55
_DOUBTED_BELOW = 0.45
_MERGED_FROM = 0.5
# The shimmer of neighbouring frames, and that of broad streaks, at a score of one half.
_HALF_SCORE_QUICK, _HALF_SCORE_BROAD = 0.26, 0.37
# The network's mean probability of B-lines that is no evidence either way, and its weight.
_MAPPED_ROWS, _HALF_SCORE_MAPPED, _MAPPED_WEIGHT = slice(40, 150), 0.035, 0.2
_LEAST_WHITE = 0.15
# The network's probability at which an A-line is reported.
_BELIEVED_A_LINE = 0.16
_LOWEST_A_LINE = 0.84
# The fewest rays on each side of a double lung point, and how much likelier B-lines are on one.
_SIDE, _STEP_UP = 20, 0.22


@dataclass(frozen=True, kw_only=True)
class ALines:
    """A-lines: echoes of the pleural line, at multiples of its depth."""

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
    rows = peaks(profile, _A_LINE_FROM, apart=int(0.7 * gap))
    return ALines(
        score=saturating(float(profile.max()), _A_LINE_FROM),
        rows=rows[:_MOST_A_LINES],
        ray=ray,
        first=float(profile[: int(2.4 * gap)].max()),
        banding=float(np.sqrt(mean_where(profile**2, lung[:, ray]))),
    )


@dataclass(frozen=True, kw_only=True)
class BLines:
    """B-lines: bright rays that start at the pleural line and reach far down without fading."""

    score: float
    frame: int
    """The place among the frames of the one that shows them best."""
    rays: tuple[int, ...]
    """The column of each in that frame."""
    contrast: float
    """Of the clearest ray, as a multiple of the banding across it."""
    flicker: float
    """The same, of rays that come and go."""
    shimmer: float
    persistence: float
    """The share of frames that show any."""
    coalescence: float
    """The share of the pleural line that has white lung beneath it."""
    glow: float
    white: Mask
    """The rays of that white lung."""

    @property
    def merged(self) -> bool:
        """Whether enough of the lung is white to report."""
        return self.coalescence >= _MERGED_FROM


def find_b_lines(frames: Frames, held: Mask, line: PleuralLine) -> BLines:
    """Find B-lines in a clip's frames.

    The gap between two rib shadows is a bright ray too. Unlike a B-line it is crossed by the bands
    of reverberation, and it stays put while the lung breathes.
    """
    top, bottom = _lung_rows(line)
    lung = frames[:, top:bottom]
    layers = np.array([_in_layers(frame) for frame in lung])
    # A ray that leaves the picture early cannot be followed down.
    shown = _in_layers(held[top:bottom].astype(np.float32)) > 0.5
    followed = shown[_LAYERS // 2]
    inner = smooth(np.pad(followed, 1), 2)[1:-1] > 0.99
    rows = layers.reshape(-1, RAYS)

    usual = blur(lung.mean(axis=0), 1, 2)
    bands = np.sqrt(smooth(((usual - blur(usual, 5, 0)) ** 2).mean(axis=0), 1))
    # Half from the whole lung, so that a quiet rib shadow does not make noise look like a line.
    overall = np.sqrt(mean_where(bands**2, inner)) + _LEAST_BANDING
    banding = np.sqrt((smooth(bands**2, 4) + overall**2) / 2, dtype=np.float32)
    ridges = (blur(rows, 0, 1.5) - blur(rows, 0, 6)).reshape(layers.shape) * inner / banding
    contrast, flicker = (
        max(float(np.percentile(_all_the_way(one).max(axis=1), 85)), 0)
        for one in (ridges, ridges - ridges.mean(axis=0))
    )
    # A still or a frozen clip has only its contrast to go by.
    shimmer, evidence = 0.0, contrast / _HALF_SCORE_AT
    if flicker > 0.01:
        wall = slice(max(top - _CLEAR_OF_PLEURA, 1))
        shimmer = measure_shimmer(frames, held, wall, slice(top, bottom))
        # A geometric mean, with shimmer twice: a bright gap between ribs does not mimic it.
        brightness = (contrast / 2 + flicker) / _HALF_SCORE_AT
        evidence = float(np.cbrt(brightness * (shimmer / _HALF_SCORE_SHIMMER) ** 2))
    score = saturating(evidence, 1)

    fine = blur(rows, 0, 1)
    narrow = _all_the_way((fine - opened(fine, 1, _WIDEST_B_LINE)).reshape(layers.shape) * shown)
    narrow *= narrow > _OVER_BANDS * bands
    found = [peaks(one, max(_COUNTED_FROM, _OF_CLEAREST * one.max()), apart=2) for one in narrow]
    if score >= _SURE_FROM:
        # A line can be too broad or faint to be picked out alone, though the clip leaves no doubt.
        broad = _all_the_way(ridges)
        found = [
            rays or peaks(profile, 0.8 * contrast, apart=RAYS)
            for rays, profile in zip(found, broad, strict=True)
        ]
    # Lines come and go, so a good frame is taken. The very best may owe a line to speckle.
    order = sorted(range(len(frames)), key=lambda one: (len(found[one]), narrow[one].max()))
    best = order[int(0.8 * len(order))]
    glow = _all_the_way(fine.reshape(layers.shape)[:, :-1])
    white = opened(glow, 1, 7)[best] > np.maximum(_WHITE_FROM, _WHITE_OVER_BANDS * bands)
    return BLines(
        score=score,
        frame=best,
        rays=found[best],
        contrast=contrast,
        flicker=flicker,
        shimmer=shimmer,
        persistence=float(np.mean([bool(rays) for rays in found])),
        coalescence=mean_where(white, line.seen & followed),
        glow=float((smooth(glow.mean(axis=0), 3) * followed).max()),
        white=white & line.seen & followed,
    )


def believed_b_lines(
    sample: Sample, aerated: Mask, line: PleuralLine, score: float, probabilities: Picture
) -> BLines:
    """B-lines that start at the visible pleural line and run through `aerated` cells.

    `score` is that of the whole picture. In a clip, two more measures of shimmer steady it.
    `probabilities` is the sign network's map, which sees what does not shimmer.
    """
    lung = aerated & (smooth(line.seen.astype(np.float32), 8) > 0.05)
    found = find_b_lines(sample.spread, lung, line)
    if len(sample.run) and found.shimmer:
        top, bottom = _lung_rows(line)
        rows = slice(max(top - _CLEAR_OF_PLEURA, 1)), slice(top, bottom)
        quick = measure_shimmer(sample.run, sample.held, *rows) / _HALF_SCORE_QUICK
        softened = np.array([blur(frame, 0, 1.6) for frame in sample.spread])
        broad = measure_shimmer(softened, sample.held, *rows) / _HALF_SCORE_BROAD
        score = saturating(float(np.cbrt(score / (1 - score) * quick * broad)), 1)
    mapped = (float(probabilities[_MAPPED_ROWS].mean()) + 1e-3) / _HALF_SCORE_MAPPED
    score = saturating(score / (1 - score) * mapped**_MAPPED_WEIGHT, 1)
    if score < _DOUBTED_BELOW:
        return replace(found, score=score, rays=(), coalescence=0.0, white=np.zeros(RAYS, bool))
    if mean_where(probabilities[_MAPPED_ROWS].mean(axis=0), found.white) < _LEAST_WHITE:
        found = replace(found, coalescence=0.0, white=np.zeros(RAYS, bool))  # Only high gain.
    return replace(found, score=score if found.rays or found.merged else _unseen(score))


def mapped_a_lines(probabilities: Picture, raw: ALines, airless: float) -> ALines:
    """A-lines in the sign network's map. They are not believed beside `airless` lung."""
    # The fitted fan can reach past the real one, whose lower edge is then a ridge.
    along = blur(probabilities, 0.7, 4)[: int(_LOWEST_A_LINE * DEPTHS)]
    ray = int(along.max(axis=0).argmax())
    rows = peaks(along[:, ray], _BELIEVED_A_LINE, apart=6)[:_MOST_A_LINES]
    score = halfway(float(along.max()), _BELIEVED_A_LINE)
    if rows and airless < 0.5:
        return replace(raw, score=score, rows=rows, ray=ray)
    return replace(raw, score=_unseen(score * (1 - airless)), rows=(), ray=ray)


def find_double_lung_point(
    wet: Picture, line: PleuralLine, a_lines: ALines, b_lines: BLines
) -> int | None:
    """The ray at which white lung ends beside A-lines, under one unbroken pleural line.

    `wet` is the sign network's map of B-lines.
    """
    if not (a_lines.rows and (b_lines.rays or b_lines.merged)):
        return None
    by_ray = wet[slice(*_lung_rows(line))].mean(axis=0)
    best, point = _STEP_UP, None
    for start, stop in stretches(line.seen):
        for ray in range(start + _SIDE // 2, stop - _SIDE // 2):
            sides = [by_ray[:ray][line.seen[:ray]], by_ray[ray:][line.seen[ray:]]]
            dry, white = sides if a_lines.ray < ray else sides[::-1]
            if min(map(len, sides)) >= _SIDE and (step := white.mean() - 3 * dry.mean()) > best:
                best, point = step, ray
    return point


def _unseen(score: float) -> float:
    """The score of a sign that has no place in the drawing: below one half, but still in order."""
    return min(score, 0.45 + score / 21)


def _lung_rows(line: PleuralLine) -> tuple[int, int]:
    top = min(int(line.depth) + _CLEAR_OF_PLEURA, DEPTHS - 4 * _LAYERS)
    return top, int(top + 0.85 * (DEPTHS - top))


def measure_shimmer(frames: Frames, held: Mask, wall: slice, lung: slice) -> float:
    """How far the change between frames runs along the rays: 0.2 for speckle, up to 1 for B-lines.

    A B-line comes from one spot on the pleura, so its whole ray brightens, fades or shifts at once.
    Speckle and noise change cell by cell, and rib shadows and A-lines hardly change at all.
    """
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


def _in_layers(lung: Picture) -> Picture:
    return np.asarray(cv2.resize(lung, (RAYS, _LAYERS), interpolation=cv2.INTER_AREA), np.float32)


def _all_the_way(layers: Frames) -> Picture:
    """By frame and ray, what most layers reach. A bright spot lifts only one or two."""
    return np.asarray(np.sort(layers, axis=1)[:, 1:3].mean(axis=1), np.float32)
