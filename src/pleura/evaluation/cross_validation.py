"""Fitting a classifier in each fold, and gathering its predictions for the patients left out."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pleura.evaluation.splits import NEVER_TESTED, tested_folds, training_rows
from pleura.extraction.dataset import Dataset
from pleura.learning.adapters import OnFeatures
from pleura.learning.folds import INNER_FOLDS
from pleura.learning.predictors import LearnsInEpochs, RanksFeatures, WeighsSources
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.models.classifier import Outcomes, ScanClassifier, SharedFits
from pleura.runner import Runner
from pleura.uncertainty.decision import Answers, Decision, Labelled


@dataclass(frozen=True)
class OutOfFold(Answers):
    """Answers beside the truth, with a row for each tested frame, scan or patient."""

    labels: NDArray[Any]
    units: Codes
    scans: Codes
    """The place of the row's scan in the dataset, or of a patient's first."""
    refused: NDArray[np.bool_]
    """The row would get no answer in use, so it is never among the sure ones."""

    @classmethod
    def of(
        cls, answers: Answers, labels: NDArray[Any], units: Codes, scans: Codes, refused: Any
    ) -> Self:
        """The answers with what is known of their rows."""
        given = answers.probabilities, answers.predicted, answers.sets, answers.sure & ~refused
        return cls(*given, labels, units, scans, refused)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The folds' rows together, in the order of their scans."""
        columns = ([getattr(part, one.name) for part in parts] for one in fields(cls))
        whole = cls(*map(np.concatenate, columns))
        return whole[np.argsort(whole.scans, kind="stable")]


@dataclass(frozen=True)
class Fold:
    """One fold's test. It keeps what a report needs of the classifier, but not its weights."""

    scans: Codes
    outcomes: Outcomes
    decisions: Sequence[Decision]
    chosen: list[int]
    """The features that were kept, by an estimator that selects."""
    by_count: Codes | None
    """Its predicted labels with 1, 2, ... features, shaped (counts, frames)."""
    shares: dict[str, float]
    history: History | None

    @classmethod
    def of(cls, classifier: ScanClassifier, data: Dataset, scans: Codes) -> Self:
        """Test a fitted classifier on these scans."""
        tested, fitted = data[scans], classifier.estimator
        ranking = fitted if isinstance(fitted, RanksFeatures) else None
        return cls(
            scans,
            classifier.predict(tested),
            classifier.decisions,
            ranking.chosen_.tolist() if ranking else [],
            ranking.predict_by_count(tested.samples) if ranking else None,
            fitted.shares_ if isinstance(fitted, WeighsSources) else {},
            fitted.history_ if isinstance(fitted, LearnsInEpochs) else None,
        )


@dataclass(frozen=True)
class CrossValidation:
    """The folds' predictions for one dataset."""

    data: Dataset
    folds: list[Fold]

    def levels(self, question: int) -> dict[str, OutOfFold]:
        """By "frame", "scan" and "subject", the tested rows whose truth is known."""
        truth, patients, units = self.data.labels
        known, frames, scans = ~np.isnan(truth[:, question]), [], []
        unusual = np.zeros(len(known), bool)
        for fold in self.folds:
            decision, outcomes = fold.decisions[question], fold.outcomes
            unusual[fold.scans] = outcomes.unusual
            labels = decision.as_labels(np.nan_to_num(truth[fold.scans, question]))
            about = labels, units[fold.scans], fold.scans, np.array(outcomes.refusals, bool)
            scans.append(OutOfFold.of(outcomes.answers[question], *about)[known[fold.scans]])
            own = np.searchsorted(
                fold.scans, self.data.owners[np.isin(self.data.owners, fold.scans)]
            )
            each = decision.decide(
                decision.calibrated(outcomes.frames[question]), outcomes.unusual[own]
            )
            frames.append(OutOfFold.of(each, *(one[own] for one in about))[known[fold.scans[own]]])
        by_scan = OutOfFold.joined(scans)
        by_patient = self._by_patient(question, by_scan, patients[by_scan.scans], unusual)
        return {"frame": OutOfFold.joined(frames), "scan": by_scan, "subject": by_patient}

    @property
    def fold_of_scan(self) -> Codes:
        """For each scan, its fold's place in `folds`, or `NEVER_TESTED`."""
        numbers = np.full(len(self.data), NEVER_TESTED)
        for number, fold in enumerate(self.folds):
            numbers[fold.scans] = number
        return numbers

    @property
    def tested(self) -> Codes:
        """The scans of all folds, in order."""
        return np.flatnonzero(self.fold_of_scan != NEVER_TESTED)

    @property
    def refusals(self) -> dict[int, str]:
        """The tested scans that their fold would have refused, and why."""
        return {
            scan: refusal
            for fold in self.folds
            for scan, refusal in zip(fold.scans.tolist(), fold.outcomes.refusals, strict=True)
            if refusal
        }

    @property
    def chosen(self) -> Counter[int]:
        """In how many folds each feature was kept."""
        return Counter(sorted(feature for fold in self.folds for feature in fold.chosen))

    def _by_patient(
        self, question: int, scans: OutOfFold, patients: Codes, unusual: NDArray[np.bool_]
    ) -> OutOfFold:
        """Each patient is decided by the fold of their first scan."""
        rows = Labelled(scans.probabilities, scans.labels, scans.units, np.ones_like(patients))
        pooled, first = self.folds[0].decisions[question].of_patients(rows, patients)
        answered = np.bincount(patients, ~scans.refused)[patients[first]]
        usual = np.bincount(patients, ~scans.refused & ~unusual[scans.scans])[patients[first]]
        about, parts = (pooled.labels, pooled.units, scans.scans[first], answered == 0), []
        for fold in self.folds:
            own = np.isin(scans.scans[first], fold.scans)
            answers = fold.decisions[question].decide(
                pooled.probabilities[own], usual[own] == 0, pooled.counts[own]
            )
            parts.append(OutOfFold.of(answers, *(column[own] for column in about)))
        return OutOfFold.joined(parts)


