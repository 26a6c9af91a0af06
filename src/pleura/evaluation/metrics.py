"""Metrics with 95% confidence intervals, for one level: frames, scans or patients."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pleura.cohorts.targets import Question, Target
from pleura.errors import UsageError
from pleura.evaluation.bootstrap import Draws, Estimate, class_draws, mean_draws, score_draws
from pleura.evaluation.cross_validation import CrossValidation, OutOfFold
from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS
from pleura.learning.folds import class_weights, count_by_class, held_out_weights
from pleura.learning.samples import Codes
from pleura.models.prediction import percent
from pleura.uncertainty.decision import Answers

METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1", "auc")
TOO_FEW = f"too few patients: a metric needs {MIN_PATIENTS_A_CLASS} independent ones a class"
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Bin:
    """A point of a reliability diagram."""

    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class Metrics:
    """The metrics of out-of-fold predictions. Of two classes, they are the positive one's."""

    names: ClassVar[tuple[str, ...]] = METRICS
    headlines: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "auc")

    scores: OutOfFold
    question: Question
    seed: int

    @cached_property
    def confusion(self) -> Codes:
        """True class by predicted class."""
        count = len(self.question.classes)
        cells = self.scores.labels * count + self.scores.predicted
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    @property
    def draws(self) -> dict[str, Draws]:
        """Each metric's bootstrap draws. Empty if the patients are too few."""
        return self._draws[0]

    @cached_property
    def overall(self) -> dict[str, Estimate]:
        """Each metric with its confidence interval. Empty if the patients are too few."""
        return {name: draws.estimate for name, draws in self.draws.items()}

    @cached_property
    def by_class(self) -> dict[int, dict[str, Estimate]]:
        """Each class against the rest, for the classes that have enough patients."""
        return {
            code: {name: one.estimate for name, one in draws.items()}
            for code, draws in self._draws[1].items()
        }

    def subset(self, scans: Codes) -> Self:
        """The metrics of only the rows that belong to these scans."""
        kept = np.isin(self.scores.scans, scans)
        return self if kept.all() else replace(self, scores=self.scores[kept])

    def within(self, scans: Codes) -> dict[str, Estimate]:
        """The metrics of a subgroup. If it lacks a class, only those that need no such class."""
        if (subset := self.subset(scans)).overall:
            return subset.overall
        scores = subset.scores
        sides = {"accuracy": scores} if self.question.classes else {}
        if (positive := self.question.positive) is not None:
            cases = scores.labels == positive
            sides |= {"sensitivity": scores[cases], "specificity": scores[~cases]}
        return {
            name: mean_draws(one.predicted == one.labels, one.units, seed=self.seed).estimate
            for name, one in sides.items()
            if len(np.unique(one.units)) >= MIN_PATIENTS_A_CLASS
        }

    def row_scores(self) -> np.ndarray:
        """A number for each row, higher for a better answer, whose mean compares recipes."""
        return (self.scores.predicted == self.scores.labels) * class_weights(self.scores.labels)

    def mistakes(self) -> Iterator[tuple[float, int, str, str]]:
        """For each wrong answer: its error, its scan, and the truth and the answer in words."""
        scores, classes = self.scores, self.question.classes
        for row in np.flatnonzero(scores.predicted != scores.labels):
            codes, given = (scores.labels[row], scores.predicted[row]), scores.probabilities[row]
            truth, answer = (f"{classes[code]} ({percent(given[code])})" for code in codes)
            yield 1 - given[codes[0]], scores.scans[row], truth, answer

    def reliability(self, *, equal_priors: bool) -> "Reliability":
        """Whether the probabilities and the conformal sets were as good as they claimed."""
        scores, bins, error = self.scores, [], 0.0
        weights = held_out_weights(scores.labels, scores.units, equal=equal_priors)
        confidence = scores.probabilities.max(axis=1)
        right = scores.probabilities.argmax(axis=1) == scores.labels
        places = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        for rows in (places == place for place in np.unique(places[weights > 0])):
            said, found = (np.average(x[rows], weights=weights[rows]) for x in (confidence, right))
            bins.append(Bin(float(said), float(found), int(rows.sum())))
            error += abs(said - found) * weights[rows].sum() / weights.sum()
        covered = scores.sets[np.arange(len(right)), scores.labels]
        correct = scores.predicted == scores.labels
        return Reliability.of(scores, covered, correct, float(error), bins, equal_priors)

    def record(self) -> dict[str, Any]:
        """The metrics as they appear in metrics.json."""
        return self._overall_record() | {
            "confusion": self.confusion.tolist(),
            "by_class": {
                name: as_record(self.by_class.get(code, {})) or {"message": TOO_FEW}
                for code, name in enumerate(self.question.classes)
            },
        }

    def _overall_record(self) -> dict[str, Any]:
        unmeasured = {"value": None, "low": None, "high": None, "message": TOO_FEW}
        metrics = as_record(self.overall) or dict.fromkeys(self.names, unmeasured)
        return {**metrics, "count": len(self.scores.labels)}

    @cached_property
    def _draws(self) -> tuple[dict[str, Draws], dict[int, dict[str, Draws]]]:
        scores = self.scores
        patients = count_by_class(scores.labels, scores.units, len(self.question.classes))
        counted = np.flatnonzero(patients >= MIN_PATIENTS_A_CLASS).tolist()
        if len(counted) < 2:
            return {}, {}
        rows = scores.labels, scores.probabilities, scores.predicted, scores.units
        return class_draws(*rows, positive=self.question.positive, counted=counted, seed=self.seed)


