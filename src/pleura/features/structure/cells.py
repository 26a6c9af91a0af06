"""Averaging maps over the cells of a grid."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Grid:
    rows: int
    columns: int

    @property
    def halved(self) -> "Grid":
        return Grid(-(-self.rows // 2), -(-self.columns // 2))

    @property
    def names(self) -> list[str]:
        return [
            f"r{row + 1}c{column + 1}" for row in range(self.rows) for column in range(self.columns)
        ]

    def means(self, maps: NDArray[np.float32]) -> NDArray[np.float32]:
        """(maps, height, width) to (maps, rows, columns)."""
        _, height, width = maps.shape
        return _shares(self.rows, height) @ (maps @ _shares(self.columns, width).T)

    def place(self, name: str) -> tuple[float, float, float, float]:
        """A named cell's middle, down and across, then its height and width. All from 0 to 1."""
        row, column = map(int, name[1:].split("c"))
        return (
            (row - 0.5) / self.rows,
            (column - 0.5) / self.columns,
            1 / self.rows,
            1 / self.columns,
        )


@cache
def _shares(cells: int, pixels: int) -> NDArray[np.float32]:
    """Each pixel's weight in each cell. It fades into the next, so a shift changes little."""
    places = (np.arange(pixels) + 0.5) * cells / pixels - 0.5
    weights = np.maximum(1 - abs(places.clip(0, cells - 1) - np.arange(cells)[:, None]), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
