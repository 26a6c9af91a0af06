"""A fitted linear classifier."""

import numpy as np

from pleura.learning.clinical_coding import ColumnCoding, design_matrix
from pleura.learning.predictor import Array, Predictor
from pleura.learning.samples import Probabilities, Samples


class LinearPredictor(Predictor):
    """softmax((x - centre) @ weights + bias), where x is the clinical values, then `features`."""

    clinical: tuple[ColumnCoding, ...]
    features: Array
    centre: Array
    weights: Array
    bias: Array

    def probabilities(self, samples: Samples) -> Probabilities:
        centred = design_matrix(samples, self.clinical, self.features) - self.centre
        # Not BLAS, whose last digit depends on how many rows come together.
        scores = np.einsum("rf,fc->rc", centred, self.weights) + self.bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def filled_in(self, samples: Samples) -> list[str]:
        return [
            coding.name
            for coding in self.clinical
            if not coding.known(samples.clinical[coding.name]).all()
        ]
