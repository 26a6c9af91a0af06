"""Edges, lines and grain, from Gaussian derivatives of a small picture."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.features.structure.cells import Grid
from pleura.scans.scan import Picture

SIDE = 128
SCALES = ("fine", "medium", "coarse")
EDGE_ANGLES = range(0, 360, 30)
LINE_ANGLES = (0, 45, 90, 135)

_SHAPES = (*(f"{angle}deg" for angle in LINE_ANGLES), "most", "least")
_MAPS = {
    "edges": [f"{angle}deg" for angle in EDGE_ANGLES],
    "lines": [f"{tone}_{shape}" for tone in ("dark", "bright") for shape in _SHAPES],
    "grain": [f"{angle}deg" for angle in LINE_ANGLES],
    "mottle": [f"{first}deg_{then}deg" for first in LINE_ANGLES for then in LINE_ANGLES],
}


def structure(picture: Picture, grid: Grid) -> NDArray[np.float32]:
    """Of a levelled picture of `SIDE` pixels, in the order of `structure_names`."""
    values = [grid.means(picture[None])]
    for scale in SCALES:
        smooth = _blur(picture, 0.8)
        curvatures = _curvatures(smooth, extremes=scale != SCALES[-1])
        sizes = abs(curvatures)
        values.append(np.log(grid.means(sizes[:4]) + np.float32(2e-3)))
        if scale != SCALES[-1]:
            values.append(np.sqrt(grid.means(_edges(smooth))))
            values += (np.sqrt(grid.means(tone)) for tone in _lines(curvatures, sizes))
            values.append(np.log(grid.halved.means(_mottle(sizes[:4])) + np.float32(1e-3)))
        picture = np.asarray(cv2.pyrDown(picture), np.float32)
    return np.concatenate(values, axis=None)


def structure_names(grid: Grid) -> Iterator[str]:
    """As `family.map.cell`."""
    yield from (f"shade.mean.{cell}" for cell in grid.names)
    for scale in SCALES:
        families = ("grain",) if scale == SCALES[-1] else ("grain", "edges", "lines", "mottle")
        for family in families:
            cells = (grid.halved if family == "mottle" else grid).names
            yield from (f"{scale}_{family}.{one}.{cell}" for one in _MAPS[family] for cell in cells)


def _edges(smooth: Picture) -> NDArray[np.float32]:
    """Steepness by the way that it climbs, relative to the steepness nearby."""
    steepness, angle = cv2.cartToPolar(_derivative(smooth, 1, 0), _derivative(smooth, 0, 1))
    steepness /= _blur(np.asarray(steepness, np.float32), 3) + np.float32(0.05)
    # Each pixel is shared between the two angles that its own lies between.
    count, size = len(EDGE_ANGLES), smooth.size
    turns = angle.ravel() * np.float32(count / (2 * np.pi))
    passed = np.floor(turns)
    onward = (turns - passed) * steepness.ravel()
    places = passed.astype(np.intp) * size + np.arange(size)
    shares = np.zeros((count + 2) * size, np.float32)
    shares[places], shares[places + size] = steepness.ravel() - onward, onward
    shares[: 2 * size] += shares[count * size :]  # A full turn is no turn.
    return shares[: count * size].reshape(count, *smooth.shape)


def _curvatures(smooth: Picture, *, extremes: bool = False) -> NDArray[np.float32]:
    """The second derivative in four directions, then if asked the Hessian's two eigenvalues."""
    across, down, mixed = (_derivative(smooth, *order) for order in ((2, 0), (0, 2), (1, 1)))
    mean = (across + down) / 2
    maps = [across, mean + mixed, down, mean - mixed]
    if extremes:
        gap = np.sqrt((across - down) ** 2 / 4 + mixed**2)
        maps += [mean + gap, mean - gap]
    return np.array(maps)


def _lines(
    curvatures: NDArray[np.float32], sizes: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Dark and bright ones, relative to the curvature nearby."""
    half = np.float32(0.5) / (_blur(sizes.mean(axis=0), 4) + np.float32(5e-3))
    dark, bright = sizes + curvatures, sizes - curvatures
    dark *= half
    bright *= half
    return dark, bright


def _mottle(grains: NDArray[np.float32]) -> NDArray[np.float32]:
    """How unevenly the grain of each direction is spread: a second order of scattering."""
    halved = (np.asarray(cv2.pyrDown(grain), np.float32) for grain in grains)
    return abs(np.concatenate([_curvatures(_blur(grain, 1)) for grain in halved]))


def _derivative(picture: Picture, across: int, down: int) -> Picture:
    return np.asarray(cv2.Sobel(picture, cv2.CV_32F, across, down), np.float32)


def _blur(picture: Picture, sigma: float) -> Picture:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma), np.float32)
