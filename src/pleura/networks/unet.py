"""A U-Net small enough to ship, and to run in a few milliseconds on one core."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from pleura.imaging.lung_masks import LUNGS
from pleura.networks.layers import convolution
from pleura.networks.loop import Network

WIDTHS = (16, 32, 48, 80, 128)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class UNet(Network):
    """(n, 1, side, side) to each lung's logits at half that size. `side` is a multiple of 32.

    A lung's edge is smooth, so enlarged logits lose little, and the full-size level that would
    take most of the time is left out. Skips are added rather than joined, for the same reason.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                convolution(inputs, width, stride=2, kernel=5 if depth == 0 else 3),
                *(_Residual(width) for _ in range(1 if depth < 2 else 2)),
            )
            for depth, (inputs, width) in enumerate(pairwise((1, *WIDTHS)))
        )
        steps = list(pairwise(reversed(WIDTHS)))
        self.narrow = nn.ModuleList(convolution(wide, width, kernel=1) for wide, width in steps)
        self.up = nn.ModuleList(convolution(width, width) for _, width in steps)
        self.head = nn.Conv2d(WIDTHS[0], len(LUNGS), 1)

    def forward(self, pictures: Tensor) -> Tensor:
        skips = [pictures]
        for level in self.down:
            skips.append(level(skips[-1]))
        features = skips.pop()
        for narrow, level in zip(self.narrow, self.up, strict=True):
            enlarged = functional.interpolate(narrow(features), scale_factor=2.0, mode="bilinear")
            features = level(enlarged + skips.pop())
        return self.head(features)

    def loss(self, *batch: Tensor) -> Tensor:
        """Cross-entropy plus one minus soft Dice."""
        pictures, masks = batch
        logits = self(pictures).float()
        truth = functional.avg_pool2d(masks.float(), 2)
        chances = logits.sigmoid()
        overlap = (2 * (chances * truth).sum((2, 3)) + 100) / ((chances + truth).sum((2, 3)) + 100)
        return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - overlap.mean()
