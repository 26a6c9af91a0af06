"""Cross-validated shortcut probes, and their permutation test.

A probe gives the weight of each training scan's label in each held-out scan's score. It never
sees a label, so refitting it on hundreds of permutations is one matrix product.
"""

from collections.abc import Callable

import numpy as np

from pleura.evaluation.bootstrap import weighted_auc
from pleura.learning.samples import Codes, Floats

Probe = Callable[[Floats, Floats], Floats]

FOLDS, PERMUTATIONS = 5, 499
_BATCH, _STOP_AFTER = 25, 10  # Permuting stops once so many score as high as the true labels.
_BANDWIDTH, _RIDGE = 0.08, 0.3


def category_probe(held: Floats, training: Floats) -> Floats:
    """Scans of the same category vote."""
    return (held == training.T).astype(float)


def neighbour_probe(held: Floats, training: Floats) -> Floats:
    """Scans vote by how near they are in rank, so neither units nor outliers matter."""
    squares = np.zeros((len(held), len(training)))
    for asked, column in zip(held.T, training.T, strict=True):
        order = np.sort(column)
        first, second = (
            (order.searchsorted(values) + order.searchsorted(values, "right")) / (2 * len(order))
            for values in (asked, column)
        )
        squares += (first[:, None] - second) ** 2
    return np.exp(-squares / (2 * _BANDWIDTH**2))


def ridge_probe(held: Floats, training: Floats) -> Floats:
    """A ridge discriminant on the columns that most scans have. NaN counts as the mean."""
    usual = np.isnan(training).mean(axis=0) < 0.5
    held, training = held[:, usual], training[:, usual]
    # The added constant keeps a border that is black in every scan from being scaled into a signal.
    centre, spread = np.nanmean(training, axis=0), np.nanstd(training, axis=0) + 0.01
    held, training = (np.nan_to_num((rows - centre) / spread) for rows in (held, training))
    scatter = training.T @ training / len(training) + _RIDGE * np.eye(len(centre))
    return held @ np.linalg.solve(scatter, training.T)


class PermutationTest:
    """Labels permuted among cases. A case is a unit's scans of one class, and counts once."""

    def __init__(self, labels: Codes, units: Codes, seed: int) -> None:
        self.classes, labels = np.unique(labels, return_inverse=True)
        units = np.unique(units, return_inverse=True)[1]
        keys, self.cases = np.unique(units * len(self.classes) + labels, return_inverse=True)
        case_units, true = np.divmod(keys, len(self.classes))
        self.weights = 1 / np.bincount(self.cases)[self.cases]
        random, count = np.random.default_rng(seed), units.max() + 1
        # By labelling, class and case. The first labelling is the true one.
        labellings = np.vstack([true, random.permuted(np.tile(true, (PERMUTATIONS, 1)), axis=1)])
        self.members = labellings[:, None] == np.arange(len(self.classes))[:, None]
        # Folds ignore the labels, or they would favour the true ones. Few patients give few pairs
        # within a fold, so their split is repeated.
        folds = min(FOLDS, max(count // 2, 2))
        repeats = max(min(1000 // count, 4000 // len(labels), 40), 1)
        splits = [random.permutation(count)[case_units] % folds for _ in range(repeats)]
        self._training = np.array([split != fold for split in splits for fold in range(folds)])

    def run(self, probe: Probe, values: Floats) -> tuple[Floats, float, float]:
        """Each class's AUC (one if there are two), the balanced accuracy, and the p-value.

        Only scans of one fold are compared, as scores from different fits are not on one scale.
        """
        held = ~self._training[:, self.cases]
        folds, rows = np.nonzero(held)
        by_case = np.eye(self.members.shape[-1])[self.cases] * self.weights[:, None]
        votes = np.vstack([probe(values[out], values[~out]) @ by_case[~out] for out in held])
        cases, weights = self.cases[rows], self.weights[:, None]
        distinct = len(self.classes) if len(self.classes) > 2 else 1  # Two classes share an AUC.

        def score(members: Floats) -> Floats:
            # A class's mean vote, so that a common class has no head start.
            means = members @ votes.T / (members @ self._training.T).clip(1)[..., folds]
            if votes.min() >= 0:
                means /= means.sum(axis=-2, keepdims=True).clip(1e-9)
            return (means - means.mean(axis=-2, keepdims=True)).round(9)

        def aucs(scores: Floats, members: Floats) -> Floats:
            sides = zip(scores[:distinct], members[:distinct, cases] > 0, strict=True)
            return np.concatenate([weighted_auc(*side, rows, weights, folds) for side in sides])

        true = self.members[0].astype(float)
        scores, truth = score(true), true[:, cases] * self.weights[rows]
        best, by_class = scores == scores.max(axis=0), aucs(scores, true)
        recalls = (best / best.sum(axis=0) * truth).sum(axis=1) / truth.sum(axis=1)
        as_high: list[bool] = []
        while len(as_high) < PERMUTATIONS and sum(as_high) < _STOP_AFTER:
            batch = self.members[1 + len(as_high) :][:_BATCH].astype(float)
            found = map(aucs, score(batch), batch)
            as_high += [bool(one.mean() >= by_class.mean() - 1e-9) for one in found]
        return by_class, float(recalls.mean()), (1 + sum(as_high)) / (1 + len(as_high))
