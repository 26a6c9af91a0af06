"""Making probabilities mean what they say, and telling when one class cannot be singled out."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat

from pleura.learning.predictors import Fitted, softmax
from pleura.learning.samples import Codes, Floats, Probabilities

POWERS = np.geomspace(1 / 64, 4, 49)
SMOOTHINGS = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7)
# In log likelihood, beside 1 for changing the power by a factor of e.
SMOOTHING_COST = 3
# A good model would else rule out a class at 49%. A lower threshold only adds to the coverage.
HIGHEST_CONFORMAL_THRESHOLD = 0.2
_TINY = 1e-300

Share = Annotated[float, Field(ge=0, le=1)]


class Calibration(Fitted):
    """Temperature scaling, then a mix with even odds, which keep the likeliest class."""

    power: float = Field(gt=0, le=100)
    smoothing: float = Field(ge=0, lt=1)
    shifts: tuple[FiniteFloat, ...] = Field((), exclude_if=lambda shifts: not shifts)
    """Added to each class's logit, as in Platt scaling. These can change the likeliest class."""

    def apply(self, probabilities: Probabilities) -> Probabilities:
        """The calibrated probabilities."""
        tempered = softmax(self.power * np.log(probabilities + _TINY) + (self.shifts or 0))
        return (1 - self.smoothing) * tempered + self.smoothing / probabilities.shape[1]

    @classmethod
    def fit(
        cls, probabilities: Probabilities, labels: Codes, weights: Floats, patients: int
    ) -> Self:
        """By likelihood. However few the mistakes, it is no surer than Laplace's rule allows."""
        classes = probabilities.shape[1]
        smoothings = np.maximum(SMOOTHINGS, classes / (patients + classes))[:, None]
        logs, losses = np.log(probabilities + _TINY), []
        for power in POWERS:
            true = softmax(power * logs)[np.arange(len(labels)), labels]
            losses.append(-np.log((1 - smoothings) * true + smoothings / classes) @ weights)
        # A change is penalised, since otherwise the luck of a few patients would set it.
        change = abs(np.log(POWERS))[:, None] + SMOOTHING_COST * smoothings.T
        penalised = np.array(losses) / weights.sum() + change / patients
        row, column = np.unravel_index(penalised.argmin(), penalised.shape)
        return cls(power=POWERS[row], smoothing=smoothings[column, 0])

    @classmethod
    def fit_with_shifts(
        cls, probabilities: Probabilities, labels: Codes, weights: Floats, patients: int
    ) -> Self:
        """Bias-corrected temperature scaling. A class that no scan has is not shifted."""
        from scipy.optimize import minimize

        logs, classes = np.log(probabilities + _TINY), probabilities.shape[1]
        seen = np.bincount(labels, weights, classes) > 0

        def shifts(found: Floats) -> Floats:
            return seen * (found[1:] - found[1:][seen].mean())

        def loss(found: Floats) -> float:
            scores = np.exp(found[0]) * logs + shifts(found)
            errors = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(labels)), labels]
            return (
                patients * np.average(errors, weights=weights)
                + found[0] ** 2
                + found[1:] @ found[1:] / 8
            )

        bounds = [np.log(POWERS[[0, -1]]), *[(-20, 20)] * classes]
        best = minimize(loss, np.zeros(1 + classes), bounds=bounds).x
        smoothing = classes / (patients + classes)
        return cls(power=np.exp(best[0]), smoothing=smoothing, shifts=tuple(shifts(best)))

    @classmethod
    def fit_platt(cls, probabilities: Probabilities, labels: Codes, units: Codes) -> Self:
        """Of two classes, at their prevalence in `labels`. Few cases change the slope little."""
        from scipy.optimize import minimize

        logits = np.diff(np.log(probabilities.clip(1e-9)), axis=1)[:, 0]
        signs, weight = 2 * labels - 1, len(np.unique(units)) / len(units)
        prior = np.log((labels.sum() + 1) / (len(labels) - labels.sum() + 1))

        def loss(found: Floats) -> float:
            errors = np.logaddexp(0, -signs * (np.exp(found[0]) * logits + found[1]))
            return weight * errors.sum() + found[0] ** 2 + (found[1] - prior) ** 2 / 8

        slope, shift = minimize(loss, [0, prior], bounds=[np.log(POWERS[[0, -1]]), (-20, 20)]).x
        return cls(power=np.exp(slope), smoothing=0, shifts=(0, shift))


class ConformalThresholds(Fitted):
    """A class is ruled out when its calibrated probability is under its threshold."""

    error_rate: float = Field(gt=0, lt=1)
    scan: Share | tuple[Share, Share]
    """For all classes, or one for each of two."""
    patient: Share | tuple[Share, Share]


def conformal_threshold(
    probabilities: Probabilities, labels: Codes, units: Codes, error_rate: float
) -> float:
    """A new patient's true class falls under this at no more than `error_rate`."""
    true = probabilities[np.arange(len(labels)), labels]
    return min(lower_bound(true, units, error_rate), HIGHEST_CONFORMAL_THRESHOLD)


def lower_bound(values: NDArray[np.float64], units: Codes, share: float) -> float:
    """What at most `share` of a new unit's values lie under, on average; 0 if units are too few.

    Units count equally, and the new one is taken to be the worst (hierarchical conformal
    prediction; Lee, Barber and Willett, 2023).
    """
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.argsort(values, kind="stable")
    weights = 1 / sizes[unit[order]]
    below = np.cumsum(weights) - weights + 1
    allowed = values[order][below <= share * (len(sizes) + 1) + 1e-9]
    return float(allowed[-1]) if len(allowed) else 0.0
