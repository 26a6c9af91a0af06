"""From probabilities to an answer."""

import numpy as np
from pydantic import Field

from pleura.learning.predictor import Fitted
from pleura.learning.samples import Codes, Probabilities

EVEN = 0.5


class Decision(Fitted):
    """The likeliest class; or of two, `positive` where its probability is over `threshold`."""

    positive: int | None = Field(None, ge=0, le=1)
    threshold: float = Field(EVEN, gt=0, lt=1)

    def answers(self, probabilities: Probabilities) -> Codes:
        if self.positive is None or self.threshold == EVEN:
            return probabilities.argmax(axis=1)
        over = probabilities[:, self.positive] > self.threshold
        return np.where(over, self.positive, 1 - self.positive)
