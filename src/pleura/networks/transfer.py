"""A pretrained network, with new layers for new classes."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pleura.errors import UsageError
from pleura.networks.backbones import IMAGENET, alexnet, timm_backbone
from pleura.networks.chance import Dropout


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
        return (self.body(pictures) - self.mean) / self.spread

    @torch.no_grad()
    def measure(self, pictures: Tensor) -> None:
        features = torch.cat([self.body.eval()(batch) for batch in pictures.split(8)])
        self.mean, self.spread = features.mean(0), features.std(0).mean().clamp(1e-6)


@dataclass(frozen=True, kw_only=True)
class Transfer:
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
            dense = [
                Dropout(m.p) if isinstance(m, nn.Dropout) else m for m in whole.classifier[:-1]
            ]
            body: nn.Module = nn.Sequential(
                whole.features, nn.Flatten(), *dense * keep_dense_layers
            )
        else:
            body = timm_backbone(self.backbone, self.weights, num_classes=0)
        allowance = self.retrained * sum(parameter.numel() for parameter in body.parameters())
        for parameter in reversed(list(body.parameters())):
            parameter.requires_grad = allowance > 0
            allowance -= parameter.numel()
        try:
            with torch.no_grad():
                return Pretrained(
                    body, body.eval()(torch.zeros(1, 3, self.side, self.side)).shape[1]
                )
        except (AssertionError, RuntimeError) as error:
            raise UsageError(
                f"{self.backbone} does not take pictures of {self.side} pixels. Set side to its "
                "own size, which is 227 for AlexNet and usually 224 otherwise."
            ) from error
