"""One method's results: its out-of-fold predictions, metrics and final fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.cohorts.targets import Question
from pleura.evaluation.biomarkers import Biomarker, biomarkers
from pleura.evaluation.comparison import Difference, Run, Significance, paired_differences
from pleura.evaluation.cross_validation import CrossValidation
from pleura.evaluation.diagnostic import Diagnostic
from pleura.evaluation.metrics import Metrics, Reliability, measure
from pleura.evaluation.splits import stratified_sample
from pleura.evaluation.verdict import is_miscalibrated
from pleura.extraction.dataset import Dataset
from pleura.extraction.roster import Roster
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.models.classifier import ScanClassifier, SharedFits
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner

# To bound time and memory, biomarkers are tested on a sample of patients. It
# has about MOST_COMPARED feature values, but no fewer than LEAST_COMPARED patients.
MOST_COMPARED, LEAST_COMPARED = 3_000_000, 500


@dataclass(frozen=True)
class QuestionResult:
    """One method's metrics for one question, which is the class, a finding or the score."""

    question: Question
    levels: dict[str, Metrics]
    """By "frame", "scan" and "subject", in the first run."""
    reliability: Reliability
    thresholds: list[float]
    """The threshold that each fold used."""
    runs: list[Run]
    leaky: Metrics | None = None
    """By frame, with the patient's other frames in training."""

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Diagnostic accuracy by scan, of the positive class or of each. A score has none."""
        return Diagnostic.each(self.levels["scan"])

    @property
    def distinct_levels(self) -> dict[str, Metrics]:
        """The levels, without any that only repeats the scans, as frames do for films."""
        answers = self.levels["scan"].scores.predicted
        return {
            level: metrics
            for level, metrics in self.levels.items()
            if level == "scan" or not np.array_equal(metrics.scores.predicted, answers)
        }


@dataclass(frozen=True)
class RecipeResult:
    """One method's cross-validation."""

    title: str
    classifier: ScanClassifier
    """It is not fitted, unless it is a saved model's."""
    validation: CrossValidation
    questions: list[QuestionResult]
    roster: Roster
    runner: Runner
    shared: SharedFits = field(default_factory=SharedFits)

    @property
    def recipe(self) -> Recipe:
        """The recipe, settled on the study's modality."""
        return self.classifier.recipe

    @property
    def is_saved(self) -> bool:
        """Whether it began from a saved model, whose features were not chosen here."""
        return self.classifier.predictor is not None

    def by_question(self, record: Callable[[QuestionResult], Mapping[str, Any]]) -> dict[str, Any]:
        """A record for each question, laid out as in metrics.json."""
        return self.classifier.target.nest(
            {one.question.name: record(one) for one in self.questions}
        )

    def is_miscalibrated(self, one: QuestionResult) -> bool:
        """Whether a question's probabilities or conformal sets were not as good as promised."""
        patients = len(np.unique(one.levels["scan"].scores.units))
        missed = is_miscalibrated(one.reliability, self.recipe.error_rate, patients)
        return self.recipe.calibrate and missed

    @property
    def histories(self) -> list[History]:
        """A network's losses, fold by fold."""
        return [fold.history for fold in self.validation.folds if fold.history]

    @cached_property
    def training(self) -> Dataset:
        """The dataset without any external test set."""
        return self.validation.data[np.flatnonzero(~self.roster.external)]

    @cached_property
    def final(self) -> ScanClassifier:
        """The classifier fitted to every training patient. It is saved, but never scored."""
        with threadpool_limits(1), self.runner.as_current():
            return self.classifier.fit(self.training, shared=self.shared)

    @cached_property
    def evidence(self) -> dict[str, float]:
        """How much each source counted, as a mean over the folds, the most first."""
        shares = [fold.shares for fold in self.validation.folds]
        sources = {source for fold in shares for source in fold}
        means = {one: float(np.mean([fold.get(one, 0) for fold in shares])) for one in sources}
        ranked = sorted(means, key=lambda source: (-means[source], source))
        return {self.recipe.feature_family(source): means[source] for source in ranked}

    @cached_property
    def chosen(self) -> dict[str, int]:
        """In how many folds each image feature was kept, the most first."""
        names = self.recipe.feature_names()
        return {names[feature]: count for feature, count in self.validation.chosen.most_common()}

    @cached_property
    def count_curve(self) -> dict[str, list[float]]:
        """Accuracy by frame with 1, 2, ... image features, for an estimator that ranks them."""
        folds, data = self.validation.folds, self.validation.data
        if not (curves := [fold.by_count for fold in folds if fold.by_count is not None]):
            return {}
        of_frame = self.validation.fold_of_scan[data.owners]
        scans = np.concatenate([data.owners[of_frame == place] for place in range(len(folds))])
        labels = self.roster.labels[scans]
        right, counted = np.hstack(curves) == labels, self.questions[0].levels["frame"].by_class
        by_class = [right[:, labels == code].mean(axis=1) for code in counted]
        balanced = np.mean(by_class, axis=0)
        return {"accuracy": right.mean(axis=1).tolist(), "balanced_accuracy": balanced.tolist()}

    @cached_property
    def biomarker_scans(self) -> Codes:
        """The training scans that biomarkers are tested on: all, or those of a sample."""
        rows, patients = np.flatnonzero(~self.roster.external), self.training.labels.patients
        distinct, first, sizes = np.unique(patients, return_index=True, return_counts=True)
        most = MOST_COMPARED / max(len(self.recipe.feature_names()), 1) / sizes.mean()
        kept = stratified_sample(self.roster, rows[first], max(round(most), LEAST_COMPARED))
        return rows[np.isin(patients, distinct[kept])]

    @cached_property
    def biomarkers(self) -> list[Biomarker]:
        """How each feature differs between the classes."""
        if self.is_saved:
            return []
        scans, names = self.biomarker_scans, self.recipe.feature_names()
        data, labels = self.validation.data[scans], self.roster.labels[scans]
        return biomarkers(data, labels, self.roster.classes, names)


def question_results(
    classifier: ScanClassifier, runs: Sequence[tuple[CrossValidation, int]]
) -> list[QuestionResult]:
    """A result for each question that has labels. Each run comes with its seed."""
    measured = [measure(validation, classifier.target, seed) for validation, seed in runs]
    results = []
    for place, question in enumerate(classifier.target.questions()):
        if levels := measured[0].get(question.name):
            decisions = [fold.decisions[place] for fold in runs[0][0].folds]
            equal_priors = classifier.recipe.equal_priors and not decisions[0].at_prevalence
            repeats = [
                Run.of(metrics[question.name]["scan"], validation.fold_of_scan)
                for metrics, (validation, _) in zip(measured, runs, strict=True)
                if question.name in metrics  # A hold-out split may test no scan with its label.
            ]
            reliability = levels["scan"].reliability(equal_priors=equal_priors)
            thresholds = [decision.threshold for decision in decisions]
            results.append(QuestionResult(question, levels, reliability, thresholds, repeats))
    return results


def differences_between(first: RecipeResult, second: RecipeResult) -> list[Difference]:
    """For each question, `first` minus `second` on the same scans."""
    return [
        Difference(
            first.title,
            second.title,
            ours.question.name,
            ours.question.headline,
            paired_differences(ours.levels, theirs.levels),
            Significance.of(ours.runs, theirs.runs) if len(ours.runs) > 1 else None,
        )
        for ours, theirs in zip(first.questions, second.questions, strict=True)
    ]
