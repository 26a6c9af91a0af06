"""Weighted ridge regression to class indicators, solved again and again on one design."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from pleura.learning.samples import Codes

Matrix = NDArray[np.floating]


class Ridge:
    """The products that the solutions share are taken once, which scikit-learn's cannot do.

    Those are the rows' products. With far more rows than columns, the columns' are cheaper.
    """

    def __init__(self, design: Matrix, labels: Codes, shares: Matrix) -> None:
        """`shares` weighs the rows of a class against each other. Each class counts equally."""
        self._design, self._labels, self._shares = design, labels, shares
        self._classes = labels.max() + 1

    @cached_property
    def _kernel(self) -> Matrix:
        return self._design @ self._design.T

    def solve(self, rows: Codes, penalty: float) -> tuple[Matrix, Matrix]:
        """Weights (columns, classes) and bias, from these rows alone."""
        targets, weights = balanced(self._labels[rows], self._shares[rows], self._classes)
        if len(self._design) <= 1.5 * self._design.shape[1]:
            duals = np.zeros((len(self._design), self._classes), np.float32)
            duals[rows] = dual(self._kernel[np.ix_(rows, rows)], targets, weights, penalty)
            return self._design.T @ duals, duals.sum(axis=0)
        roots = np.sqrt(weights, dtype=np.float32)[:, None]
        design = np.pad(self._design[rows], [(0, 0), (0, 1)], constant_values=1)
        design *= roots
        products = design.T @ design
        products[np.diag_indices_from(products)] += penalty
        solved = _solve(products, design.T @ (targets * roots))
        return solved[:-1], solved[-1]


def held_out_scores(
    kernel: Matrix, labels: Codes, splits: Sequence[tuple[Codes, Codes]], penalty: float
) -> Matrix:
    """Each row's scores, from the split that holds it out."""
    scores = np.zeros((len(labels), labels.max() + 1))
    for train, held in splits:
        targets, weights = balanced(labels[train], np.ones(len(train)), scores.shape[1])
        duals = dual(kernel[np.ix_(train, train)], targets, weights, penalty)
        scores[held] = (kernel[np.ix_(held, train)] + 1) @ duals
    return scores


def balanced(labels: Codes, shares: Matrix, classes: int) -> tuple[Matrix, Matrix]:
    """Centred indicators, and weights that give every class the same total."""
    totals = np.bincount(labels, shares)
    weights = shares * shares.sum() / (np.count_nonzero(totals) * totals[labels])
    return (np.eye(classes)[labels] - 1 / classes).astype(np.float32), weights


def dual(kernel: Matrix, targets: Matrix, weights: Matrix, penalty: float) -> Matrix:
    """The added 1 is the bias."""
    system = kernel + 1
    system[np.diag_indices_from(system)] += penalty / weights
    return _solve(system, targets)


def _solve(system: Matrix, targets: Matrix) -> Matrix:
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, targets, check_finite=False)
