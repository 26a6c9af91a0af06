"""Figures with 95% intervals, for one level: frames, scans or patients."""

from dataclasses import dataclass, field

import numpy as np

from pleura.evaluation.protocol import MIN_PATIENTS_A_CLASS
from pleura.evaluation.resampling import Draws, resample
from pleura.evaluation.scores import Scores
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes

METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1", "auc")
HEADLINE_METRICS = ("accuracy", "balanced_accuracy", "auc")
_TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Metrics:
    scores: Scores
    confusion: Codes
    """True class by predicted class."""
    overall: dict[str, Estimate] = field(default_factory=dict)
    """Empty if fewer than two classes have enough patients."""
    by_class: dict[int, dict[str, Estimate]] = field(default_factory=dict)
    """Only the classes that have enough patients."""
    draws: dict[str, Draws] = field(default_factory=dict)


def measure(scores: Scores, seed: int) -> Metrics:
    """Overall figures are the positive class's, or else the mean over classes."""
    classes, positive = scores.probabilities.shape[1], scores.decision.positive
    cells = np.bincount(scores.labels * classes + scores.predicted, minlength=classes**2)
    confusion = cells.reshape(classes, classes)
    patients = count_by_class(scores.labels, scores.units, classes)
    enough = np.flatnonzero(patients >= MIN_PATIENTS_A_CLASS)
    if len(enough) < 2:
        return Metrics(scores, confusion)

    accuracy, per_class = resample(scores, seed)
    summarised = enough if positive is None else [positive]
    draws = {
        "accuracy": accuracy,
        "balanced_accuracy": per_class["sensitivity"][enough].mean(axis=0),
    }
    draws |= {name: values[summarised].mean(axis=0) for name, values in per_class.items()}
    everyone = len(np.unique(scores.units))

    def evidence(name: str, code: int | None) -> int:
        """The patients that a figure rests on."""
        if code is None or name in ("accuracy", "balanced_accuracy"):
            return everyone
        others = len(np.unique(scores.units[scores.labels != code]))
        return others if name == "specificity" else int(patients[code])

    overall = {name: _share(values, evidence(name, positive)) for name, values in draws.items()}
    by_class = {
        code: {
            name: _share(values[code], evidence(name, code)) for name, values in per_class.items()
        }
        for code in enough.tolist()
    }
    return Metrics(scores, confusion, overall, by_class, draws)


def paired_differences(first: Metrics, second: Metrics) -> dict[str, Estimate]:
    """`first` minus `second`, each resample of patients scoring both."""
    return {name: _percentiles(values - second.draws[name]) for name, values in first.draws.items()}


def _percentiles(draws: Draws) -> Estimate:
    value = float(draws[0])
    low, high = np.nanquantile(draws[1:], [_TAIL, 1 - _TAIL]).tolist()
    return Estimate(value, min(low, value), max(high, value))


def _share(draws: Draws, patients: int) -> Estimate:
    """With no mistake to resample, the interval would be a point. Use the exact binomial bound."""
    estimate, bound = _percentiles(draws), _TAIL ** (1 / patients)
    if estimate.low == 1:
        return Estimate(1.0, bound, 1.0)
    if estimate.high == 0:
        return Estimate(0.0, 0.0, 1 - bound)
    return estimate
