"""A pretrained network, with new layers for new classes."""

from dataclasses import dataclass

import torch
from torch import nn

from pleura.errors import UsageError
from pleura.networks.backbones import IMAGENET, alexnet, timm_backbone
from pleura.networks.chance import Dropout


@dataclass(frozen=True, kw_only=True)
class Transfer:
    backbone: str
    weights: str = IMAGENET
    side: int

    def features(self, *, keep_dense_layers: bool) -> tuple[nn.Module, int]:
        """The pretrained part, and the length of its output. Only AlexNet has dense layers."""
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
        try:
            with torch.no_grad():
                return body, body.eval()(torch.zeros(1, 3, self.side, self.side)).shape[1]
        except (AssertionError, RuntimeError) as error:
            raise UsageError(
                f"{self.backbone} does not take pictures of {self.side} pixels. Set side to its "
                "own size, which is 227 for AlexNet and usually 224 otherwise."
            ) from error

    def with_new_dense_layers(self, classes: int, *, hidden: int, dropout: float) -> nn.Module:
        """The paper's network: its convolutions, then two new hidden layers with dropout."""
        body, length = self.features(keep_dense_layers=False)
        return nn.Sequential(
            body,
            *(nn.Linear(length, hidden), nn.ReLU(), Dropout(dropout)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), Dropout(dropout)),
            nn.Linear(hidden, classes),
        )

    def with_new_output(self, classes: int) -> nn.Sequential:
        """Plain transfer learning: all but the last layer is kept."""
        body, length = self.features(keep_dense_layers=True)
        return nn.Sequential(body, nn.Linear(length, classes))
