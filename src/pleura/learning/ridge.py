"""Solving weighted ridge regressions, by the rows' products or by the columns'."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from pleura.learning.samples import Codes

Matrix = NDArray[np.floating]


class NormalEquations:
    """All that a weighted ridge regression needs of its rows, summed a batch at a time."""

    def __init__(self, columns: int) -> None:
        self._products = np.zeros((columns + 1, columns + 1), np.float32)
        self._moments: Any = 0

    def add(self, design: Matrix, targets: Matrix, weights: Matrix) -> None:
        """Take in a batch of rows."""
        roots = np.sqrt(weights, dtype=np.float32)[:, None]
        design = np.pad(design, [(0, 0), (0, 1)], constant_values=1)
        design *= roots
        self._products += design.T @ design
        self._moments += design.T @ (targets * roots)

    def solve(self, penalty: float) -> tuple[Matrix, Matrix]:
        """The coefficients and the bias, from the rows so far."""
        system = self._products.copy()
        system[np.diag_indices_from(system)] += penalty
        solved = _solve(system, self._moments)
        return solved[:-1], solved[-1]


class Ridge:
    """Weighted ridge regression with a bias, solved again and again on rows of one design.

    The products that the solutions share are taken once, which scikit-learn's cannot do. Those
    are the rows' products. With far more rows than columns, the columns' are cheaper.
    """

    def __init__(self, blocks: Callable[[], Iterable[Matrix]], shape: tuple[int, ...]) -> None:
        """`blocks` gives the columns of a design of this `shape`, a few at a time."""
        self._blocks, self._rows = blocks, shape[0]
        self._design = None if shape[0] <= 1.5 * shape[1] else np.hstack([*blocks()])

    @classmethod
    def of(cls, design: Matrix) -> Self:
        """For a design that is at hand whole."""
        return cls(lambda: [design], design.shape)

    def solve(
        self, rows: Codes, targets: Matrix, weights: Matrix, penalty: float
    ) -> tuple[Matrix, Matrix]:
        """The coefficients (columns, targets) and the bias, from these rows alone."""
        if self._design is None:
            duals = self._duals(rows, targets, weights, penalty)
            return np.vstack([block.T @ duals for block in self._blocks()]), duals.sum(axis=0)
        equations = NormalEquations(self._design.shape[1])
        equations.add(self._design[rows], targets, weights)
        return equations.solve(penalty)

    def predict(
        self, held: Codes, rows: Codes, targets: Matrix, weights: Matrix, penalty: float
    ) -> Matrix:
        """The outputs for the rows `held`, of the regression that `solve` would give."""
        if self._design is None:
            return (self._kernel[held] + 1) @ self._duals(rows, targets, weights, penalty)
        coefficients, bias = self.solve(rows, targets, weights, penalty)
        return self._design[held] @ coefficients + bias

    def _duals(self, rows: Codes, targets: Matrix, weights: Matrix, penalty: float) -> Matrix:
        duals = np.zeros((self._rows, targets.shape[1]), np.float32)
        duals[rows] = dual_coefficients(self._kernel[np.ix_(rows, rows)], targets, weights, penalty)
        return duals

    @cached_property
    def _kernel(self) -> Matrix:
        return reduce(iadd, (block @ block.T for block in self._blocks()))


def dual_coefficients(kernel: Matrix, targets: Matrix, weights: Matrix, penalty: float) -> Matrix:
    """The solution in terms of the rows, from their products. It overwrites `kernel`."""
    kernel += 1  # The bias.
    kernel[np.diag_indices_from(kernel)] += penalty / weights
    return _solve(kernel, targets)


def _solve(system: Matrix, targets: Matrix) -> Matrix:
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, targets, check_finite=False)
