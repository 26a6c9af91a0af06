"""How a network is to be trained, and how its training went. Neither needs PyTorch."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings of the training loop."""

    epochs: int
    batch_size: int
    learning_rate: float
    optimiser: Literal["adamw", "sgd"] = "adamw"
    weight_decay: float = 0.01
    annealed: bool = True
    """Warm the learning rate up, then lower it to nothing along a cosine."""
    patience: int = 10
    """Epochs without a better loss on the validation set, before training stops."""


@dataclass
class History:
    """The mean loss in each epoch, and for a classifier the share of frames that were right."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    training_accuracy: list[float] = field(default_factory=list)
    validation_accuracy: list[float] = field(default_factory=list)

    @property
    def epochs_since_best(self) -> int:
        """Epochs since the lowest validation loss."""
        losses = self.validation
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    def finished(self, schedule: Schedule) -> bool:
        """Whether the epochs or the patience have run out."""
        return len(self.training) >= schedule.epochs or self.epochs_since_best >= schedule.patience
