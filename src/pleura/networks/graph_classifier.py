"""A network as a scikit-learn estimator: fitted in a fold, and left behind as an ONNX graph."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pleura.learning.classifier import Classifier
from pleura.learning.graph_predictor import GraphPredictor
from pleura.learning.logistic import Logistic
from pleura.learning.pictures import Pictures
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.networks.chance import seeded
from pleura.networks.export import export_graph
from pleura.networks.loop import Network

Build = Callable[[int], nn.Module]
"""Makes a network for a number of classes."""


class Standardised(Network):
    """`body`, on channels scaled by the training pictures' mean and spread."""

    mean: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, pictures: Pictures) -> None:
        super().__init__()
        self.body = body
        moments = [np.mean([one, one**2], axis=(2, 3), dtype=float) for one in pictures]
        mean, square = np.mean(moments, axis=0)
        self.register_buffer("mean", torch.tensor(mean).float()[:, None, None])
        self.register_buffer(
            "spread", torch.tensor(square - mean**2).float().clamp(1e-8).sqrt()[:, None, None]
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.body(self.standardise(pictures))

    def standardise(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.spread

    def loss(self, *batch: Tensor) -> Tensor:
        pictures, labels, weights = batch
        return (functional.cross_entropy(self(pictures), labels, reduction="none") * weights).mean()


class GraphClassifier(Classifier):
    build: Build
    random_state: int

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        if samples.pictures is None:
            raise ValueError("A network learns from pictures, and these samples have none.")
        # Folds run side by side on a thread each, so no sum depends on the number of cores.
        torch.set_num_threads(1)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        with seeded(self.random_state):
            body = self.build(len(self.classes_))
        network = Standardised(body, samples.pictures)
        self._learn(network, samples.pictures, codes, groups)
        self.predictor_ = GraphPredictor(
            graph=export_graph(network, torch.from_numpy(samples.pictures.load(np.arange(1)))),
            clinical=Logistic().fit(samples, codes, groups).predictor_
            if samples.clinical
            else None,
        )
        self.held_out_ = self._held_out(samples)
        return self

    @abstractmethod
    def _held_out(self, samples: Samples) -> tuple[Codes, Probabilities]: ...

    @abstractmethod
    def _learn(
        self, network: Standardised, pictures: Pictures, codes: Codes, groups: Codes
    ) -> None: ...
