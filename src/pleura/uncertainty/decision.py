"""From frames to a scan's probabilities, from scans to a patient's, and from those to answers."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, FiniteFloat

from pleura.cohorts.targets import Pool, Question, Row, Score, Target
from pleura.learning.folds import count_by_class, held_out_weights
from pleura.learning.predictors import Fitted
from pleura.learning.samples import Codes, Floats, Probabilities, starts_of
from pleura.uncertainty.calibration import (
    HIGHEST_CONFORMAL_THRESHOLD,
    Calibration,
    ConformalThresholds,
    conformal_threshold,
    lower_bound,
)

EVEN = 0.5


@dataclass(frozen=True)
class Answers:
    """The answers to one question, with a row for each frame, scan or patient."""

    probabilities: Probabilities
    predicted: NDArray[Any]
    sets: NDArray[Any]
    """The conformal sets: for each class, whether it was not ruled out. For a score, the ends of
    its interval, and whether that is too wide."""
    sure: NDArray[np.bool_]

    def __getitem__(self, rows: Codes | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, part.name)[rows] for part in fields(self)))

    def row(self, place: int) -> Row:
        """What a target needs to describe one answer."""
        return self.probabilities[place], self.predicted[place], self.sets[place]


@dataclass(frozen=True)
class Labelled:
    """Probabilities beside the truth, with a row for each scan or patient."""

    probabilities: Probabilities
    labels: NDArray[Any]
    units: Codes
    counts: Codes
    """The scans that each row stands for."""


@dataclass(frozen=True)
class Aims:
    """What the user asks of a decision. These are a recipe's settings of the same names."""

    error_rate: float = 0.1
    sensitivity: float | None = None
    equal_priors: bool = True
    new_site: bool = False
    """Not a setting: the scores come from another site's model, and may all lean one way."""


