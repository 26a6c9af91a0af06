"""The design matrix of the multiple-kernel ridge, which is made a block of columns at a time.

A large cohort's whole matrix would take as much memory again as its features, for each fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.learning.predictors import ColumnCoding, Link, QuadraticPredictor
from pleura.learning.ridge import Matrix
from pleura.learning.samples import Codes, Samples

# A value counts as no further than this many standard deviations from the mean.
CLIP = 4
# The weight of the components' products, beside 1 for the features.
QUADRATIC_WEIGHT = 0.7
VALUES_A_BLOCK = 2_000_000


@dataclass(frozen=True)
class Design:
    """Standardised and weighted inputs, then the products of their principal components."""

    codings: tuple[ColumnCoding, ...]
    centre: Matrix
    spread: Matrix
    scales: Matrix
    loadings: Matrix

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.centre) + len(self._products[0])

    def blocks(self, samples: Samples) -> Iterator[Matrix]:
        """The columns in order, for the rows and then for their augmented copies."""
        components = np.zeros((len(samples.originals), self.loadings.shape[1]), np.float32)
        for columns, block in input_blocks(samples, self.codings):
            block -= self.centre[columns]
            _scale(block, self.spread[columns])
            block *= self.scales[columns]
            components += block @ self.loadings[columns]
            yield block
        one, other, factors = self._products
        yield factors * components[:, one] * components[:, other]

    def predictor(self, weights: Matrix, bias: Matrix, link: Link) -> QuadraticPredictor:
        """From a weight for each column to a predictor of the inputs as they are measured."""
        (inputs, count), (one, other, factors) = self.loadings.shape, self._products
        curvature = np.zeros((len(bias), count, count))
        curvature[:, one, other] = weights[inputs:].T * factors
        scales = (self.scales / np.where(self.spread > 0, self.spread, np.inf))[:, None]
        clinical = sum(len(coding.fill) for coding in self.codings)
        return QuadraticPredictor(
            clinical=self.codings,
            features=np.arange(inputs - clinical, dtype=np.int32),
            centre=self.centre,
            reach=CLIP * self.spread,
            weights=(scales * weights[:inputs]).astype(np.float32),
            bias=bias,
            loadings=(scales * self.loadings).astype(np.float32),
            curvature=(curvature + curvature.transpose(0, 2, 1)) / 2,
            link=link,
        )

    @property
    def _products(self) -> tuple[Codes, Codes, Matrix]:
        """Each pair of components once, so a pair of different ones stands for two products."""
        one, other = np.triu_indices(self.loadings.shape[1])
        twice = np.where(one == other, 1, 2**0.5).astype(np.float32)
        return one, other, twice * np.float32(QUADRATIC_WEIGHT)


def input_blocks(
    samples: Samples, codings: Sequence[ColumnCoding]
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """New arrays of the clinical columns and then of the features, with their places among all."""
    originals, first = samples.originals, 0
    if codings:
        clinical = [one.encode(samples.clinical[one.name])[originals] for one in codings]
        block = np.hstack(clinical, dtype=np.float32)
        first = block.shape[1]
        yield slice(first), block
    step = VALUES_A_BLOCK // (len(originals) + 1) + 1
    for start in range(0, samples.table.shape[1], step):
        block = samples.augmented(slice(start, start + step)).astype(np.float32, copy=False)
        yield slice(first + start, first + start + step), block


def evenly_scaled(values: Matrix, names: Sequence[str]) -> Matrix:
    """Standardised features, under which sources weigh alike and a row's length is about 1."""
    design = values.astype(np.float32)
    titles, _, scales = source_scales(names, standardise(design)[1] > 0)
    return design * scales / np.float32(len(titles) ** 0.5)


def standardise(design: NDArray[np.float32]) -> tuple[Matrix, Matrix]:
    """In place, with gaps at the mean. Gives each column's mean and standard deviation."""
    missing = np.isnan(design)
    design[missing] = 0
    known = np.maximum(len(design) - missing.sum(axis=0), 1)
    centre = (design.sum(axis=0, dtype=float) / known).astype(np.float32)
    design -= centre
    design[missing] = 0
    spread = np.sqrt(np.einsum("rf,rf->f", design, design) / known, dtype=np.float32)
    spread[spread <= 1e-6 * abs(centre)] = 0  # Rounding, in a constant column.
    _scale(design, spread)
    return centre, spread


def _scale(centred: NDArray[np.float32], spread: Matrix) -> None:
    """In place, to standard deviations, with 0 for a gap."""
    centred[np.isnan(centred)] = 0
    centred /= np.where(spread > 0, spread, np.inf).astype(np.float32)
    centred.clip(-CLIP, CLIP, out=centred)


def source_scales(
    names: Sequence[str], varying: NDArray[np.bool_]
) -> tuple[list[str], Codes, Matrix]:
    """The sources, each column's, and scales under which sources weigh alike, as do families."""
    parts = [name.split(".", 2)[:2] for name in names]
    titles, sources = np.unique([source for source, _ in parts], return_inverse=True)
    _, first, families = np.unique(
        [".".join(part) for part in parts], return_index=True, return_inverse=True
    )
    sizes = np.bincount(families, varying)
    siblings = np.bincount(sources[first], sizes > 0)
    scales = 1 / np.sqrt(np.maximum(sizes[families] * siblings[sources], 1))
    return titles.tolist(), sources, scales.astype(np.float32)
