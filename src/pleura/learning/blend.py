"""A linear model of several sources of evidence, each weighted by how well it does alone."""

from collections.abc import Sequence
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax

from pleura.learning.classifier import Classifier
from pleura.learning.clinical_coding import design_matrix, fit_codings
from pleura.learning.folds import inner_splits
from pleura.learning.linear import CLINICAL, BoundedPredictor, softmax
from pleura.learning.ridge import Matrix, Ridge, balanced, held_out_scores
from pleura.learning.samples import Codes, Samples

PENALTIES = (0.06, 0.25, 1.0, 4.0)
SHARPNESSES = np.geomspace(0.5, 64, 15)
# A value counts as no further than this many standard deviations from the mean.
REACH = 4
# Choosing among blends takes time with the cube of this.
MOST_SCANS_CHOOSING = 1_200


class Blend(Classifier):
    """Ridge regression on standardised features, named `source.family.anything`.

    Every set of sources is tried with every penalty, in inner folds of patients. The fit takes
    the mean of those, by their held-out likelihood, since the single best of a few is mostly luck.
    """

    predictor_: BoundedPredictor

    def __init__(self, names: Sequence[str], *, random_state: int = 0) -> None:
        self.names = names
        self.random_state = random_state

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        codings, features = fit_codings(samples, groups), np.arange(len(self.names))
        clinical = design_matrix(samples, codings, features[:0]).astype(np.float32)
        versions = [np.hstack([clinical, one]) for one in (samples.values, *samples.copies)]
        design, count = np.concatenate(versions), len(versions)
        centre, spread = _standardise(design)
        names = [f"{CLINICAL}.values"] * clinical.shape[1] + list(self.names)
        titles, sources, scales = _sources(names, spread > 0)
        design *= scales

        scans = np.tile(np.unique(samples.scans, return_inverse=True)[1], count)
        shares = 1 / np.bincount(scans)[scans]
        first = np.unique(scans, return_index=True)[1]
        by_scan = csr_array((shares.astype(np.float32), (scans, np.arange(len(scans))))) @ design
        mix, penalty = self._choose(by_scan, sources, codes[first], groups[first])
        self.shares_ = dict(zip(titles, mix.tolist(), strict=True))
        emphasis = np.sqrt(mix, dtype=np.float32)[sources]
        design *= emphasis

        ridge, scores = Ridge(design, np.tile(codes, count), shares), []
        splits = list(inner_splits(codes, groups, self.random_state))
        for train, held in splits:
            weights, bias = ridge.solve(np.flatnonzero(np.isin(scans, scans[train])), penalty)
            scores.append(design[held] @ weights + bias)
        rows = np.concatenate([np.arange(0), *(held for _, held in splits)])
        held_scores = np.concatenate([np.empty((0, len(self.classes_))), *scores])
        sharpness = _fit(held_scores, codes[rows], shares[rows])[0] if splits else 1
        self.held_out_ = rows, softmax(sharpness * held_scores)

        weights, bias = ridge.solve(np.arange(len(design)), penalty)
        factors = sharpness * scales * emphasis / np.where(spread > 0, spread, 1)
        self.predictor_ = BoundedPredictor(
            clinical=codings,
            features=features.astype(np.int32),
            centre=centre,
            reach=REACH * spread,
            weights=(weights * factors[:, None]).astype(np.float32),
            bias=sharpness * bias,
        )
        return self

    def _choose(
        self, design: Matrix, sources: Codes, labels: Codes, groups: Codes
    ) -> tuple[Matrix, float]:
        """Each source's share of the whole, and the penalty."""
        random = np.random.default_rng(self.random_state)
        rows = np.sort(random.permutation(len(labels))[:MOST_SCANS_CHOOSING])
        design, labels, groups = design[rows], labels[rows], groups[rows]
        splits = list(inner_splits(labels, groups, self.random_state))
        parts = (design[:, sources == source] for source in range(sources.max() + 1))
        kernels = np.stack([part @ part.T for part in parts])
        subsets = np.array(list(product((0, 1), repeat=len(kernels)))[1:], np.float32)
        mixes = subsets / subsets.sum(axis=1, keepdims=True)
        losses = np.zeros((len(mixes), len(PENALTIES)))
        for row, mix in enumerate(mixes):
            kernel = np.tensordot(mix, kernels, 1)
            for column, penalty in enumerate(PENALTIES):
                scores = held_out_scores(kernel, labels, splits, penalty)
                losses[row, column] = _fit(scores, labels, np.ones(len(labels)))[1]
        # Independent patients are the evidence, and their folds overlap: count half of them.
        belief = np.exp((losses.min() - losses) * len(np.unique(groups)) / 2)
        belief /= belief.sum()
        return belief.sum(axis=1) @ mixes, float(np.exp(belief.sum(axis=0) @ np.log(PENALTIES)))


def _standardise(design: NDArray[np.float32]) -> tuple[Matrix, Matrix]:
    """In place, with gaps at the mean. Gives each column's mean and standard deviation."""
    missing = np.isnan(design)
    design[missing] = 0
    known = np.maximum(len(design) - missing.sum(axis=0), 1)
    centre = (design.sum(axis=0, dtype=float) / known).astype(np.float32)
    design -= centre
    design[missing] = 0
    spread = np.sqrt(np.einsum("rf,rf->f", design, design) / known, dtype=np.float32)
    spread[spread <= 1e-6 * abs(centre)] = 0  # Rounding, in a constant column.
    design /= np.where(spread > 0, spread, np.inf).astype(np.float32)
    design.clip(-REACH, REACH, out=design)
    return centre, spread


def _sources(names: Sequence[str], varying: NDArray[np.bool_]) -> tuple[list[str], Codes, Matrix]:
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


def _fit(scores: Matrix, labels: Codes, shares: Matrix) -> tuple[float, float]:
    """The factor that makes the scores the best logits, and their class-balanced loss then."""
    logs = log_softmax(SHARPNESSES[:, None, None] * scores, axis=2)
    weights = balanced(labels, shares, scores.shape[1])[1]
    losses = np.average(-logs[:, np.arange(len(labels)), labels], axis=1, weights=weights)
    return float(SHARPNESSES[losses.argmin()]), float(losses.min())
