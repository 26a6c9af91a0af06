"""Weighted ridge regression to class indicators, solved again and again on one design."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse import csr_array
from scipy.special import log_softmax
from scipy.special import softmax as _sm
from sklearn.utils.extmath import randomized_svd

from pleura.learning.classifier import Classifier
from pleura.learning.folds import held_out_weights, inner_splits
from pleura.learning.predictors import QuadraticPredictor, design_matrix, fit_codings, softmax
from pleura.learning.samples import Codes, Samples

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


# The heaviest leave little but the gap between the class means, which is all that a few patients
# can show of a weak signal.
PENALTIES = (0.06, 0.25, 1.0, 4.0, 16.0, 64.0)
# Of the logits, from next to no signal to next to no mistakes.
SPREADS = np.geomspace(1 / 32, 8, 17)
# Choosing takes time with the cube of this.
MOST_SCANS = 1_200
# Scores that differ by less are rounding.
_LEAST_SPREAD = 1e-3


def choose_mix(
    design: Matrix, sources: Codes, labels: Codes, groups: Codes, seed: int
) -> tuple[Matrix, float]:
    """Each source's share of the whole, and the penalty. `design` has a row a scan.

    Every set of sources is tried with every penalty. The result is their mean by held-out
    likelihood, since among a few patients the single best is mostly luck.
    """
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(len(labels))[:MOST_SCANS])
    design, labels, groups = design[rows], labels[rows], groups[rows]
    splits = list(inner_splits(labels, groups, seed))
    parts = (design[:, sources == source] for source in range(sources.max() + 1))
    kernels = np.stack([part @ part.T for part in parts])
    subsets = np.array(list(product((0, 1), repeat=len(kernels)))[1:], np.float32)
    empty = ~kernels.any(axis=(1, 2))
    if not empty.all():  # Such as a clinical column that is the same for everyone.
        subsets = subsets[~subsets[:, empty].any(axis=1)]
    mixes = subsets / subsets.sum(axis=1, keepdims=True)
    weights = held_out_weights(labels, groups)
    losses = np.zeros((len(mixes), len(PENALTIES)))
    for row, mix in enumerate(mixes):
        kernel = np.tensordot(mix, kernels, 1)
        for column, penalty in enumerate(PENALTIES):
            scores = held_out_scores(kernel, labels, splits, penalty)
            losses[row, column] = _sharpened(scores, labels, weights)[1].min()
    belief = _belief(losses, groups)
    return belief.sum(axis=1) @ mixes, float(np.exp(belief.sum(axis=0) @ np.log(PENALTIES)))


def choose_sharpness(scores: Matrix, labels: Codes, weights: Matrix, groups: Codes) -> float:
    """The factor that turns held-out scores into logits: likewise a mean by likelihood."""
    factors, losses = _sharpened(scores, labels, weights)
    return float(_belief(losses, groups) @ factors)


def _sharpened(scores: Matrix, labels: Codes, weights: Matrix) -> tuple[Matrix, Matrix]:
    """Factors to try on the scores, and the loss with each."""
    factors = SPREADS / max(float(scores.std()), _LEAST_SPREAD)
    logs = log_softmax(factors[:, None, None] * scores, axis=2)
    return factors, np.average(-logs[:, np.arange(len(labels)), labels], axis=1, weights=weights)


def _belief(losses: Matrix, groups: Codes) -> Matrix:
    """How likely each choice is, with each patient as one piece of evidence."""
    return _sm(-losses * len(np.unique(groups)))


# A value counts as no further than this many standard deviations from the mean.
REACH = 4
MOST_COMPONENTS = 32
# So that no component is one patient's own.
PATIENTS_A_COMPONENT = 10
# The weight of the components' products, beside 1 for the features.
BEND = 0.7


class MultipleKernelRidge(Classifier):
    """Ridge regression on features named `source.family.anything`, and on their altered copies."""

    predictor_: QuadraticPredictor

    def __init__(self, names: Sequence[str], *, random_state: int = 0) -> None:
        self.names = names
        self.random_state = random_state

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        codings, features = fit_codings(samples, groups), np.arange(len(self.names), dtype=np.int32)
        clinical = design_matrix(samples, codings, np.arange(0)).astype(np.float32)
        design = np.block([[clinical, version] for version in (samples.values, *samples.copies)])
        centre, spread = _standardise(design)
        names = ["clinical.values"] * clinical.shape[1] + list(self.names)
        titles, sources, scales = _sources(names, spread > 0)
        design *= scales

        _, first, scans = np.unique(samples.scans, return_index=True, return_inverse=True)
        scans = np.resize(scans, len(design))
        shares = (1 / np.bincount(scans)[scans]).astype(np.float32)
        by_scan = csr_array((shares, (scans, np.arange(len(scans))))) @ design
        mix, penalty = choose_mix(by_scan, sources, codes[first], groups[first], self.random_state)
        self.shares_ = dict(zip(titles, mix.tolist(), strict=True))
        emphasis = np.sqrt(mix, dtype=np.float32)[sources]
        design *= emphasis

        count = min(MOST_COMPONENTS, len(np.unique(groups)) // PATIENTS_A_COMPONENT, len(names))
        loadings = _principal_axes(by_scan * emphasis, count, self.random_state)
        components = design @ loadings
        products = BEND * components[:, :, None] * components[:, None, :]
        design = np.hstack([design, products.reshape(len(design), count**2)])
        ridge = Ridge(design, np.resize(codes, len(design)), shares)

        scores, held_out = np.zeros((len(codes), len(self.classes_))), np.zeros(len(codes), bool)
        for train, held in inner_splits(codes, groups, self.random_state):
            weights, bias = ridge.solve(np.flatnonzero(np.isin(scans, scans[train])), penalty)
            scores[held], held_out[held] = design[held] @ weights + bias, True
        rows = np.flatnonzero(held_out)
        by_row = held_out_weights(codes[first], groups[first])[scans] * shares
        tested = (scores[rows], codes[rows], by_row[rows], groups[rows])
        sharpness = choose_sharpness(*tested) if len(rows) else 1
        self.held_out_ = rows, softmax(sharpness * scores[rows])

        weights, bias = (sharpness * part for part in ridge.solve(np.arange(len(design)), penalty))
        factors = (scales * emphasis / np.where(spread > 0, spread, np.inf))[:, None]
        self.predictor_ = QuadraticPredictor(
            clinical=codings,
            features=features,
            centre=centre,
            reach=REACH * spread,
            weights=(factors * weights[: len(names)]).astype(np.float32),
            bias=bias,
            loadings=(factors * loadings).astype(np.float32),
            curvature=BEND * weights[len(names) :].T.reshape(len(bias), count, count),
        )
        return self


def _principal_axes(design: Matrix, count: int, seed: int) -> Matrix:
    if not count:
        return np.empty((design.shape[1], 0), np.float32)
    return randomized_svd(design, count, n_iter=3, random_state=seed)[2].T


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
