"""Pretrained networks: loading them, and giving them new layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torchvision import models

from pleura.errors import PleuraError, UsageError
from pleura.networks.loop import Dropout

IMAGENET, RANDOM = "imagenet", "random"


def timm_backbone(name: str, weights: str = IMAGENET, **options: Any) -> nn.Module:
    """ImageNet weights come from Hugging Face, or from its local cache."""
    file = {} if weights in (IMAGENET, RANDOM) else {"file": weights}
    with reported(name, weights, "huggingface.co"):
        if file:  # Once the head is changed, timm no longer minds a file that fits nowhere.
            timm.models.load_checkpoint(timm.create_model(name), weights, strict=True)
        return timm.create_model(name, weights != RANDOM, pretrained_cfg_overlay=file, **options)


def alexnet(weights: str = IMAGENET) -> models.AlexNet:
    """ImageNet weights come from torchvision's download. A file is in torchvision's layout."""
    with reported("alexnet", weights, "download.pytorch.org"):
        network = models.alexnet(weights="DEFAULT" if weights == IMAGENET else None)
        if weights not in (IMAGENET, RANDOM):
            network.load_state_dict(torch.load(weights, "cpu", weights_only=True))
        return network


@contextmanager
def reported(name: str, weights: str, host: str) -> Iterator[None]:
    """Turn any failure to load weights into an error that says what to check."""
    try:
        yield
    except Exception as error:  # Whatever the download, the name or the file raised.
        cause = str(error).partition("\n")[0][:200]
        advice = f"Check the name, and that {host} can be reached, or set weights=FILE"
        raise PleuraError(
            f"The network {name!r} could not be loaded with the weights {weights!r} ({cause}). "
            f"{advice if weights == IMAGENET else 'Check that both names are right'}."
        ) from error


class Pretrained(nn.Module):
    """A backbone whose features come out centred and of unit size, once they are measured.

    A small cohort gives too few steps for new layers to find that scale by themselves.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, length: int) -> None:
        super().__init__()
        self.body, self.length = body, length
        self.register_buffer("mean", torch.zeros(length))
        self.register_buffer("spread", torch.ones(()))

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation keeps ImageNet's statistics. Small batches give noisy ones."""
        super().train(mode)
        for module in self.body.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, pictures: Tensor) -> Tensor:
        """Standardised features, a row a picture."""
        return (self.body(pictures) - self.mean) / self.spread

    @torch.no_grad()
    def measure(self, pictures: Tensor) -> None:
        """Take the features' mean and spread from these training pictures."""
        features = torch.cat([self.body.eval()(batch) for batch in pictures.split(8)])
        self.mean, self.spread = features.mean(0), features.std(0).mean().clamp(1e-6)


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """Builds classifiers on a pretrained backbone, for transfer learning."""

    backbone: str
    weights: str = IMAGENET
    side: int
    retrained: float = 1
    """The share of the backbone's weights, counted from its output, that may change."""

    def with_new_dense_layers(self, classes: int, *, hidden: int, dropout: float) -> nn.Module:
        """The paper's network: its convolutions, then two new hidden layers with dropout."""
        features = self._features(keep_dense_layers=False)
        return nn.Sequential(
            features,
            *(nn.Linear(features.length, hidden), nn.ReLU(), Dropout(dropout)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), Dropout(dropout)),
            nn.Linear(hidden, classes),
        )

    def with_new_output(self, classes: int) -> nn.Sequential:
        """Plain transfer learning: all but the last layer is kept."""
        features = self._features(keep_dense_layers=True)
        return nn.Sequential(features, nn.Linear(features.length, classes))

    def _features(self, *, keep_dense_layers: bool) -> Pretrained:
        """Only AlexNet has dense layers to keep."""
        if self.backbone == "alexnet":
            whole = alexnet(self.weights)
            kept = whole.classifier[:-1] if keep_dense_layers else []
            dense = [Dropout(m.p) if isinstance(m, nn.Dropout) else m for m in kept]
            body: nn.Module = nn.Sequential(whole.features, nn.Flatten(), *dense)
        else:
            body = timm_backbone(self.backbone, self.weights, num_classes=0)
        allowance = self.retrained * sum(parameter.numel() for parameter in body.parameters())
        for parameter in reversed(list(body.parameters())):
            parameter.requires_grad = allowance > 0
            allowance -= parameter.numel()
        try:
            with torch.no_grad():
                features = body.eval()(torch.zeros(1, 3, self.side, self.side))
            return Pretrained(body, features.shape[1])
        except (AssertionError, RuntimeError) as error:
            raise UsageError(
                f"{self.backbone} does not take pictures of {self.side} pixels. Set side to its "
                "own size, which is 227 for AlexNet and usually 224 otherwise."
            ) from error