class ScoreMetrics(Metrics):
    """Mean absolute error, Spearman's correlation and quadratic weighted kappa of a score."""

    names = headlines = ("mae", "spearman", "weighted_kappa")

    def row_scores(self) -> np.ndarray:
        """The absolute errors, negated."""
        return -abs(self.scores.predicted - self.scores.labels)

    def mistakes(self) -> Iterator[tuple[float, int, str, str]]:
        """The scores that are off by over half a standard deviation."""
        scores = self.scores
        for row in np.flatnonzero(-self.row_scores() > scores.labels.std() / 2):
            truth, answer = scores.labels[row], scores.predicted[row]
            yield abs(truth - answer), scores.scans[row], f"{truth:g}", f"{answer:.3g}"

    def reliability(self, *, equal_priors: bool) -> "Reliability":
        """A sure answer is right if its interval holds the truth."""
        low, high, _ = self.scores.sets.T
        covered = (low <= self.scores.labels) & (self.scores.labels <= high)
        return Reliability.of(self.scores, covered, covered)

    def record(self) -> dict[str, Any]:
        """The metrics as they appear in metrics.json."""
        return self._overall_record()

    @cached_property
    def _draws(self) -> tuple[dict[str, Draws], dict[int, dict[str, Draws]]]:
        truth, predicted, units = self.scores.labels, self.scores.predicted, self.scores.units
        if len(np.unique(units)) < 2 * MIN_PATIENTS_A_CLASS:
            return {}, {}
        ordinal = bool((truth == truth.round()).all())
        return score_draws(truth, predicted, units, ordinal=ordinal, seed=self.seed), {}


@dataclass(frozen=True)
class Reliability:
    """Calibration and conformal coverage. Shares are of all tested scans."""

    coverage: float
    """The share whose truth was not ruled out."""
    uncertain: float
    accuracy_when_sure: float | None
    """Among those that were neither uncertain nor refused."""
    expected_calibration_error: float | None = None
    """The mean gap between the likeliest class's probability and how often it was the truth."""
    bins: list[Bin] = field(default_factory=list)
    classes_weighted_equally: bool = False
    """Whether the calibration error and the bins count each class as equally common."""

    @classmethod
    def of(cls, scores: OutOfFold, covered: Any, right: Any, *calibration: Any) -> "Reliability":
        """From whether each row was `covered` by its set, and whether its answer was `right`."""
        when_sure = float(right[scores.sure].mean()) if scores.sure.any() else None
        uncertain = float((~scores.sure & ~scores.refused).mean())
        return cls(float(covered.mean()), uncertain, when_sure, *calibration)


def measure(
    validation: CrossValidation, target: Target, seed: int
) -> dict[str, dict[str, Metrics]]:
    """By the name of each question that has labels, the metrics by frame, scan and patient."""
    measured, kind = {}, ScoreMetrics if target.kind == "score" else Metrics
    tested = validation.data.labels.truth[validation.tested]
    for place, question in enumerate(target.questions()):
        if np.isnan(tested[:, place]).all():
            continue
        rows = validation.levels(place)
        levels = {name: kind(one, question, seed) for name, one in rows.items()}
        if len(rows["frame"].labels) == len(rows["scan"].labels):
            levels["frame"] = levels["scan"]
        measured[question.name] = levels
    return measured


def as_record(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Each estimate as its value and the ends of its confidence interval. Infinity is null."""
    return {
        name: {end: number if np.isfinite(number) else None for end, number in asdict(one).items()}
        for name, one in estimates.items()
    }


def score_predictions(
    labels: ArrayLike,
    probabilities: ArrayLike,
    subjects: ArrayLike | None = None,
    *,
    threshold: float = 0.5,
    seed: int = 0,
) -> dict[str, Any]:
    """Pleura's metrics for any tool's answers, shaped like `metrics["scan"]`.

    `labels` are 0 or 1, and `probabilities` has one number a scan, higher for 1. The answer is 1
    above `threshold`. With `subjects`, the confidence intervals draw whole patients.
    """
    try:
        truth, said = np.asarray(labels, float), np.asarray(probabilities, float)
    except (TypeError, ValueError) as error:
        raise UsageError("Labels must be 0 or 1, and probabilities numbers.") from error
    owners = np.arange(truth.size) if subjects is None else np.asarray(subjects).astype(str)
    if truth.ndim != 1 or not truth.size or not truth.shape == said.shape == owners.shape:
        raise UsageError("Give one label, one probability and any one subject for each scan.")
    if not (np.isin(truth, (0, 1)).all() and np.isfinite(said).all()):
        raise UsageError("Labels must be 0 or 1, and no probability may be missing.")
    both, units = np.column_stack([-said, said]), np.unique(owners, return_inverse=True)[1]
    predicted, sure = (said > threshold).astype(np.intp), np.ones(len(said), bool)
    answers = Answers(both, predicted, np.eye(2, dtype=bool)[predicted], sure)
    rows = OutOfFold.of(answers, truth.astype(np.intp), units, np.arange(len(said)), ~sure)
    return Metrics(rows, Question("", ("0", "1"), positive=1), seed).record()
