"""A trained network, which predicts without PyTorch."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import Graph
from pleura.learning.linear import LinearPredictor, softmax
from pleura.learning.predictor import Contributions, Predictor
from pleura.learning.samples import Probabilities, Samples


class GraphPredictor(Predictor):
    graph: bytes
    """ONNX, from one frame's channels to a logit a class."""
    clinical: LinearPredictor | None
    """A model of the clinical columns alone, taken as independent evidence."""

    @cached_property
    def _session(self) -> Graph:
        return Graph(self.graph)

    def probabilities(self, samples: Samples) -> Probabilities:
        return softmax(self.scores(samples))

    def scores(self, samples: Samples) -> NDArray[np.float64]:
        frames = [self._session.run(picture[None]) for picture in samples.pictures or ()]
        logits = np.concatenate(frames, dtype=np.float64)
        return logits + self.clinical.scores(samples) if self.clinical else logits

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        if self.clinical:
            return self.clinical.contributions(samples, answer, rival)
        return Contributions({}, np.empty(0))

    def filled_in(self, samples: Samples) -> list[str]:
        return self.clinical.filled_in(samples) if self.clinical else []
