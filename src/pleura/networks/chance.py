"""Randomness that stays each network's own while folds train side by side."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch
from torch import Tensor, nn

_global_generator = Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch draws new weights from one generator for all threads, so build one at a time."""
    with _global_generator:
        torch.manual_seed(seed)
        yield


def reseed(network: nn.Module, seed: int) -> None:
    # Mask R-CNN samples its proposals from the global generator. It is trained alone.
    with seeded(seed):
        for index, module in enumerate(network.modules()):
            if isinstance(module, Dropout):
                module.generator.manual_seed(seed + index)


class Dropout(nn.Module):
    def __init__(self, share: float) -> None:
        super().__init__()
        self.share, self.generator = share, torch.Generator()

    def extra_repr(self) -> str:
        return str(self.share)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        kept = torch.rand(features.shape, generator=self.generator) >= self.share
        return features * kept.to(features.device) / (1 - self.share)