def without_safeguards(classifier: ScanClassifier) -> ScanClassifier:
    """The classifier with no calibration and no out-of-distribution detector, for a quick fit."""
    settings = {"calibrate": False, "refuse_unfamiliar": False}
    return replace(classifier, recipe=classifier.recipe.model_copy(update=settings))


def cross_validate(
    classifier: ScanClassifier,
    data: Dataset,
    folds: Codes,
    runner: Runner,
    *,
    shared: SharedFits | None = None,
    description: str = "Testing folds",
    also: Callable[[ScanClassifier, Codes], None] | None = None,
) -> CrossValidation:
    """Fit a copy of `classifier` without each fold, and test it on that fold.

    `also` is given each fitted copy and its test scans, on this machine. With `shared`, five
    folds that keep patients whole serve as each other's inner folds.
    """
    numbers = tested_folds(folds)
    fitting = _Fitting(classifier, data, folds, shared if len(numbers) == INNER_FOLDS else None)

    def tested(number: int, fitted: ScanClassifier) -> Fold:
        held = np.flatnonzero(folds == number)
        if also:
            also(fitted, held)
        return Fold.of(fitted, data, held)

    # A network's pictures lie in a file here, and a user's estimator may exist only here.
    stays = data.samples.pictures is not None or isinstance(classifier.estimator, OnFeatures)
    if stays or not runner.cluster:
        done = runner.map(lambda one: tested(one, fitting.fit(one)), numbers, description)
        return CrossValidation(data, list(done))
    learnt = runner.spread(fitting.fit_remotely, numbers, description)
    with closing(learnt), threadpool_limits(1), runner.as_current():
        pairs = zip(numbers, learnt, strict=True)
        return CrossValidation(data, [tested(n, fitting.received(n, parts)) for n, parts in pairs])


@dataclass(frozen=True)
class _Fitting:
    """All that a fold's fit needs, which is sent to each of a cluster's workers once."""

    classifier: ScanClassifier
    data: Dataset
    folds: Codes
    shared: SharedFits | None

    def fit(self, number: int) -> ScanClassifier:
        train = self._training(number)
        inner_folds = self.folds[train] if self.shared else None
        return self.classifier.fit(self.data[train], inner_folds, self.shared)

    def fit_remotely(self, number: int) -> dict[str, Any]:
        """The fitted classifier's fields, except the recipe, whose networks are large."""
        fitted = self.fit(number)
        return {name: part for name, part in vars(fitted).items() if name != "recipe"}

    def received(self, number: int, parts: dict[str, Any]) -> ScanClassifier:
        """The worker's fit, which is kept for the final model to calibrate with."""
        if self.shared:
            self.shared.get(self.data, self._training(number), lambda: parts["estimator"])
        return replace(self.classifier, **parts)

    def _training(self, number: int) -> Codes:
        return training_rows(self.data.labels.units, np.flatnonzero(self.folds == number))
