"""A network that is trained to classify pictures."""

import hashlib
from itertools import chain

import numpy as np
import torch
from torch import nn

from pleura.learning.folds import inner_splits
from pleura.learning.pictures import Pictures
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.learning.schedule import Schedule
from pleura.networks.augmentation import varied_channels
from pleura.networks.graph_classifier import Build, GraphClassifier, Standardised
from pleura.networks.loop import fit
from pleura.networks.transfer import Pretrained
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.version import __version__

FRAMES_MEASURED = 48


class NetworkClassifier(GraphClassifier):
    """Stops early on a fifth of the training patients. `augment` names the modality, if any."""

    def __init__(
        self,
        build: Build,
        schedule: Schedule,
        *,
        augment: Modality | None = None,
        class_weights: bool = True,
        random_state: int = 0,
    ) -> None:
        self.build = build
        self.schedule = schedule
        self.augment = augment
        self.class_weights = class_weights
        self.random_state = random_state

    def _learn(
        self, network: Standardised, pictures: Pictures, codes: Codes, groups: Codes
    ) -> None:
        rows, watched = _set_aside(codes, groups, self.random_state)
        self._watched = watched
        for part in network.modules():
            if isinstance(part, Pretrained):
                some = pictures.load(rows[:: -(-len(rows) // FRAMES_MEASURED)])
                part.measure(network.standardise(torch.from_numpy(some)))
        weights = np.ones(len(codes), np.float32)
        for side in (rows, watched) if self.class_weights else ():
            sizes = np.bincount(codes[side])
            weights[side] = len(side) / (np.count_nonzero(sizes) * sizes[codes[side]])

        def load_batch(rows: Codes, random: np.random.Generator | None) -> tuple[np.ndarray, ...]:
            batch = pictures.load(rows)
            if random and self.augment:
                batch = np.stack([varied_channels(one, self.augment, random) for one in batch])
            return batch, codes[rows].astype(np.int64), weights[rows]

        runner = Runner.current()
        self.history_ = fit(
            network,
            load_batch,
            rows,
            self.schedule,
            seed=self.random_state,
            runner=runner,
            watched_rows=watched if len(watched) else None,
            checkpoint=runner.checkpoint(self._identity(network, pictures, codes, rows)),
        )

    def _held_out(self, samples: Samples) -> tuple[Codes, Probabilities]:
        """The patients set aside, since training again for each inner fold would take too long."""
        if not len(self._watched):
            return self._watched, np.empty((0, len(self.classes_)))
        return self._watched, self.predict_proba(samples[self._watched])

    def _identity(self, network: nn.Module, pictures: Pictures, codes: Codes, rows: Codes) -> str:
        """Of all that decides the result, so that only the same run is ever resumed."""
        frozen = [not weights.requires_grad for weights in network.parameters()]
        settings = (self.schedule, self.augment, self.class_weights, self.random_state, frozen)
        digest = hashlib.sha256(repr((__version__, settings, network)).encode())
        first_weights = (weights.numpy() for weights in network.state_dict().values())
        for array in chain([codes, rows], first_weights, pictures):
            digest.update(array.tobytes())
        return digest.hexdigest()[:24]


def _set_aside(codes: Codes, groups: Codes, seed: int) -> tuple[Codes, Codes]:
    """The inner split that watches the most classes, of those that leave every class to learn."""
    classes = codes.max() + 1
    splits = [
        split for split in inner_splits(codes, groups, seed) if len(set(codes[split[0]])) == classes
    ]
    unwatched = (np.arange(len(codes)), np.arange(0))
    return max(splits, key=lambda split: len(set(codes[split[1]])), default=unwatched)
