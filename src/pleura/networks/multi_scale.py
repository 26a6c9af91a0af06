"""The multi-scale residual network of the local-phase paper, with its three fusions."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from pleura.networks.layers import convolution

KERNELS = (3, 5, 7)

Fusion = Literal["early", "mid", "late"]


class _SubBlock(nn.Module):
    """Two convolutions and a skip, at half the size."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            convolution(inputs, outputs, 2, kernel), convolution(outputs, outputs, 1, kernel)[:-1]
        )
        # Pooled, since oneDNN crashes training a strided 1 x 1 convolution of few channels.
        halve = nn.AvgPool2d(2, ceil_mode=True)
        self.skip = nn.Sequential(halve, convolution(inputs, outputs, 1, 1)[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.skip(features)).relu()


class _Scales(nn.Module):
    """Three sub-blocks and a mean for each kernel size, joined as one vector."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        steps = list(pairwise((inputs, width, 2 * width, 4 * width)))
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_SubBlock(*step, kernel) for step in steps)) for kernel in KERNELS
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([block(features).mean((2, 3)) for block in self.blocks], 1)


class _EachImage(nn.ModuleList):
    """A module of its own for each input image, with their outputs joined."""

    def forward(self, pictures: Tensor) -> Tensor:
        return torch.cat(
            [part(pictures[:, index : index + 1]) for index, part in enumerate(self)], 1
        )


def multi_scale_network(images: int, classes: int, *, fusion: Fusion, width: int) -> nn.Sequential:
    """The images meet as pixels (early), as first feature maps (mid), or as final ones (late)."""

    def primary(inputs: int) -> nn.Module:
        return nn.Sequential(convolution(inputs, width, 2, 7), nn.MaxPool2d(2))

    vector = len(KERNELS) * 4 * width
    if fusion == "early":
        return nn.Sequential(primary(images), _Scales(width, width), nn.Linear(vector, classes))
    if fusion == "mid":
        maps = _EachImage(primary(1) for _ in range(images))
        return nn.Sequential(maps, _Scales(images * width, width), nn.Linear(vector, classes))
    vectors = _EachImage(nn.Sequential(primary(1), _Scales(width, width)) for _ in range(images))
    return nn.Sequential(vectors, nn.Linear(images * vector, classes))