class Decision(Fitted):
    """Pooling, calibration, thresholds and conformal sets, for one question."""

    at_prevalence: ClassVar[bool] = False
    """Whether probabilities always take the classes to be as common as in training."""

    positive: int | None = Field(None, ge=0, le=1)
    """Of two classes, the one that `threshold` is about."""
    threshold: float = Field(EVEN, gt=0, lt=1)
    patient_threshold: float | None = Field(None, gt=0, lt=1)
    well: int | None = Field(None, ge=0)
    """The class that means no disease, if there is one."""
    deciding_share: float = Field(1, gt=0, le=1)
    usual_slices: int | None = Field(None, ge=1)
    """What `deciding_share` is a share of, in a series that has more slices than this."""
    pool: Pool = "mean"
    calibration: Calibration | None = None
    conformal: ConformalThresholds | None = Field(None, alias="floors")

    @classmethod
    def plain(cls, target: Target, question: Question, **settings: Any) -> Self:
        """One that is not fitted yet."""
        return cls(positive=question.positive, well=question.well, **settings)

    def with_nothing_ruled_out(self, error_rate: float) -> Self:
        """For when no training patient could be held out."""
        conformal = ConformalThresholds(error_rate=error_rate, scan=0, patient=0)
        return self.model_copy(update={"conformal": conformal})

    def fit(
        self,
        frames: Probabilities,
        scans: Codes,
        labels: Floats,
        patients: Codes,
        units: Codes,
        aims: Aims,
    ) -> Self:
        """A copy fitted to out-of-fold `frames`. The last three arrays have a row a scan."""
        labels, ones = self.as_labels(labels), np.ones(len(labels), np.intp)
        plain = Labelled(self._deciding_means(frames, scans), labels, units, ones)
        calibrated = self.model_copy(update=self._fit_calibration(plain, aims))
        by_scan = Labelled(calibrated.of_scans(frames, scans), labels, units, ones)
        by_patient, _ = calibrated.of_patients(by_scan, patients)
        return calibrated.model_copy(update=calibrated._fit_limits(by_scan, by_patient, aims))

    def can_be_fitted(self, labels: Floats, units: Codes) -> bool:
        """Whether two classes have two patients each."""
        return bool((count_by_class(labels.astype(np.intp), units) > 1).sum() > 1)

    def as_labels(self, truth: Floats) -> NDArray[Any]:
        """A column of known truth, in the type of the answers."""
        return truth.astype(np.intp)

    def calibrated(self, probabilities: Probabilities) -> Probabilities:
        """The probabilities after calibration, if there is one."""
        return self.calibration.apply(probabilities) if self.calibration else probabilities

    def deciding_frames(self, frames: Probabilities) -> Codes:
        """Those of one scan's frames whose mean is its own: the least well, or else the surest.

        A tumour shows on a few slices of a volume, and a mean over all would vote it away.
        """
        if self.deciding_share == 1:
            return np.arange(len(frames))
        return self._top(frames.max(axis=1) if self.well is None else -frames[:, self.well])

    def of_scans(self, frames: Probabilities, scans: Codes) -> Probabilities:
        """A calibrated row a scan. `scans` is equal for the frames of one, which lie together."""
        pooled = self.calibrated(self._deciding_means(frames, scans))
        if self.deciding_share < 1 and self.usual_slices:
            for row, slices in zip(pooled, np.split(frames, starts_of(scans)[1:]), strict=True):
                if len(slices) > self.usual_slices:
                    row[:] = self._for_length(row, slices, len(slices) / self.usual_slices)
        return pooled

    def pooled(self, scans: Probabilities, starts: Codes) -> Probabilities:
        """A row a patient, from rows of scans. `starts` has the first row of each patient."""
        sizes = np.diff(starts, append=len(scans))
        owners = np.repeat(np.arange(len(starts)), sizes)
        # In one order, so that the last digit does not depend on how the scans were listed.
        ordered = scans[np.lexsort((scans[:, self.well or 0], owners))]
        if self.pool == "max":
            return ordered[starts]
        return np.add.reduceat(ordered, starts) / sizes[:, None]

    def of_patients(self, scans: Labelled, patients: Codes) -> tuple[Labelled, Codes]:
        """The patients that have one truth, and the first row of each among the scans."""
        order = np.argsort(patients, kind="stable")
        starts = starts_of(patients[order])
        truth, known = self._patient_truth(scans.labels[order], starts)
        pooled, first = self.pooled(scans.probabilities[order], starts), order[starts]
        counts = np.diff(starts, append=len(order))
        found = Labelled(pooled[known], truth[known], scans.units[first][known], counts[known])
        return found, first[known]

    def decide(
        self, calibrated: Probabilities, unusual: ArrayLike = False, counts: Codes | None = None
    ) -> Answers:
        """The answer for each row. With `counts` of scans, the rows are patients.

        The conformal thresholds hold for rows like the training patients', so an `unusual` row
        keeps all classes.
        """
        threshold = (counts is not None and self.patient_threshold) or self.threshold
        predicted = calibrated.argmax(axis=1)
        if self.positive is not None and threshold != EVEN:
            over = calibrated[:, self.positive] > threshold
            predicted = np.where(over, self.positive, 1 - self.positive)
        sets = np.arange(calibrated.shape[1]) == predicted[:, None]
        if self.conformal:
            least = self.conformal.scan if counts is None else self.conformal.patient
            if self.at_prevalence and self.pool == "max":
                # A finding that the worst scan leaves open is not ruled out for the patient.
                least = np.minimum(least, self.conformal.scan).tolist()
            sets |= calibrated >= least
            sets |= np.reshape(unusual, (-1, 1))
        return Answers(calibrated, predicted, sets, sets.sum(axis=1) == 1)

    def _top(self, evidence: Floats) -> Codes:
        usual = min(len(evidence), self.usual_slices or len(evidence))
        count = math.ceil(self.deciding_share * usual)
        return np.sort(np.argsort(-evidence, kind="stable")[:count])

    def _deciding_means(self, frames: Probabilities, scans: Codes) -> Probabilities:
        starts = starts_of(scans)
        if self.deciding_share == 1 or len(starts) == len(frames):
            return np.add.reduceat(frames, starts) / np.diff(starts, append=len(frames))[:, None]
        parts = np.split(frames, starts[1:])
        return np.array([part[self.deciding_frames(part)].mean(axis=0) for part in parts])

    def _for_length(self, worst: Floats, slices: Probabilities, looks: float) -> Floats:
        """A long series has many chances to look ill, so its odds are divided among them.

        Disease that fills the series needs no such discount. A class that some slices lean to
        stays too likely to be ruled out.
        """
        if self.well is None:
            peaks = np.array([slices[self._top(column)].mean(axis=0) for column in slices.T])
            row = np.maximum(worst, np.minimum(self.calibrated(peaks).diagonal(), EVEN) * 2 / 3)
            return row / row.sum()
        ill = 1 - worst[self.well]
        widespread = 1 - self.calibrated(slices.mean(axis=0, keepdims=True))[0, self.well]
        discounted = max(ill / (ill + looks * (1 - ill)), widespread, min(ill, EVEN) / 2)
        row = worst * discounted / max(ill, 1e-300)
        row[self.well] = 1 - discounted
        return row

    def _patient_truth(
        self, labels: NDArray[Any], starts: Codes
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """One diseased zone makes a patient ill. With two diseases, they have no one truth."""
        well = labels == self.well
        highest = np.maximum.reduceat(np.where(well, -1, labels), starts)
        lowest = np.minimum.reduceat(np.where(well, labels.max(), labels), starts)
        return np.where(highest < 0, self.well or 0, highest), lowest >= highest

    def _fit_calibration(self, scans: Labelled, aims: Aims) -> dict[str, object]:
        weights = held_out_weights(scans.labels, scans.units, equal=aims.equal_priors)
        patients = len(np.unique(scans.units))
        fit = Calibration.fit_with_shifts if aims.new_site else Calibration.fit
        return {"calibration": fit(scans.probabilities, scans.labels, weights, patients)}

    def _fit_limits(self, scans: Labelled, patients: Labelled, aims: Aims) -> dict[str, object]:
        scan, patient = (
            conformal_threshold(one.probabilities, one.labels, one.units, aims.error_rate)
            for one in (scans, patients)
        )
        conformal = ConformalThresholds(error_rate=aims.error_rate, scan=scan, patient=patient)
        return {
            "conformal": conformal,
            "threshold": self._for_sensitivity(scans, aims) or self.threshold,
            "patient_threshold": self._for_sensitivity(patients, aims) or self._midpoint(patients),
        }

    def _for_sensitivity(self, level: Labelled, aims: Aims) -> float | None:
        if not aims.sensitivity or not (cases := level.labels == self.positive).any():
            return None
        said = level.probabilities[cases, self.positive]
        # With too few cases for a bound, the most that they show is that all were found.
        least = lower_bound(said, level.units[cases], 1 - aims.sensitivity) or said.min()
        return float(np.clip(np.nextafter(least, 0), 1e-12, 1 - 1e-12))

    def _midpoint(self, patients: Labelled) -> float | None:
        """The worst of several scans looks ill more often than one, so needs a higher threshold."""
        cases = patients.labels == self.positive
        fixed = self.pool != "max" or self.threshold != EVEN
        if fixed or cases.all() or not cases.any() or patients.counts.max() == 1:
            return None
        logs = np.log(patients.probabilities.clip(1e-9))
        logits = 2 * logs[:, self.positive] - logs.sum(axis=1)
        return float(1 / (1 + np.exp(-(logits[cases].mean() + logits[~cases].mean()) / 2)))


class FindingDecision(Decision):
    """For one finding, which may be rare.

    A conformal set that need only hold on average would always rule a rare finding out, so the
    error rate is kept for scans with the finding and for scans without it, each by themselves.
    """

    at_prevalence = True

    def _fit_calibration(self, scans: Labelled, aims: Aims) -> dict[str, object]:
        return {
            "calibration": Calibration.fit_platt(scans.probabilities, scans.labels, scans.units)
        }

    def _fit_limits(self, scans: Labelled, patients: Labelled, aims: Aims) -> dict[str, object]:
        (threshold, scan), (patient_threshold, patient) = (
            self._limits(level, aims) for level in (scans, patients)
        )
        conformal = ConformalThresholds(error_rate=aims.error_rate, scan=scan, patient=patient)
        return {
            "conformal": conformal,
            "threshold": threshold,
            "patient_threshold": patient_threshold,
        }

    def _limits(self, level: Labelled, aims: Aims) -> tuple[float, tuple[float, float]]:
        """It is asserted above its prevalence, and above nearly all of the scans without it."""
        absent, present = (
            lower_bound(level.probabilities[rows, code], level.units[rows], aims.error_rate)
            for code, rows in enumerate((level.labels == 0, level.labels == 1))
        )
        usual = max((level.labels.sum() + 1) / (len(level.labels) + 2), 1 - absent if absent else 0)
        stated = None if self.threshold == EVEN else self.threshold
        threshold = self._for_sensitivity(level, aims) or stated or min(usual, 1 - 1e-9)
        # An answer is never sure while it is less likely than not, or lies near the threshold.
        ruled_out_under = min(present, threshold / 2, HIGHEST_CONFORMAL_THRESHOLD)
        return threshold, (min(absent, HIGHEST_CONFORMAL_THRESHOLD), ruled_out_under)


class ScoreDecision(Decision):
    """For a score. Its two "probabilities" say how low and how high it lies on its scale."""

    scale: tuple[FiniteFloat, FiniteFloat]
    ordinal: bool
    slope: FiniteFloat = 1
    intercept: FiniteFloat = 0
    radii: tuple[FiniteFloat, FiniteFloat] | None = None
    """Half the conformal interval of a scan and of a patient, as shares of the scale."""

    @classmethod
    def plain(cls, target: Target, question: Question, **settings: Any) -> Self:
        """One that is not fitted yet."""
        score = cast(Score, target)
        return cls(well=0, scale=score.scale, ordinal=score.ordinal, **settings)

    def with_nothing_ruled_out(self, error_rate: float) -> Self:
        """Every interval is the whole scale."""
        return self.model_copy(update={"radii": (1, 1)})

    def can_be_fitted(self, labels: Floats, units: Codes) -> bool:
        """Whether the scores differ at all."""
        return len(np.unique(labels)) > 1

    def as_labels(self, truth: Floats) -> NDArray[Any]:
        """The scores as they are."""
        return truth

    def calibrated(self, probabilities: Probabilities) -> Probabilities:
        """After a linear recalibration, and kept within the scale."""
        share = (self.slope * probabilities[:, 1] + self.intercept).clip(0, 1)
        return np.column_stack([1 - share, share])

    def decide(
        self, calibrated: Probabilities, unusual: ArrayLike = False, counts: Codes | None = None
    ) -> Answers:
        """Each row's score and interval. An `unusual` row gets the whole scale."""
        radius = np.where(unusual, 1, self.radii[counts is not None]) if self.radii else 0
        shares = calibrated[:, 1]
        ends = np.column_stack([shares - radius, shares + radius])
        wide = np.diff(ends.clip(0, 1))[:, 0] > 0.5
        ends = ends.clip(0, 1) if self.ordinal else ends
        values = self.scale[0] + np.column_stack([shares, ends]) * (self.scale[1] - self.scale[0])
        if counts is not None and self.pool == "sum":
            values *= counts[:, None]
        return Answers(calibrated, values[:, 0], np.column_stack([values[:, 1:], wide]), ~wide)

    def _for_length(self, worst: Floats, slices: Probabilities, looks: float) -> Floats:
        return worst

    def _patient_truth(
        self, labels: NDArray[Any], starts: Codes
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        truth = (np.maximum if self.pool == "max" else np.add).reduceat(labels, starts)
        sizes = np.diff(starts, append=len(labels)) if self.pool == "mean" else 1
        return truth / sizes, np.ones(len(starts), bool)

    def _shares(self, level: Labelled) -> Floats:
        scores = level.labels / (level.counts if self.pool == "sum" else 1)
        return (scores - self.scale[0]) / (self.scale[1] - self.scale[0])

    def _fit_calibration(self, scans: Labelled, aims: Aims) -> dict[str, object]:
        """Least squares. Few patients change the slope little, and it stays above 0."""
        said, truth, patients = (
            scans.probabilities[:, 1],
            self._shares(scans),
            len(set(scans.units)),
        )
        fitted = np.mean((said - said.mean()) * truth) / (said.var() + 1e-12)
        slope = float(np.clip((patients * fitted + 10) / (patients + 10), 0.2, 5))
        return {"slope": slope, "intercept": float(truth.mean() - slope * said.mean())}

    def _fit_limits(self, scans: Labelled, patients: Labelled, aims: Aims) -> dict[str, object]:
        def radius(level: Labelled) -> float:
            nearness = 1 - abs(level.probabilities[:, 1] - self._shares(level))
            return 1 - lower_bound(nearness, level.units, aims.error_rate)

        return {"radii": (radius(scans), radius(patients))}
