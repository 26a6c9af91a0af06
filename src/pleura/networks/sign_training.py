"""Training the sign network that ships, on synthetic scenes alone. `make sign-network` runs it."""

import argparse
import logging
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from pleura.networks.export import export_graph
from pleura.networks.layers import convolution
from pleura.scans.simulator.scenes import MAPS, SHAPE, draw_scene

log = logging.getLogger(__name__)

SCENES, STEPS, BATCH = 18_000, 4500, 24
WIDTHS = (16, 24, 40, 64)
# The lines are thin, so their few cells must count for more.
_LOSS_WEIGHTS = torch.tensor([8, 6, 2, 1.5, 1.5, 0.3])[:, None, None]


class SignNetwork(nn.Module):
    """A small U-Net with attention at its coarsest level. Its logits have half the input's size."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.stem = convolution(1, WIDTHS[0], 2, 5)
        self.down = nn.ModuleList(
            nn.Sequential(convolution(a, b, 2), convolution(b, b)) for a, b in pairs
        )
        self.places = nn.Parameter(0.02 * torch.randn(SHAPE[0] * SHAPE[1] // 256, WIDTHS[-1]))
        self.attention = nn.Sequential(*(Block(WIDTHS[-1], 4, 2, qkv_bias=True) for _ in range(2)))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(pairs))
        self.up = nn.ModuleList(convolution(a, a) for a, _ in reversed(pairs))
        self.head = nn.Conv2d(WIDTHS[0], len(MAPS), 1)
        self.head.bias = nn.Parameter(torch.full((len(MAPS),), -3.0))

    def forward(self, frames: Tensor) -> Tensor:
        """A logit for each of `MAPS` in each cell."""
        levels = [self.stem(frames)]
        for down in self.down:
            levels.append(down(levels[-1]))
        maps = levels.pop()
        tokens = self.attention(maps.flatten(2).transpose(1, 2) + self.places)
        maps = tokens.transpose(1, 2).reshape(maps.shape)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            maps = up(levels.pop() + F.interpolate(narrow(maps), scale_factor=2, mode="bilinear"))
        return self.head(maps)


def train(scenes: int = SCENES, steps: int = STEPS) -> bytes:
    """The trained network as an ONNX graph."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    frames = torch.empty(scenes, 1, *SHAPE, dtype=torch.float16)
    truth = torch.empty(scenes, len(MAPS), SHAPE[0] // 2, SHAPE[1] // 2, dtype=torch.uint8)
    for row in range(scenes):
        frame, maps = map(torch.from_numpy, draw_scene(random))
        frames[row], truth[row] = frame, (255 * F.avg_pool2d(maps, 2)).round()
    network = SignNetwork().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps, pct_start=0.1)
    for step, rows in enumerate(torch.randint(scenes, (steps, BATCH))):
        seen, wanted = frames[rows].float(), truth[rows] / 255
        if step % 2:
            seen, wanted = seen.flip(3), wanted.flip(3)
        seen = seen.clamp(min=0) ** (0.25 * torch.randn(BATCH, 1, 1, 1)).exp()
        seen += 0.015 * torch.rand(BATCH, 1, 1, 1) * torch.randn_like(seen)
        loss = F.binary_cross_entropy_with_logits(network(seen), wanted, _LOSS_WEIGHTS)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            log.info("Step %d: loss %.3f", step, loss.item())
    return export_graph(network, torch.zeros(1, 1, *SHAPE))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    parser.parse_args().output.write_bytes(train())
