"""From frames to a scan's probabilities, from scans to a patient's, and from those to answers."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pleura.cohorts.targets import Pool, Row
from pleura.learning.folds import held_out_weights
from pleura.learning.predictors import Fitted
from pleura.learning.samples import Codes, Floats, Probabilities, starts_of
from pleura.uncertainty.calibration import (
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
    """The conformal sets: for each class, whether it was not ruled out."""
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
    floors: ConformalThresholds | None = None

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
        if self.floors:
            sets |= calibrated >= (self.floors.scan if counts is None else self.floors.patient)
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
        return {
            "calibration": Calibration.fit(scans.probabilities, scans.labels, weights, patients)
        }

    def _fit_limits(self, scans: Labelled, patients: Labelled, aims: Aims) -> dict[str, object]:
        scan, patient = (
            conformal_threshold(one.probabilities, one.labels, one.units, aims.error_rate)
            for one in (scans, patients)
        )
        floors = ConformalThresholds(error_rate=aims.error_rate, scan=scan, patient=patient)
        return {
            "floors": floors,
            "threshold": self._for_sensitivity(scans, aims) or self.threshold,
            "patient_threshold": self._for_sensitivity(patients, aims) or self._midpoint(patients),
        }

    def _for_sensitivity(self, level: Labelled, aims: Aims) -> float | None:
        if not aims.sensitivity or not (cases := level.labels == self.positive).any():
            return None
        chances = level.probabilities[cases, self.positive]
        # With too few cases for a bound, the most that they show is that all were found.
        least = lower_bound(chances, level.units[cases], 1 - aims.sensitivity) or chances.min()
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
