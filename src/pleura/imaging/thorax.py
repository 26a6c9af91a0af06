"""Finding the thorax in a picture, and bringing it to the standard frame.

Coordinates run from -1 to 1 across a picture or a frame. The locator network predicts, for each
pixel of the thorax, where it lies in the standard frame, and an affine map is fitted to that.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import Graph, standardised_square
from pleura.imaging.lung_masks import LungMask, largest_piece
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import Segmenter
from pleura.scans.scan import Picture

Affine = NDArray[np.floating]

BUILT_IN_FILE = Path(__file__).with_name("thorax.onnx")
LOCATOR_SIDE = 160
FRAME_SIDE = 256
# The box around both lungs, in the standard frame: left, top, right, bottom.
LUNG_BOX = (-0.88, -0.88, 0.88, 0.74)
# After its first pass, the locator sees this many times the standard frame.
CONTEXT = 1.25
# The locator's maps. The first two are the lungs, which it learns only as a help to the others.
INSIDE, ACROSS, DOWN, INVERTED = 2, 3, 4, 5
MOST_PASSES = 4
LEAST_CONFIDENCE, MOST_MISFIT = 0.7, 0.05
SETTLED = 0.06
GREY_LIMIT = 4.0
LEAST_SPREAD = 0.004
_LEAST_CELLS = 12


@dataclass(frozen=True, eq=False)
class Thorax:
    """Where a chest lies in a picture.

    `to_picture` is a 3 x 3 affine map from the standard frame to the picture. `frame` is the
    chest as the encoder takes it. `confidence`, from 0 to 1, is the share of the frame that the
    locator took for a chest, and `misfit` the distance of its landmarks from the affine map.
    """

    to_picture: Affine
    frame: Picture
    inverted: bool
    confidence: float
    misfit: float

    @property
    def is_chest(self) -> bool:
        """Whether the locator found a whole chest, of a shape that fits the standard one."""
        return self.confidence >= LEAST_CONFIDENCE and self.misfit <= MOST_MISFIT

    def on_picture(self, values: Picture, shape: tuple[int, int], fill: float = 0) -> Picture:
        """A map over the standard frame, drawn on a picture of `shape`, with `fill` around it."""
        smooth = resize(values, FRAME_SIDE, FRAME_SIDE)
        return _warp(smooth, np.linalg.inv(self.to_picture), shape, fill)

    def lungs(self, picture: Picture, segmenter: Segmenter) -> tuple[LungMask, str]:
        """As `Segmenter.segment`, which is shown the chest alone, upright and of its usual size."""
        to_picture = self.to_picture @ np.diag([CONTEXT, CONTEXT, 1])
        film = _cut([1 - picture if self.inverted else picture], to_picture, FRAME_SIDE)
        side = min(max(picture.shape), 4 * FRAME_SIDE)
        mask, doubt = segmenter.segment(film, (side, side))
        drawn = _warp(mask, np.linalg.inv(to_picture), picture.shape, 0, cv2.INTER_NEAREST)
        return drawn, doubt


class ThoraxLocator:
    """An ONNX graph that finds the thorax. Other bytes raise `ValueError`."""

    def __init__(self, content: bytes) -> None:
        self._graph = Graph(content)
        if self._graph.output_shape[:-2] != (1, INVERTED + 1):
            raise ValueError("the graph is not a thorax locator")

    def locate(self, picture: Picture) -> Thorax:
        """The largest chest in a grey picture in [0, 1]. With none, `confidence` is near 0."""
        found = self._locate(picture)
        return replace(self._locate(1 - picture), inverted=True) if found.inverted else found

    def _locate(self, picture: Picture) -> Thorax:
        pyramid = _pyramid(picture)
        view, seen = np.eye(3), pyramid[-1]
        for done in range(1, MOST_PASSES + 1):
            maps = self._maps(seen)
            to_view, weights, misfit = _fit(maps)
            to_picture = view @ to_view
            closer = to_picture @ np.diag([CONTEXT, CONTEXT, 1])
            moved = np.abs(np.linalg.solve(view, closer) - np.eye(3)).max()
            if done == MOST_PASSES or not weights.any() or (done > 1 and moved < SETTLED):
                break
            view, seen = closer, _cut(pyramid, closer, LOCATOR_SIDE)
        inverted = bool((weights * maps[INVERTED]).sum() > 0)
        within = _warp(weights, to_view, (32, 32), 0)[4:-4, 4:-4]
        frame = standard_frame(pyramid, to_picture)
        return Thorax(to_picture, frame, inverted, float(within.mean()), misfit)

    def _maps(self, picture: Picture) -> Picture:
        square = standardised_square(picture, LOCATOR_SIDE)
        return self._graph.run_as_declared(square[None, None])[0]


@cache
def built_in_locator() -> ThoraxLocator:
    """The locator that ships with Pleura."""
    return ThoraxLocator(BUILT_IN_FILE.read_bytes())


def standard_frame(pyramid: list[Picture], to_picture: Affine) -> Picture:
    """The chest alone, with greys of mean 0 and deviation 1 inside it, and 0 around it.

    `pyramid` is the picture, followed by any halvings of it that are at hand.
    """
    frame = _cut(pyramid, to_picture, FRAME_SIDE)
    window, core = chest_window()
    known = _warp(np.ones_like(window), to_picture, window.shape, 0) > 0.99
    mean, spread = (
        moment.item() for moment in cv2.meanStdDev(frame, mask=(core & known).view(np.uint8))
    )
    levelled = ((frame - mean) / max(spread, LEAST_SPREAD)).clip(-GREY_LIMIT, GREY_LIMIT)
    return levelled * known * window


@cache
def chest_window() -> tuple[Picture, NDArray[np.bool_]]:
    """The dome that hides the shoulders, where markers lie, and the core that sets the greys."""
    across, down, _ = _places(FRAME_SIDE).reshape(3, FRAME_SIDE, FRAME_SIDE)
    radius = (np.abs(across) ** 2.2 + np.abs(down.clip(max=0)) ** 2.2) ** (1 / 2.2)
    window = ((1.02 - radius) / 0.05).clip(0, 1).astype(np.float32)
    return window, (radius < 0.8) & (down < 0.65)


@cache
def _places(side: int) -> NDArray[np.float64]:
    """Each pixel's centre as a column: across, down and 1."""
    centres = (np.arange(side) * 2 + 1) / side - 1
    return np.stack([np.tile(centres, side), centres.repeat(side), np.ones(side**2)])


