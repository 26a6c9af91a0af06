"""Multiple-kernel ridge regression: each source of evidence is weighted by how much it helps."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import randomized_svd

from pleura.learning.classifier import Classifier
from pleura.learning.design import VALUES_A_BLOCK, Design, input_blocks, source_scales, standardise
from pleura.learning.folds import INNER_FOLDS, held_out_weights, inner_splits, patient_folds
from pleura.learning.predictors import ColumnCoding, Link, QuadraticPredictor, fit_codings
from pleura.learning.ridge import Matrix, NormalEquations, Ridge, dual_coefficients
from pleura.learning.samples import Codes, Samples

# The heaviest leave little but the gap between the class means, which is all that a few patients
# can show of a weak signal.
PENALTIES = (0.06, 0.25, 1.0, 4.0, 16.0, 64.0)
# Of the logits, from next to no signal to next to no mistakes.
SPREADS = np.geomspace(1 / 32, 8, 17)
# The weights are chosen by fitting to this many scans at most, which takes time with its cube,
# and testing on about as many.
MOST_SCANS = 800
# The settings are chosen on a sample of about this many values, and the regression takes its rows
# in batches of this many, so memory does not grow with the cohort.
MOST_VALUES = 20_000_000
# A sample has this many of each class before it follows their proportions.
LEAST_OF_A_CLASS = 20
# Stratifying is slow, so more patients than this are dealt to the inner folds in bundles.
MOST_BUNDLES = 400
MOST_COMPONENTS = 32
# So that no component is one patient's own.
PATIENTS_A_COMPONENT = 10
# Scores that differ by less are rounding.
LEAST_SPREAD = 1e-3


Splits = list[tuple[Codes, Codes]]


class _Rows(NamedTuple):
    """What is known of each row."""

    truth: NDArray[Any]
    strata: Codes
    groups: Codes
    shares: Matrix
    """Of its scan, which all its frames and their augmented copies share."""

    def at(self, rows: Codes) -> "_Rows":
        return _Rows._make(column[rows] for column in self)


class MultipleKernelRidge(Classifier):
    """Ridge regression on features named `source.family.anything`, and on their augmented copies.

    Every set of sources is tried with every penalty in inner folds of patients. The fit uses their
    mean by held-out likelihood, since among a few patients the single best is mostly luck.
    In a large cohort those choices are made on a sample, and the weights are fitted to every scan.
    """

    predictor_: QuadraticPredictor
    _link: ClassVar[Link] = "softmax"

    def __init__(self, names: Sequence[str], *, random_state: int = 0) -> None:
        self.names = names
        self.random_state = random_state

    def fit(self, samples: Samples, labels: NDArray[Any], groups: Codes) -> Self:
        """`labels` and `groups` have a row for each row of `samples`."""
        _, first, scans = np.unique(samples.scans, return_index=True, return_inverse=True)
        shares = (1 / np.bincount(scans[samples.originals])[scans]).astype(np.float32)
        known, codings = _Rows(*self._encode(labels), groups, shares), fit_codings(samples, groups)
        names = ["clinical.values"] * sum(len(one.fill) for one in codings) + list(self.names)
        count = min(MOST_COMPONENTS, len(np.unique(groups)) // PATIENTS_A_COMPONENT, len(names))
        rows, width = len(samples.originals), len(names) + count * (count + 1) // 2
        ranks = _sampling_ranks(known.strata[first], self.random_state)
        chosen = ranks < len(first) * (MOST_VALUES // width) / rows

        by_scan, centre, spread = _scan_means(samples[np.flatnonzero(chosen[scans])], codings)
        titles, sources, scales = source_scales(names, spread > 0)
        by_scan *= scales
        sample = known.at(first[chosen])
        splits = self._splits(sample)
        mix, penalty = self._choose(by_scan, sources, sample, splits, ranks[chosen])
        self.shares_ = dict(zip(titles, mix.tolist(), strict=True))
        emphasis = np.sqrt(mix, dtype=np.float32)[sources]
        by_scan *= emphasis
        loadings = _principal_axes(by_scan, count, self.random_state)
        del by_scan

        design = Design(codings, centre, spread, scales * emphasis, loadings)
        if chosen.all() or rows <= width:
            splits = splits if chosen.all() else self._splits(known.at(first))
            solved = self._solve_at_once(design, samples, known, splits, penalty)
        else:
            solved = self._solve_in_batches(design, samples, known, penalty)
        weights, bias, tested, scores = solved
        truth, _, groups, shares = known.at(tested)
        scaling, shift = self._scaling(scores, truth, shares, groups)
        self.predictor_ = design.predictor(weights @ scaling, bias @ scaling + shift, self._link)
        return self

    def _solve_at_once(
        self, design: Design, samples: Samples, known: _Rows, splits: Splits, penalty: float
    ) -> tuple[Matrix, Matrix, Codes, Matrix]:
        """The weights and the bias, then some rows and their out-of-fold scores: here, all."""
        originals = samples.originals
        ridge = Ridge(partial(design.blocks, samples), (len(originals), design.width))
        every = self._targets(known.truth[originals], known.shares[originals])
        scans = np.unique(samples.scans, return_inverse=True)[1]
        scores = np.zeros((len(samples), every[0].shape[1]))
        for train, _ in splits:
            learnt = np.isin(scans[originals], train)
            rows, held = np.flatnonzero(learnt), np.flatnonzero(~learnt[: len(samples)])
            targets = self._targets(known.truth[originals[rows]], known.shares[originals[rows]])
            scores[held] = ridge.predict(held, rows, *targets, penalty)
        weights, bias = ridge.solve(np.arange(len(originals)), *every, penalty)
        return weights, bias, np.arange(len(samples)), scores

    def _solve_in_batches(
        self, design: Design, samples: Samples, known: _Rows, penalty: float
    ) -> tuple[Matrix, Matrix, Codes, Matrix]:
        """The same for a large cohort, in which one inner fold has enough scores."""
        originals, equations = samples.originals, NormalEquations(design.width)
        targets, weights = self._targets(known.truth[originals], known.shares[originals])
        folds = patient_folds(known.strata, _bundles(known.groups), INNER_FOLDS, self.random_state)
        size = max(MOST_VALUES // design.width * len(samples) // len(originals), 1)

        def batches(rows: Codes) -> Iterator[tuple[Codes, Matrix]]:
            for batch in np.array_split(rows, len(rows) // size + 1):
                yield batch, np.hstack([*design.blocks(samples[batch])])

        def learn(rows: Codes) -> tuple[Matrix, Matrix]:
            for batch, columns in batches(rows):
                own = batch[samples[batch].originals]
                equations.add(columns, targets[own], weights[own])
            return equations.solve(penalty)

        tested, (inner, offset) = np.flatnonzero(folds == 0), learn(np.flatnonzero(folds))
        scores = [columns[: len(held)] @ inner + offset for held, columns in batches(tested)]
        return *learn(tested), tested, np.concatenate(scores, dtype=float)

    def _splits(self, scans: _Rows) -> Splits:
        return list(inner_splits(scans.strata, _bundles(scans.groups), self.random_state))

    def _choose(
        self, design: Matrix, sources: Codes, scans: _Rows, splits: Splits, ranks: Codes
    ) -> tuple[Matrix, float]:
        """Each source's share of the whole, and the penalty. `design` has a row a scan."""
        truth, _, groups, _ = scans
        splits = [
            (_first(train, ranks), _first(held, ranks))
            for train, held in splits[: math.ceil(len(splits) * MOST_SCANS / len(truth))]
        ]
        rows = np.unique(np.concatenate([*chain(*splits)] or [np.arange(len(truth))]))
        splits = [(rows.searchsorted(train), rows.searchsorted(held)) for train, held in splits]
        truth, groups, ones = truth[rows], groups[rows], np.ones(len(rows))
        kernels = np.zeros((sources.max() + 1, len(rows), len(rows)), np.float32)
        for source, kernel in enumerate(kernels):
            columns = np.flatnonzero(sources == source)
            for some in np.array_split(columns, len(columns) * len(rows) // VALUES_A_BLOCK + 1):
                part = design[np.ix_(rows, some)]
                kernel += part @ part.T
        subsets = np.array(list(product((0, 1), repeat=len(kernels)))[1:], np.float32)
        empty = ~kernels.any(axis=(1, 2))
        if not empty.all():  # Such as a clinical column that is the same for everyone.
            subsets = subsets[~subsets[:, empty].any(axis=1)]
        mixes = subsets / subsets.sum(axis=1, keepdims=True)
        width = self._targets(truth, ones)[0].shape[1]
        scores = np.zeros((len(mixes), len(PENALTIES), len(rows), width))
        for train, held in splits:
            known, asked = (kernels[:, side[:, None], train] for side in (train, held))
            targets = self._targets(truth[train], ones[train])
            for mix, found in zip(mixes, scores, strict=True):
                kernel, across = (np.tensordot(mix, block, 1) for block in (known, asked))
                for penalty, place in zip(PENALTIES, found, strict=True):
                    place[held] = (across + 1) @ dual_coefficients(kernel.copy(), *targets, penalty)
        tested = np.sort(np.concatenate([held for _, held in splits] or [np.arange(len(rows))]))
        truth, groups, scores = truth[tested], groups[tested], scores[:, :, tested]
        losses = np.array([[self._loss(one, truth, groups) for one in row] for row in scores])
        posterior = _posterior(losses, groups)
        penalty = np.exp(posterior.sum(axis=0) @ np.log(PENALTIES))
        return posterior.sum(axis=1) @ mixes, float(penalty)

    def _encode(self, labels: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
        """The truth as the other methods take it, and what the inner folds should share out."""
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return codes, codes

    def _targets(self, truth: NDArray[Any], shares: Matrix) -> tuple[Matrix, Matrix]:
        """Centred indicators, and weights that give every class the same total."""
        totals, classes = np.bincount(truth, shares), len(self.classes_)
        weights = shares * shares.sum() / (np.count_nonzero(totals) * totals[truth])
        return (np.eye(classes)[truth] - 1 / classes).astype(np.float32), weights

    def _loss(self, scores: Matrix, truth: NDArray[Any], groups: Codes) -> float:
        """The negative log likelihood of held-out scores, a patient."""
        return _temperatures(scores, truth, held_out_weights(truth, groups))[1].min()

    def _scaling(
        self, scores: Matrix, truth: NDArray[Any], shares: Matrix, groups: Codes
    ) -> tuple[Matrix, Matrix]:
        """The linear map from scores to logits, judging by held-out ones."""
        weights = (held_out_weights(truth, groups) > 0) * self._targets(truth, shares)[1]
        factors, losses = _temperatures(scores, truth, weights)
        factor = _posterior(losses, groups) @ factors if scores.any() else 1
        return factor * np.eye(len(self.classes_)), np.zeros(len(self.classes_))


class FindingsRidge(MultipleKernelRidge):
    """Of several findings, which share one factorisation. An unknown cell counts as average."""

    _link: ClassVar[Link] = "pairs"

    def _encode(self, labels: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
        self.classes_ = np.arange(2 * labels.shape[1])
        return labels, (_centred(labels).sum(axis=1) > 0).astype(np.intp)

    def _targets(self, truth: NDArray[Any], shares: Matrix) -> tuple[Matrix, Matrix]:
        return _centred(truth).astype(np.float32), shares

    def _loss(self, scores: Matrix, truth: NDArray[Any], groups: Codes) -> float:
        _, _, variance, covariance, truth_variance = _moments(scores, truth)
        explained = covariance.clip(0) ** 2 / (variance * truth_variance)
        return float(np.log1p(-explained.clip(max=0.999)) @ (~np.isnan(truth)).mean(axis=0) / 2)

    def _scaling(
        self, scores: Matrix, truth: NDArray[Any], shares: Matrix, groups: Codes
    ) -> tuple[Matrix, Matrix]:
        """A linear discriminant on each finding's held-out score, with equal priors."""
        mean, prevalence, variance, covariance, truth_variance = _moments(scores, truth)
        gap = np.maximum(covariance / truth_variance, 0.1 * np.sqrt(variance))
        slope = gap / np.maximum(variance - gap**2 * truth_variance, 0.05 * variance)
        middle = mean + gap * (0.5 - prevalence)
        return np.kron(np.diag(slope), [[0, 1]]), np.kron(-slope * middle, [0, 1])


class ScoreRidge(FindingsRidge):
    """Of one score, from 0 to 1."""

    _link = "identity"

    def _scaling(
        self, scores: Matrix, truth: NDArray[Any], shares: Matrix, groups: Codes
    ) -> tuple[Matrix, Matrix]:
        """Least squares on the held-out scores, with a slope that stays above 0."""
        _, mean, variance, covariance, truth_variance = _moments(scores, truth)
        slope = np.maximum(covariance, 0.1 * np.sqrt(variance * truth_variance)) / variance
        return np.kron(slope[None], [[-1, 1]]), np.array([1 - mean[0], mean[0]])


def _centred(values: Matrix) -> Matrix:
    """Less each column's mean, with 0 for NaN."""
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.nan_to_num(values - np.nansum(values, axis=0) / known)


def _moments(scores: Matrix, truth: Matrix) -> list[Matrix]:
    """By column, where truth is known: both means, then a variance, covariance and variance."""
    scores, known = np.where(np.isnan(truth), np.nan, scores), (~np.isnan(truth)).sum(axis=0)
    x, y = _centred(scores), _centred(truth)
    means = [np.nansum(one, axis=0) / known.clip(1) for one in (scores, truth, x * x, x * y, y * y)]
    return [one + floor for one, floor in zip(means, (0, 0, 1e-12, 0, 1e-12), strict=True)]


def _sampling_ranks(strata: Codes, seed: int) -> Codes:
    """A random order of the scans, whose every beginning is a stratified sample."""
    shuffled, turns = np.random.default_rng(seed).permutation(len(strata)), np.zeros(len(strata))
    for stratum in np.unique(strata):
        own = shuffled[strata[shuffled] == stratum]
        later = np.arange(len(own)) - LEAST_OF_A_CLASS
        turns[own] = np.where(later < 0, later, later / len(own))
    return turns.argsort(kind="stable").argsort()


def _bundles(groups: Codes) -> Codes:
    return np.unique(groups, return_inverse=True)[1] % MOST_BUNDLES


def _first(rows: Codes, ranks: Codes) -> Codes:
    return np.sort(rows[ranks[rows].argsort()[:MOST_SCANS]])


def _scan_means(samples: Samples, codings: Sequence[ColumnCoding]) -> tuple[Matrix, Matrix, Matrix]:
    """Each scan's mean of the standardised inputs, then each input's mean and deviation."""
    owners = np.unique(samples.scans[samples.originals], return_inverse=True)[1]
    shares = (1 / np.bincount(owners)[owners]).astype(np.float32)
    averaging = csr_array((shares, (owners, np.arange(len(owners)))))
    inputs = sum(len(one.fill) for one in codings) + samples.table.shape[1]
    means = np.empty((owners.max() + 1, inputs), np.float32)
    centre, spread = np.empty((2, inputs), np.float32)
    for columns, block in input_blocks(samples, codings):
        centre[columns], spread[columns] = standardise(block)
        means[:, columns] = averaging @ block
    return means, centre, spread


def _temperatures(scores: Matrix, labels: Codes, weights: Matrix) -> tuple[Matrix, Matrix]:
    """Factors to try on the scores, and the loss with each."""
    factors = SPREADS / max(float(scores.std()), LEAST_SPREAD)
    logs = log_softmax(factors[:, None, None] * scores, axis=2)
    return factors, np.average(-logs[:, np.arange(len(labels)), labels], axis=1, weights=weights)


def _posterior(losses: Matrix, groups: Codes) -> Matrix:
    """How likely each choice is, with each patient as one piece of evidence."""
    return softmax(-losses * len(np.unique(groups)))


def _principal_axes(design: Matrix, count: int, seed: int) -> Matrix:
    if not count:
        return np.empty((design.shape[1], 0), np.float32)
    return randomized_svd(design, count, n_iter=3, random_state=seed)[2].T
