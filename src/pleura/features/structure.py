"""Texture at scales that shrinking and compression leave alone, cell by cell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.checks import Floats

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


@dataclass(frozen=True)
class Grid:
    """A division of a picture into overlapping cells."""

    rows: int
    columns: int

    @property
    def halved(self) -> "Grid":
        """The grid with half as many rows and columns, rounded up."""
        return Grid(-(-self.rows // 2), -(-self.columns // 2))

    @property
    def names(self) -> list[str]:
        """Each cell's name, row by row."""
        return [f"r{row + 1}c{column + 1}" for row, column in np.ndindex(self.rows, self.columns)]

    def means(self, maps: Floats) -> Floats:
        """(maps, height, width) to (maps, rows, columns)."""
        _, height, width = maps.shape
        return _shares(self.rows, height) @ maps @ _shares(self.columns, width).T

    def place(self, name: str) -> tuple[float, float, float, float]:
        """A named cell's middle, down and across, then its height and width. All from 0 to 1."""
        row, column = map(int, name[1:].split("c"))
        rows, columns = self.rows, self.columns
        return (row - 0.5) / rows, (column - 0.5) / columns, 1 / rows, 1 / columns


def structure(picture: Floats, grid: Grid) -> Floats:
    """Features of a normalised picture of `SIDE` pixels, in the order of `structure_names`."""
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
    """Names as `family.map.cell`."""
    yield from (f"shade.mean.{cell}" for cell in grid.names)
    for scale in SCALES:
        families = ("grain",) if scale == SCALES[-1] else ("grain", "edges", "lines", "mottle")
        for family in families:
            cells = (grid.halved if family == "mottle" else grid).names
            yield from (f"{scale}_{family}.{one}.{cell}" for one in _MAPS[family] for cell in cells)


def banded_structure(picture: Floats, bands: int) -> Floats:
    """In bands that span the picture, with each direction and its mirror image as one feature."""
    return structure(picture, Grid(bands, 1))[_pairs(bands)].mean(axis=1)


def banded_structure_names(bands: int) -> list[str]:
    """Each is named after the first of its two directions."""
    names = list(structure_names(Grid(bands, 1)))
    return [names[first] for first, _ in _pairs(bands)]


@cache
def _shares(cells: int, pixels: int) -> Floats:
    """Each pixel's weight in each cell. It fades into the next, so a shift changes little."""
    places = (np.arange(pixels) + 0.5) * cells / pixels - 0.5
    weights = np.maximum(1 - abs(places.clip(0, cells - 1) - np.arange(cells)[:, None]), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _edges(smooth: Floats) -> Floats:
    """Steepness by the way that it climbs, relative to the steepness nearby."""
    steepness, angle = cv2.cartToPolar(_derivative(smooth, 1, 0), _derivative(smooth, 0, 1))
    steepness /= _blur(np.asarray(steepness, np.float32), 3) + np.float32(0.05)
    # Each pixel is shared between the two angles that its own lies between.
    count, size = len(EDGE_ANGLES), smooth.size
    turns = angle.ravel() * np.float32(count / (2 * np.pi))
    passed = np.floor(turns)
    onward = (turns - passed) * steepness.ravel()
    places = (passed * np.float32(size)).astype(np.intp) + np.arange(size)
    shares = np.zeros((count + 2) * size, np.float32)
    shares[places], shares[size:][places] = steepness.ravel() - onward, onward
    shares[: 2 * size] += shares[count * size :]  # A full turn is no turn.
    return shares[: count * size].reshape(count, *smooth.shape)


def _curvatures(smooth: Floats, *, extremes: bool = False) -> Floats:
    """The second derivative in four directions, then if asked the Hessian's two eigenvalues."""
    maps = np.empty((6 if extremes else 4, *smooth.shape), np.float32)  # Filled without copies.
    across = cv2.Sobel(smooth, cv2.CV_32F, 2, 0, maps[0])
    down = cv2.Sobel(smooth, cv2.CV_32F, 0, 2, maps[2])
    mean, mixed = cv2.addWeighted(across, 0.5, down, 0.5, 0), _derivative(smooth, 1, 1)
    np.add(mean, mixed, out=maps[1])
    np.subtract(mean, mixed, out=maps[3])
    if extremes:
        # cv2.magnitude is quicker, but its last digits differ from one process to another.
        gap = np.sqrt((across - down) ** 2 / 4 + mixed**2)
        np.add(mean, gap, out=maps[4])
        np.subtract(mean, gap, out=maps[5])
    return maps


def _lines(curvatures: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Dark and bright ones, relative to the curvature nearby."""
    nearby = _blur(np.add.reduce(sizes), 4) / len(sizes) + np.float32(5e-3)
    relative = curvatures * (np.float32(1) / nearby)
    dark = np.maximum(relative, 0)
    bright = np.subtract(dark, relative, out=relative)
    return dark, bright


def _mottle(grains: Floats) -> Floats:
    """How unevenly the grain of each direction is spread: a second order of scattering."""
    halved = np.asarray(cv2.pyrDown(cv2.merge(list(grains))), np.float32)  # As channels.
    uneven = np.abs(_curvatures(_blur(halved, 1)).transpose(3, 0, 1, 2), order="C")
    return uneven.reshape(-1, *halved.shape[:2])


def _derivative(picture: Floats, across: int, down: int) -> Floats:
    return np.asarray(cv2.Sobel(picture, cv2.CV_32F, across, down), np.float32)


def _blur(picture: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma), np.float32)


@cache
def _pairs(bands: int) -> NDArray[np.intp]:
    places = {name: place for place, name in enumerate(structure_names(Grid(bands, 1)))}
    pairs = np.array([(place, places[_mirrored(name)]) for name, place in places.items()])
    return pairs[pairs[:, 0] <= pairs[:, 1]]


def _mirrored(name: str) -> str:
    """An edge climbs one way. A line runs both.

    >>> _mirrored("fine_edges.0deg.r1c1"), _mirrored("fine_mottle.0deg_45deg.r1c1")
    ('fine_edges.180deg.r1c1', 'fine_mottle.0deg_135deg.r1c1')
    """
    turn = 360 if "_edges." in name else 180
    return re.sub(r"\d+(?=deg)", lambda angle: str((180 - int(angle[0])) % turn), name)


MAP_SIDE = 48


def spread_over_cells(
    places: NDArray[np.floating], weights: NDArray[np.floating]
) -> NDArray[np.float32]:
    """A map on which each feature's weight lies over its cell. See `Grid.place`."""
    cells, owners = np.unique(places, axis=0, return_inverse=True)
    across = ((np.arange(MAP_SIDE) + 0.5) / MAP_SIDE).astype(np.float32)
    spread = np.zeros((MAP_SIDE, MAP_SIDE), np.float32)
    for (y, x, height, width), total in zip(
        cells, np.bincount(owners.ravel(), weights), strict=True
    ):
        patch = np.outer(bell(across, y, height), bell(across, x, width))
        spread += total * patch / patch.sum()
    return spread


def bell(places: NDArray[np.float32], middle: float, width: float) -> NDArray[np.float32]:
    """A Gaussian window for a cell of this width."""
    return np.exp(-0.5 * ((places - float(middle)) / (0.55 * float(width))) ** 2)
