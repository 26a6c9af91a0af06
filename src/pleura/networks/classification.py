"""Networks as scikit-learn classifiers: fitted in a fold, and left behind as ONNX graphs."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torch.nn import functional

from pleura.learning.classifier import Classifier
from pleura.learning.folds import class_weights, inner_splits
from pleura.learning.logistic import Logistic, unscaled_weights
from pleura.learning.predictors import GraphPredictor
from pleura.learning.samples import Codes, Pictures, Samples
from pleura.learning.schedule import Schedule
from pleura.networks.augmentation import varied_channels
from pleura.networks.backbones import Pretrained
from pleura.networks.export import between_exports, graph_template, with_weights
from pleura.networks.loop import Network, best_device, fit, seeded
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.version import __version__

Build = Callable[[int], nn.Module]
"""Makes a network for a number of classes."""
FRAMES_MEASURED = 48


class _Standardised(Network):
    """`body`, on channels scaled by the training pictures' mean and spread."""

    mean: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, pictures: Pictures) -> None:
        super().__init__()
        self.body = body
        self._right: list[Tensor] = []
        moments = [np.mean([one, one**2], axis=(2, 3), dtype=float) for one in pictures]
        mean, square = np.mean(moments, axis=0)
        self.register_buffer("mean", torch.tensor(mean).float()[:, None, None])
        variance = torch.tensor(square - mean**2).float().clamp(1e-8)
        self.register_buffer("spread", variance.sqrt()[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        return self.body(self.standardise(pictures))

    def standardise(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.spread

    def loss(self, *batch: Tensor) -> Tensor:
        pictures, labels, weights = batch
        logits = self(pictures)
        self._right.append(logits.argmax(dim=1) == labels)
        return (functional.cross_entropy(logits, labels, reduction="none") * weights).mean()

    def take_accuracy(self) -> list[float]:
        right, self._right = torch.cat(self._right), []
        return [right.float().mean().item()]


class _GraphClassifier(Classifier):
    build: Build
    random_state: int

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        if samples.pictures is None:
            raise ValueError("A network learns from pictures, and these samples have none.")
        # Folds run side by side on a thread each, so no sum depends on the number of cores.
        torch.set_num_threads(1)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        with between_exports():
            with seeded(self.random_state):
                body = self.build(len(self.classes_))
            network = _Standardised(body, samples.pictures)
        example = torch.from_numpy(samples.pictures.load(np.arange(1)))
        template = graph_template(network, example, self.build)
        with between_exports():
            self._learn(network, samples.pictures, codes, groups)
        graph = with_weights(template, network)
        clinical = Logistic().fit(samples, codes, groups).predictor_ if samples.clinical else None
        self.predictor_ = GraphPredictor(graph=graph, clinical=clinical)
        return self

    @abstractmethod
    def _learn(
        self, net: _Standardised, pictures: Pictures, codes: Codes, groups: Codes
    ) -> None: ...


@dataclass(eq=False, repr=False)
class NetworkClassifier(_GraphClassifier):
    """Stops early on a fifth of the training patients. `augment` names the modality, if any."""

    build: Build
    schedule: Schedule
    augment: Modality | None = None
    class_weights: bool = True
    random_state: int = 0

    def _learn(self, net: _Standardised, pictures: Pictures, codes: Codes, groups: Codes) -> None:
        rows, validation = _validation_split(codes, groups, self.random_state)
        for part in net.modules():
            if isinstance(part, Pretrained):
                some = pictures.load(rows[:: -(-len(rows) // FRAMES_MEASURED)])
                part.measure(net.standardise(torch.from_numpy(some)))
        weights = np.ones(len(codes), np.float32)
        for side in (rows, validation) if self.class_weights else ():
            weights[side] = class_weights(codes[side])

        def load_batch(rows: Codes, random: np.random.Generator | None) -> tuple[np.ndarray, ...]:
            batch = pictures.load(rows)
            if random and self.augment:
                batch = np.stack([varied_channels(one, self.augment, random) for one in batch])
            return batch, codes[rows].astype(np.int64), weights[rows]

        runner = Runner.current()
        self.history_ = fit(
            net,
            load_batch,
            rows,
            self.schedule,
            seed=self.random_state,
            runner=runner,
            validation_rows=validation if len(validation) else None,
            checkpoint=runner.checkpoint(self._identity(net, pictures, codes, rows)),
        )

    def _identity(self, net: nn.Module, pictures: Pictures, codes: Codes, rows: Codes) -> str:
        """Of all that decides the result, so that only the same run is ever resumed."""
        frozen = [not weights.requires_grad for weights in net.parameters()]
        settings = (self.schedule, self.augment, self.class_weights, self.random_state, frozen)
        digest = hashlib.sha256(repr((__version__, settings, net)).encode())
        first_weights = (weights.numpy() for weights in net.state_dict().values())
        for array in chain([codes, rows], first_weights, pictures):
            digest.update(array.tobytes())
        return digest.hexdigest()[:24]


def _validation_split(codes: Codes, groups: Codes, seed: int) -> tuple[Codes, Codes]:
    """Of the inner splits that leave every class to learn, that which holds out most classes."""
    classes = codes.max() + 1
    splits = [
        split for split in inner_splits(codes, groups, seed) if len(set(codes[split[0]])) == classes
    ]
    no_validation = (np.arange(len(codes)), np.arange(0))
    return max(splits, key=lambda split: len(set(codes[split[1]])), default=no_validation)


@dataclass(eq=False, repr=False)
class FeatureSvm(_GraphClassifier):
    """A linear SVM on a frozen network's features. It takes the place of the last layer."""

    build: Build
    random_state: int = 0

    @torch.no_grad()
    def _learn(self, net: _Standardised, pictures: Pictures, codes: Codes, groups: Codes) -> None:
        *frozen, last = net.body.children()
        net.body, device, features = nn.Sequential(*frozen).eval(), best_device(), []
        net.to(device)
        for rows in np.array_split(np.arange(len(codes)), -(-len(codes) // 16)):
            Runner.current().stop_if_abandoned()
            features.append(net(torch.from_numpy(pictures.load(rows)).to(device)).cpu().numpy())
        scaler = StandardScaler()
        standard = scaler.fit_transform(np.concatenate(features))
        # The primal solver draws nothing from liblinear's generator, which all threads share.
        svm = LinearSVC(C=1 / standard.shape[1], class_weight="balanced", dual=False)
        weights, bias = unscaled_weights(svm.fit(standard, codes), scaler)
        bias = bias - scaler.mean_ @ weights
        last.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
        net.body = nn.Sequential(*frozen, last)
        net.cpu()
