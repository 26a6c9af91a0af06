"""Everything that learns, as one object, so that what is tested is what is saved."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.ranges import ClinicalRanges
from pleura.cohorts.targets import Classes, Pool, Score, Target, Truth
from pleura.extraction.dataset import Dataset
from pleura.imaging.frame_choice import equal_intervals
from pleura.learning.folds import INNER_FOLDS, patient_folds
from pleura.learning.predictors import Estimator, Predictor
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.recipes.recipe import Recipe
from pleura.scans.scan import Modality
from pleura.uncertainty.decision import Aims, Answers, Decision, FindingDecision, ScoreDecision
from pleura.uncertainty.modality_rules import misfit
from pleura.uncertainty.out_of_distribution import Detector, Novelty, ReconstructionError
from pleura.uncertainty.population import Population

DECISION_TYPES: dict[str, type[Decision]] = {
    "classes": Decision,
    "findings": FindingDecision,
    "score": ScoreDecision,
}
"""By the kind of target."""
# A predictor holds its rows several times over, in double precision.
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Outcomes:
    """What a classifier makes of some scans. Lists of arrays have an item a question."""

    frames: list[Probabilities]
    """A row a frame, before calibration."""
    answers: list[Answers]
    refusals: list[str]
    """For each scan, why it should get no answer. Empty if it may have one."""
    unusual: NDArray[np.bool_]


class SharedFits:
    """Estimators by their training scans, each kept until it is asked for a second time.

    If inner folds are the other outer folds, two outer folds need each inner fit, and the final
    model needs the outer fits. That takes 16 fits in place of 36.
    """

    def __init__(self) -> None:
        self._fits: dict[bytes, Future[Estimator]] = {}

    def get(self, data: Dataset, scans: Codes, fit: Callable[[], Estimator]) -> Estimator:
        """The estimator of these scans, from `fit` unless another thread has begun it."""
        mine: Future[Estimator] = Future()
        key = data.samples.scans[data.starts[scans]].tobytes()
        if (first := self._fits.setdefault(key, mine)) is not mine:
            self._fits.pop(key, None)
            return first.result()
        try:
            mine.set_result(fit())
        except BaseException as error:
            mine.set_exception(error)
        return mine.result()


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanClassifier:
    """An estimator with its pooling, calibration, thresholds, conformal sets and refusals.

    `fit` leaves this object as it is and returns a fitted copy.
    """

    recipe: Recipe
    target: Target
    modality: Modality
    clinical: Mapping[str, ClinicalKind] = field(default_factory=dict)
    pool: Pool = "mean"
    seed: int = 0
    estimator: Estimator | None = None
    """Before fitting, one to use in place of the recipe's. After it, the fitted one."""
    predictor: Predictor | None = None
    decisions: Sequence[Decision] = ()
    """One a question."""
    detector: Detector | None = None
    population: Population = field(default_factory=Population)

    def fit(
        self, data: Dataset, inner_folds: Codes | None = None, shared: SharedFits | None = None
    ) -> Self:
        """Learn from `data`, and calibrate on its out-of-fold predictions in `inner_folds`."""
        fitted = self._with_estimator(data, np.arange(len(data)), shared)
        decisions = self.plain_decisions()
        if self.recipe.calibrate:
            decisions = self._fit_decisions(data, *self.out_of_fold(data, inner_folds, shared))
        return fitted._for_patients(data, decisions)

    def recalibrated(self, data: Dataset) -> Self:
        """A fitted classifier with all but its predictor fitted to scans that it has not seen."""
        held, frames = np.ones(len(data), bool), self.of_frames(data.samples)
        return self._for_patients(data, self._fit_decisions(data, held, frames))

    def out_of_fold(
        self, data: Dataset, folds: Codes | None = None, shared: SharedFits | None = None
    ) -> tuple[NDArray[np.bool_], list[Probabilities]]:
        """Which scans could be held out, and each frame's probabilities from a fit without it.

        The whole estimator is fitted again, so nothing that it chooses has seen the frame.
        """
        truth, _, units = data.labels
        strata = self.target.strata(truth)
        folds = patient_folds(strata, units, INNER_FOLDS, self.seed) if folds is None else folds
        held = np.zeros(len(data), bool)
        frames = [np.zeros((len(data.samples), width)) for width in self._widths]
        for fold in np.unique(folds):
            if len(np.unique(strata[folds != fold])) > 1:
                inner = self._with_estimator(data, np.flatnonzero(folds != fold), shared)
                rows = np.flatnonzero(folds[data.owners] == fold)
                for whole, part in zip(frames, inner.of_frames(data.samples[rows]), strict=True):
                    whole[rows] = part
                held[folds == fold] = True
        return held, frames

    def of_frames(self, samples: Samples) -> list[Probabilities]:
        """For each question, the estimator's probabilities with a row a frame."""
        batches = samples.batches(ROWS_AT_ONCE)
        found = np.concatenate(list(map(self.fitted_predictor.probabilities, batches)))
        if self.estimator is not None:  # A class that a fold never saw gets no probability.
            found, learnt = np.zeros((len(samples), sum(self._widths))), found
            found[:, self.estimator.classes_] = learnt
        return np.split(found, np.cumsum(self._widths)[:-1], axis=1)

    def predict(self, data: Dataset) -> Outcomes:
        """Answers for every scan, and for each one whether it should be refused."""
        frames, refusals, unusual = self.of_frames(data.samples), [], np.zeros(len(data), bool)
        for scan, rows in enumerate(np.split(np.arange(len(data.samples)), data.starts[1:])):
            values = data.samples[rows].values
            refusal, unusual[scan] = self._novelty(data.descriptors[scan], values)
            refusals.append(self.population.objection(*data.contexts[scan]) or refusal)
        answers = [
            decision.decide(decision.of_scans(own, data.owners), unusual)
            for decision, own in zip(self.decisions, frames, strict=True)
        ]
        return Outcomes(frames, answers, refusals, unusual)

    @property
    def fitted_predictor(self) -> Predictor:
        """`predictor`, which only a fitted classifier has."""
        if self.predictor is None:
            raise ValueError("This classifier has not been fitted.")
        return self.predictor

    @property
    def _widths(self) -> list[int]:
        return [question.width for question in self.target.questions()]

    def _for_patients(self, data: Dataset, decisions: Sequence[Decision]) -> Self:
        views, ages, clinical = zip(*data.contexts, strict=True)
        population = Population.fit(views, ages, ClinicalRanges.fit(clinical, self.clinical))
        stated = {
            name: value for name in ("views", "ages") if (value := getattr(self.recipe, name))
        }
        return replace(
            self,
            decisions=decisions,
            detector=self._fit_detector(data) if self.recipe.refuse_unfamiliar else None,
            population=population.model_copy(update=stated),
        )

    def _novelty(self, descriptor: NDArray[Any], values: NDArray[Any]) -> Novelty:
        if self.detector:
            return self.detector.novelty(descriptor, values)
        return Novelty(misfit(descriptor, self.modality) if self.recipe.refuse_unfamiliar else "")

    def _with_estimator(self, data: Dataset, scans: Codes, shared: SharedFits | None) -> Self:
        fit = partial(self._fit_estimator, data, scans)
        fitted = shared.get(data, scans, fit) if shared else fit()
        return replace(self, estimator=fitted, predictor=fitted.predictor_)

    def _fit_estimator(self, data: Dataset, scans: Codes) -> Estimator:
        from sklearn.base import clone

        # Every slice of a long series would cost much time, and bears only its series' label.
        most = getattr(self.recipe, "slices", len(data.samples))
        sizes = np.diff(data.starts, append=len(data.samples))
        rows = np.concatenate(
            [data.starts[scan] + equal_intervals(sizes[scan], most) for scan in scans.tolist()]
        )
        truth, _, units = (column[data.owners[rows]] for column in data.labels)
        given = (
            self.recipe.estimator(self.seed) if self.estimator is None else clone(self.estimator)
        )
        return self._learn(given, data.samples[rows], truth, units)

    def _learn(
        self, estimator: Estimator, samples: Samples, truth: Truth, units: Codes
    ) -> Estimator:
        from pleura.learning.adapters import for_findings, for_score
        from pleura.learning.last_layer import LastLayer

        if isinstance(self.target, Score):
            truth = np.interp(truth, self.target.scale, (0, 1))
        if isinstance(estimator, LastLayer):
            return estimator.fit(samples, truth, units)
        if isinstance(self.target, Classes):
            return estimator.fit(samples, truth[:, 0].astype(np.intp), units)
        adapted = for_score if isinstance(self.target, Score) else for_findings
        return adapted(estimator).fit(samples, truth, units)

    def plain_decisions(self) -> list[Decision]:
        """One a question, before any calibration."""
        return [
            DECISION_TYPES[self.target.kind].plain(
                self.target,
                question,
                threshold=self.recipe.threshold,
                deciding_share=self.recipe.deciding_share(),
                usual_slices=getattr(self.recipe, "slices", None),
                pool=self.pool,
            )
            for question in self.target.questions()
        ]

    def _fit_decisions(
        self, data: Dataset, held: NDArray[np.bool_], frames: Sequence[Probabilities]
    ) -> list[Decision]:
        """A saved model's decision stays as it is where the new labels cannot tell better."""
        recipe, (truth, patients, units), decisions = self.recipe, data.labels, []
        aims = Aims(
            recipe.error_rate, recipe.sensitivity, recipe.equal_priors, bool(self.decisions)
        )
        for place, (plain, own) in enumerate(zip(self.plain_decisions(), frames, strict=True)):
            known = held & ~np.isnan(truth[:, place])
            rows, about = known[data.owners], (truth[known, place], patients[known], units[known])
            if self.decisions and not plain.can_be_fitted(about[0], about[2]):
                decisions.append(self.decisions[place])
            elif known.any():
                decisions.append(plain.fit(own[rows], data.owners[rows], *about, aims))
            else:
                decisions.append(plain.with_nothing_ruled_out(aims.error_rate))
        return decisions

    def _fit_detector(self, data: Dataset) -> Detector:
        labels, units = self.target.as_classes(data.labels.truth)[0], data.labels.units
        detector = self.recipe.detector_type().fit(
            data.descriptors, labels, units, self.modality, self.seed
        )
        by_frame = labels[data.owners], units[data.owners]
        features = self.recipe.ood_features()
        error = ReconstructionError.fit(data.samples, features, *by_frame, self.seed)
        return detector.model_copy(update={"reconstruction_error": error})
