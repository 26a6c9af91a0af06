"""Moving a saved model's last layer toward a clinic's patients, as far as that is seen to help."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from pleura.learning.classifier import Classifier
from pleura.learning.design import CLIP
from pleura.learning.folds import inner_splits
from pleura.learning.predictors import LinearPredictor, Predictor, QuadraticPredictor
from pleura.learning.ridge import Matrix, Ridge
from pleura.learning.samples import Codes, Floats, Samples

LEAST_PATIENTS = 30
PENALTIES = (0.25, 1.0, 4.0)
# The mean gain over the patients must be this many standard errors.
LEAST_GAIN = 1.0


class LastLayer(Classifier):
    """Ridge regression on what `original` gets wrong, so that the change is shrunk toward none.

    `widths` has the outputs of each question. A question's weights move only if inner
    cross-validation by patient shows a gain. A tree or a network is left as it is.
    """

    def __init__(self, original: Predictor, widths: Sequence[int], random_state: int = 0) -> None:
        self.original = original
        self.widths = widths
        self.random_state = random_state

    def fit(self, samples: Samples, truth: Floats, groups: Codes) -> Self:
        """`truth` has a column a question: a class, or a score from 0 to 1. NaN is unknown."""
        self.classes_, self.predictor_ = np.arange(sum(self.widths)), self.original
        self.moved_ = np.zeros(len(self.widths), bool)
        if not isinstance(original := self.original, LinearPredictor):
            return self
        inputs, scores = original.centred(samples), original.scores(samples)
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
        scale = 1 / np.where(spread > 1e-9, spread * np.sqrt(len(spread)), np.inf)
        limit = CLIP / np.sqrt(len(spread))
        design = ((inputs - centre) * scale).clip(-limit, limit).astype(np.float32)
        weights, bias = original.weights.astype(float), original.bias.astype(float)
        factors = np.ones(len(bias))
        columns = np.split(self.classes_, np.cumsum(self.widths)[:-1])
        for question, (own, labels) in enumerate(zip(columns, truth.T, strict=True)):
            rows = ~np.isnan(labels)
            if len(np.unique(groups[rows])) < LEAST_PATIENTS:
                continue
            fit = _Residuals(design[rows], scores[rows][:, own], labels[rows], groups[rows])
            if (penalty := fit.best_penalty(self.random_state)) is not None:
                change, factors[own] = fit.change(penalty)
                weights[:, own] += scale[:, None] * change
                bias[own] -= (centre * scale) @ change
                # The scores keep their mean and their spread, so that no probability saturates.
                bias[own] += scores[rows][:, own].mean(axis=0) * (1 / factors[own] - 1)
                self.moved_[question] = True
        if self.moved_.any():
            update = {"weights": (weights * factors).astype(np.float32), "bias": bias * factors}
            if isinstance(original, QuadraticPredictor):
                update["curvature"] = original.curvature * factors[:, None, None]
                update["noisy_or"] = original.noisy_or * factors[1]
            self.predictor_ = original.model_copy(update=update)
        return self


class _Residuals:
    """One question's targets, less what a multiple of the original scores explains."""

    def __init__(self, design: Matrix, scores: Matrix, labels: Floats, groups: Codes) -> None:
        self._ridge, self._design, self._groups = Ridge.of(design), design, groups
        self._scores = scores - scores.mean(axis=1, keepdims=True)
        self._strata = labels.round().astype(np.intp)
        two = scores.shape[1] == 2
        targets = (
            np.column_stack([1 - labels, labels]) if two else np.eye(scores.shape[1])[self._strata]
        )
        self._targets = targets - targets.mean(axis=1, keepdims=True)
        self._shares = 1 / np.bincount(groups)[groups]

    def best_penalty(self, seed: int) -> float | None:
        """The one with the least held-out error, if that is clearly less than the original's."""
        errors = np.zeros((1 + len(PENALTIES), len(self._groups)))
        for train, held in inner_splits(self._strata, self._groups, seed):
            for own, penalty in zip(errors, (None, *PENALTIES), strict=True):
                slope, weights, bias = self._solve(train, penalty)
                said = slope * self._scores[held] + self._design[held] @ weights + bias
                own[held] = ((said - self._targets[held]) ** 2).sum(axis=1)
        patients = np.unique(self._groups, return_inverse=True)[1]
        gains = np.array(
            [np.bincount(patients, (errors[0] - one) * self._shares) for one in errors[1:]]
        )
        best = int(gains.mean(axis=1).argmax())
        noise = gains[best].std() / np.sqrt(gains.shape[1])
        return PENALTIES[best] if gains[best].mean() > LEAST_GAIN * noise else None

    def change(self, penalty: float) -> tuple[Matrix, float]:
        """What to add to the weights, and the factor that then restores the scores' spread."""
        slope, weights, _ = self._solve(np.arange(len(self._groups)), penalty)
        moved = self._scores + self._design @ weights / slope
        spreads = [max(one.var(axis=0).sum(), 1e-6) for one in (self._scores, moved)]
        return weights / slope, float(np.sqrt(spreads[0] / spreads[1]))

    def _solve(self, rows: Codes, penalty: float | None) -> tuple[float, Matrix, Matrix]:
        shares, scores, targets = self._shares[rows], self._scores[rows], self._targets[rows]
        x, y = (one - np.average(one, axis=0, weights=shares) for one in (scores, targets))
        xx, xy, yy = (shares @ (a * b).sum(axis=1) for a, b in ((x, x), (x, y), (y, y)))
        # The original scores always keep some weight, even if they do not help for these patients.
        slope = max(xy, 0.05 * np.sqrt(xx * yy), 1e-9) / max(xx, 1e-9)
        mean = np.average(targets - slope * scores, axis=0, weights=shares)
        if penalty is None:
            return slope, np.zeros((self._design.shape[1], len(mean))), mean
        weights, bias = self._ridge.solve(rows, (y - slope * x).astype(np.float32), shares, penalty)
        return slope, weights, bias + mean
