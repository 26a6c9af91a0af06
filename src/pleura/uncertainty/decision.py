"""From a scan's frames to its probabilities, and from those to an answer."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pleura.learning.predictors import Fitted
from pleura.learning.samples import Codes, Probabilities
from pleura.uncertainty.calibration import Calibration, ConformalThresholds

EVEN = 0.5


class Decision(Fitted):
    positive: int | None = Field(None, ge=0, le=1)
    """Of two classes, the one that `threshold` is about."""
    threshold: float = Field(EVEN, gt=0, lt=1)
    well: int | None = Field(None, ge=0)
    """The class that means no disease, if there is one."""
    deciding_share: float = Field(1, gt=0, le=1)
    usual_slices: int | None = Field(None, ge=1)
    """What `deciding_share` is a share of, in a series that has more slices than this."""
    calibration: Calibration | None = None
    floors: ConformalThresholds | None = None

    def of_scan(self, frames: Probabilities) -> Probabilities:
        """One row, from a row for each of a scan's frames."""
        worst = self.calibrated(frames[self.deciding_frames(frames)].mean(axis=0, keepdims=True))
        looks = len(frames) / (self.usual_slices or len(frames))
        if looks <= 1 or self.well is None or self.deciding_share == 1:
            return worst
        # A long series has many chances to look ill, so the odds of its worst slices are divided
        # among them. Disease that fills the series needs no such discount, and slices that lean
        # to disease leave it too likely to be ruled out.
        ill = 1 - worst[0, self.well]
        discounted = max(
            ill / (ill + looks * (1 - ill)),
            1 - self.calibrated(frames.mean(axis=0, keepdims=True))[0, self.well],
            min(ill, EVEN) / 2,
        )
        row = worst * discounted / max(ill, 1e-300)
        row[0, self.well] = 1 - discounted
        return row

    def of_patient(self, scans: Probabilities) -> Probabilities:
        """One row, from a row for each scan: the worst series for CT, and else the mean."""
        if self.deciding_share < 1 and self.well is not None:
            return scans[[scans[:, self.well].argmin()]]
        return np.sort(scans, axis=0).mean(axis=0, keepdims=True)  # The same in any order.

    def calibrated(self, probabilities: Probabilities) -> Probabilities:
        return self.calibration.apply(probabilities) if self.calibration else probabilities

    def possible(
        self, calibrated: Probabilities, *, patients: bool = False, unusual: ArrayLike = False
    ) -> NDArray[np.bool_]:
        """The conformal sets: the answer, and every other class that cannot be ruled out.

        The floors hold for rows like the training patients', so an `unusual` one keeps all classes.
        """
        sets = np.arange(calibrated.shape[1]) == self.answers(calibrated)[:, None]
        if self.floors:
            sets |= calibrated >= (self.floors.patient if patients else self.floors.scan)
            sets |= np.reshape(unusual, (-1, 1))
        return sets

    def deciding_frames(self, probabilities: Probabilities) -> Codes:
        """The frames whose mean is the scan's: the least well, or else the surest.

        A tumour shows on a few slices of a volume, and a mean over all would vote it away.
        """
        if self.deciding_share == 1:
            return np.arange(len(probabilities))
        doubt = -probabilities.max(axis=1) if self.well is None else probabilities[:, self.well]
        usual = min(len(probabilities), self.usual_slices or len(probabilities))
        count = math.ceil(self.deciding_share * usual)
        return np.sort(np.argsort(doubt, kind="stable")[:count])

    def answers(self, probabilities: Probabilities) -> Codes:
        """The likeliest class; or of two, `positive` where it is over `threshold`."""
        if self.positive is None or self.threshold == EVEN:
            return probabilities.argmax(axis=1)
        over = probabilities[:, self.positive] > self.threshold
        return np.where(over, self.positive, 1 - self.positive)
