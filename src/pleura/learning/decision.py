"""From a scan's frames to its probabilities, and from those to an answer."""

import math

import numpy as np
from pydantic import Field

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
