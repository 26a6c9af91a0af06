"""From a scan's frames to its probabilities, and from those to an answer."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pleura.learning.calibration import Calibration, Floors
from pleura.learning.predictor import Fitted
from pleura.learning.samples import Codes, Probabilities

EVEN = 0.5


class Decision(Fitted):
    positive: int | None = Field(None, ge=0, le=1)
    """Of two classes, the one that `threshold` is about."""
    threshold: float = Field(EVEN, gt=0, lt=1)
    well: int | None = Field(None, ge=0)
    """The class that means no disease, if there is one."""
    deciding_share: float = Field(1, gt=0, le=1)
    calibration: Calibration | None = None
    floors: Floors | None = None

    def of_scan(self, frames: Probabilities) -> Probabilities:
        """One row, from a row for each of a scan's frames."""
        return self.calibrated(frames[self.deciding_frames(frames)].mean(axis=0, keepdims=True))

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
        count = math.ceil(self.deciding_share * len(probabilities))
        return np.sort(np.argsort(doubt, kind="stable")[:count])

    def answers(self, probabilities: Probabilities) -> Codes:
        """The likeliest class; or of two, `positive` where it is over `threshold`."""
        if self.positive is None or self.threshold == EVEN:
            return probabilities.argmax(axis=1)
        over = probabilities[:, self.positive] > self.threshold
        return np.where(over, self.positive, 1 - self.positive)
