"""A fitted linear classifier."""

import numpy as np
from numpy.typing import NDArray

from pleura.learning.clinical_coding import TabularPredictor, design_matrix
from pleura.learning.predictor import Array, Contributions
from pleura.learning.samples import Probabilities, Samples


class LinearPredictor(TabularPredictor):
    """softmax((x - centre) @ weights + bias), where x is the clinical values, then `features`."""

    features: Array
    centre: Array
    weights: Array
    bias: Array

    def probabilities(self, samples: Samples) -> Probabilities:
        return softmax(self.scores(samples))

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        # Not BLAS, whose last digit depends on how many rows come together.
        return np.einsum("rf,fc->rc", self.centred(samples), self.weights) + self.bias

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        weights = self.weights[:, answer] - self.weights[:, rival]
        return self.by_input(self.centred(samples).mean(axis=0) * weights, self.features)

    def centred(self, samples: Samples) -> NDArray[np.float64]:
        return design_matrix(samples, self.clinical, self.features) - self.centre


def softmax(scores: NDArray[np.float64]) -> Probabilities:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