def _fit(maps: Picture) -> tuple[Affine, Picture, float]:
    """The map from the standard frame to the view, the pixels' weights, and the misfit."""
    inside = 0.5 + 0.5 * np.tanh(maps[INSIDE] / 2)  # The sigmoid, without the wait for SciPy.
    weights = inside * largest_piece(maps[INSIDE] > min(0, maps[INSIDE].max() - 2))
    cells = np.flatnonzero(weights > 0.02)
    if len(cells) >= _LEAST_CELLS:
        places = _places(len(weights)).take(cells, axis=1)
        targets = maps[[ACROSS, DOWN]].reshape(2, -1).take(cells, axis=1)
        weighted = places * weights.take(cells)
        affine = np.linalg.lstsq(weighted @ places.T, weighted @ targets.T)[0].T
        errors = np.linalg.norm(affine @ places - targets, axis=0)
        if np.linalg.svd(affine[:, :2], compute_uv=False).min() > 0.3:
            misfit = float(np.average(errors, weights=weighted[2]))
            return np.linalg.inv(np.vstack([affine, [0, 0, 1]])), weights, misfit
    return np.eye(3), np.zeros_like(weights), 1.0


def _to_pixels(shape: tuple[int, ...]) -> Affine:
    rows, columns = shape
    return np.array([[columns / 2, 0, (columns - 1) / 2], [0, rows / 2, (rows - 1) / 2], [0, 0, 1]])


def _warp(
    source: NDArray[Any],
    to_source: Affine,
    shape: tuple[int, ...],
    fill: float,
    interpolation: int = cv2.INTER_LINEAR,
) -> NDArray[Any]:
    matrix = _to_pixels(source.shape) @ to_source @ np.linalg.inv(_to_pixels(shape))
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(source, matrix[:2], shape[::-1], flags=flags, borderValue=(fill,))
    )


def _pyramid(picture: Picture) -> list[Picture]:
    """The picture and the halvings that `resize` would otherwise make anew for each view."""
    if min(picture.shape) < 4 * LOCATOR_SIDE:
        return [picture]
    rows, columns = (side // 2 for side in picture.shape)
    return [picture, *_pyramid(resize(picture[: 2 * rows, : 2 * columns], rows, columns))]


def _cut(pyramid: list[Picture], to_picture: Affine, side: int) -> Picture:
    """A square view. The picture is first shrunk to the view's resolution, against aliasing."""
    wanted = np.minimum(pyramid[0].shape, 1.2 * side / np.hypot(*to_picture[1::-1, :2].T))
    rows, columns = (max(1, round(length)) for length in wanted)
    halvings = sum(one.shape[0] >= 4 * rows and one.shape[1] >= 4 * columns for one in pyramid[:-1])
    small = resize(pyramid[halvings], rows, columns)
    return _warp(small, to_picture, (side, side), 0, cv2.INTER_CUBIC)
