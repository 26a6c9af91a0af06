"""Where in a frame the evidence for an answer lies."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.errors import ScanError
from pleura.imaging.borders import Box
from pleura.imaging.fan import Fan
from pleura.imaging.resizing import resize
from pleura.scans.scan import Scan

Map = NDArray[np.float32]

SIDE = 48
PATCHES = 6
_LEAST_INSIDE = 0.2
_ACROSS = ((np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
_REGIONS = (("upper", "middle", "lower"), ("left", "centre", "right"))


def from_places(places: NDArray[np.floating], weights: NDArray[np.floating]) -> Map:
    """Each feature's contribution, spread over its cell. See `Recipe.feature_places`."""
    totals: defaultdict[tuple[float, ...], float] = defaultdict(float)
    for cell, weight in zip(map(tuple, places.tolist()), weights.tolist(), strict=True):
        totals[cell] += weight
    evidence = np.zeros((SIDE, SIDE), np.float32)
    for (down, across, height, width), total in totals.items():
        patch = np.outer(_bell(_ACROSS, down, height), _bell(_ACROSS, across, width))
        evidence += total * patch / patch.sum()
    return evidence


def by_covering(frame: Map, margin: Callable[[Scan], float], fan: Fan | None = None) -> Map:
    """How far `margin` falls when each patch in turn is smoothed into its surroundings.

    The patches have soft edges, since a sharp one would itself be a feature. Nothing outside
    a `fan` is touched: light that spread there would change the fan's shape, not its content.
    """
    rows, columns = frame.shape
    smooth = resize(np.asarray(cv2.GaussianBlur(resize(frame, 32, 32), (0, 0), 3)), rows, columns)
    down, across = ((np.arange(length, dtype=np.float32) + 0.5) / length for length in frame.shape)
    falls, middles = np.zeros((PATCHES, PATCHES), np.float32), (np.arange(PATCHES) + 0.5) / PATCHES
    inside = fan.area(frame.shape).astype(np.float32) if fan else np.ones_like(frame)
    change, covered = (smooth - frame) * inside, np.empty_like(frame)
    shares = resize(inside, PATCHES, PATCHES)
    tried = shares >= _LEAST_INSIDE * shares.max()
    whole = margin(Scan.from_array(frame.clip(0, 1)))
    for row, column in np.argwhere(tried):
        y, x = middles[[row, column]]
        # In place, since a film has millions of pixels.
        np.outer(2 * _bell(down, y, 1 / PATCHES), _bell(across, x, 1 / PATCHES), out=covered)
        covered.clip(0, 1, out=covered)
        covered *= change
        covered += frame
        with suppress(ScanError):  # Nothing may be left to measure.
            falls[row, column] = whole - margin(Scan.from_array(covered.clip(0, 1, out=covered)))
    falls[tried] -= np.median(falls[tried])  # What smoothing does anywhere says nothing of a place.
    spread = resize(falls, SIDE, SIDE) * resize(inside, SIDE, SIDE)
    return spread * np.float32((PATCHES / SIDE) ** 2)


def map_on_whole_picture(evidence: Map, box: Box) -> Map:
    """A map of a box as a map of the picture around it, with no evidence on the border."""
    if box.is_whole:
        return evidence
    return resize(box.paste(resize(evidence, *box.shape)), SIDE, SIDE)


def by_region(evidence: Map) -> dict[str, float]:
    sums = evidence.reshape(3, SIDE // 3, 3, SIDE // 3).sum(axis=(1, 3))
    names = (f"the pattern in the picture's {y} {x}" for y, x in product(*_REGIONS))
    return dict(zip(names, sums.ravel().tolist(), strict=True))


def _bell(places: Map, middle: float, width: float) -> Map:
    return np.exp(-0.5 * ((places - float(middle)) / (0.55 * float(width))) ** 2)
