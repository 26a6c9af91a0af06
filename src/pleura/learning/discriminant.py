"""Linear discriminant analysis for the first 1, 2, ... columns, from one factorisation."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.linalg import solve_triangular

from pleura.learning.samples import Codes, Floats

Priors = Literal["equal", "empirical"]

# Added to the covariance of standardised columns, since the three ages are exactly collinear
# and some texture features are copies of others.
RIDGE = 1e-6


@dataclass(frozen=True)
class NestedDiscriminant:
    """The Cholesky factor of a covariance's leading block is the leading block of its factor.

    So whitened column k depends on columns 0 to k alone, and a running sum over the whitened
    columns gives the discriminant of every prefix.
    """

    centre: Floats
    whitening: Floats
    """(columns, columns), upper triangular."""
    class_means: Floats
    """(columns, classes), whitened."""
    log_priors: Floats

    @classmethod
    def fit(cls, design: Floats, codes: Codes, priors: Priors) -> Self:
        """`codes` number the classes from 0, with none absent."""
        sizes = np.bincount(codes)
        centre, spread = design.mean(axis=0), design.std(axis=0)
        # A column that never varied must carry no weight, whatever a new scan holds there.
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(design, axis=0) > 0)
        standard = (design - centre) * scale
        means = np.stack([standard[codes == code].mean(axis=0) for code in range(len(sizes))])
        within = standard - means[codes]
        covariance = within.T @ within / len(design)
        factor = np.linalg.cholesky(covariance + RIDGE * np.eye(len(scale)))
        inverse = solve_triangular(factor, np.eye(len(scale)), lower=True).T
        shares = (
            sizes / sizes.sum() if priors == "empirical" else np.full(len(sizes), 1 / len(sizes))
        )
        return cls(centre, scale[:, None] * inverse, (means @ inverse).T, np.log(shares))

    def linear_form(self, columns: int) -> tuple[Floats, Floats]:
        """Weights (columns, classes) and bias for centred values of the first `columns`."""
        means = self.class_means[:columns]
        weights = self.whitening[:columns, :columns] @ means
        return weights, self.log_priors - 0.5 * (means**2).sum(axis=0)

    def predict_by_prefix(self, design: Floats) -> Codes:
        """Class codes shaped (columns, rows): row k uses columns 0 to k."""
        whitened = (design - self.centre) @ self.whitening
        means = self.class_means[:, None]
        steps = (whitened.T[:, :, None] - 0.5 * means) * means
        return (steps.cumsum(axis=0) + self.log_priors).argmax(axis=2)
