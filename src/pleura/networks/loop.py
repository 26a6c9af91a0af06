"""The one training loop, and its seeding."""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pleura.errors import PleuraError
from pleura.learning.samples import Codes
from pleura.learning.schedule import History, Schedule
from pleura.outputs import written_whole
from pleura.runner import Runner

LoadBatch = Callable[[Codes, np.random.Generator | None], Sequence[NDArray[Any]]]
"""The arrays of some rows, augmented if given a generator."""

WARM_UP_SHARE = 0.05
LARGEST_GRADIENT = 10.0
MOMENTUM = 0.9
SECONDS_BETWEEN_SAVES = 20
_global_generator = Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch draws new weights from one generator for all threads, so build one at a time."""
    with _global_generator:
        torch.manual_seed(seed)
        yield


def _reseed(network: nn.Module, seed: int) -> None:
    # Mask R-CNN samples its proposals from the global generator. It is trained alone.
    with seeded(seed):
        for index, module in enumerate(network.modules()):
            if isinstance(module, Dropout):
                module.generator.manual_seed(seed + index)


class Dropout(nn.Module):
    """Dropout with a generator of its own, so that folds in threads stay reproducible."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share, self.generator = share, torch.Generator()

    def extra_repr(self) -> str:
        """Puts the rate in a checkpoint's identity."""
        return str(self.share)

    def forward(self, features: Tensor) -> Tensor:
        """Zero a share of the features, in training only."""
        if not self.training:
            return features
        kept = torch.rand(features.shape, generator=self.generator) >= self.share
        return features * kept.to(features.device) / (1 - self.share)


class Network(nn.Module):
    """`forward` is what is exported, and `loss` what is trained."""

    def take_accuracy(self) -> list[float]:
        """The share that `loss` found right since the last call. Empty, unless it classifies."""
        return []

    @abstractmethod
    def loss(self, *batch: Tensor) -> Tensor:
        """The mean loss on the arrays that `LoadBatch` gives."""


def best_device() -> torch.device:
    """A GPU if there is one, or else the processor."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fit(
    network: Network,
    load_batch: LoadBatch,
    rows: Codes,
    schedule: Schedule,
    *,
    seed: int,
    runner: Runner,
    validation_rows: Codes | None = None,
    checkpoint: Path | None = None,
) -> History:
    """Train `network` in place, and leave it on the CPU, ready to predict.

    With `validation_rows`, which are never trained on, it stops when their loss stops falling, and
    keeps the best weights. With a `checkpoint`, an interrupted run goes on from its last save.
    """
    trainer = _Trainer(network, load_batch, schedule, best_device(), runner)
    if checkpoint and checkpoint.exists():
        trainer.restore(checkpoint)
    history, saved = trainer.history, time.monotonic()
    with runner.bar("Training epochs", schedule.epochs, done=len(history.training)) as advance:
        while not history.finished(schedule):
            trainer.train_epoch(rows, seed)
            if validation_rows is not None:
                trainer.validate(validation_rows)
            due = time.monotonic() - saved >= SECONDS_BETWEEN_SAVES or history.finished(schedule)
            if checkpoint and due:
                trainer.save(checkpoint)
                saved = time.monotonic()
            advance()
    if trainer.best_weights:
        network.load_state_dict(trainer.best_weights)
    network.cpu().eval()
    return history


@dataclass
class _Trainer:
    network: Network
    load_batch: LoadBatch
    schedule: Schedule
    device: torch.device
    runner: Runner
    history: History = field(default_factory=History)
    best_weights: dict[str, Tensor] | None = None

    def __post_init__(self) -> None:
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        trained = [weights for weights in self.network.parameters() if weights.requires_grad]
        decay = self.schedule.weight_decay
        self.optimiser = (
            torch.optim.SGD(trained, momentum=MOMENTUM, weight_decay=decay)
            if self.schedule.optimiser == "sgd"
            else torch.optim.AdamW(trained, weight_decay=decay, fused=True)
        )
        # Half precision pays on a GPU, but is slower than float32 on most laptops' processors.
        self.mixed = self.device.type != "cpu"
        self.scaler = torch.GradScaler(self.device.type, enabled=self.mixed)

    def train_epoch(self, rows: Codes, seed: int) -> None:
        # Seeded by epoch, so that a resumed run repeats an unbroken one.
        epoch = len(self.history.training)
        random = np.random.default_rng([seed, epoch])
        _reseed(self.network, int(random.integers(2**62)))
        self.network.train()
        batches = self._batches(random.permutation(rows))
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(batches):
            self._set_rate((epoch + (step + 0.5) / len(batches)) / self.schedule.epochs)
            loss = self._loss(batch, random)
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            total += loss.detach() * len(batch)
        if not total.isfinite():
            raise PleuraError("Training diverged. Lower the learning rate.")
        self.history.training.append(total.item() / len(rows))
        self.history.training_accuracy += self.network.take_accuracy()

    @torch.no_grad()
    def validate(self, rows: Codes) -> None:
        self.network.eval()
        total = sum(self._loss(batch, None).item() * len(batch) for batch in self._batches(rows))
        self.history.validation.append(total / len(rows))
        self.history.validation_accuracy += self.network.take_accuracy()
        if self.history.epochs_since_best == 0:
            self.best_weights = copy.deepcopy(self.network.state_dict())

    def save(self, path: Path) -> None:
        state = {name: part.state_dict() for name, part in self._parts()}
        # A full disk costs only the means to resume. PyTorch reports it as a RuntimeError.
        with (
            suppress(PleuraError, RuntimeError),
            written_whole(path, force=True) as file,
        ):
            torch.save(state | {"history": vars(self.history), "best": self.best_weights}, file)

    def restore(self, path: Path) -> None:
        try:
            state = torch.load(path, self.device, weights_only=True)
            history = History(**state["history"])
        except Exception:  # A damaged checkpoint costs only the epochs that it held.
            return
        for name, part in self._parts():
            if state[name]:
                part.load_state_dict(state[name])
        self.history, self.best_weights = history, state["best"]

    def _parts(self) -> Iterator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in ("network", "optimiser", "scaler"))

    def _batches(self, rows: Codes) -> list[Codes]:
        """Of nearly equal size, since a last batch of one would upset batch normalisation."""
        return np.array_split(rows, math.ceil(len(rows) / self.schedule.batch_size))

    def _loss(self, rows: Codes, random: np.random.Generator | None) -> Tensor:
        self.runner.stop_if_abandoned()
        batch = [torch.from_numpy(part).to(self.device) for part in self.load_batch(rows, random)]
        with torch.autocast(self.device.type, torch.float16, enabled=self.mixed):
            return self.network.loss(*batch)

    def _set_rate(self, progress: float) -> None:
        rate = self.schedule.learning_rate
        if self.schedule.annealed:
            rate *= min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
