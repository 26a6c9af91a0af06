"""Prediction against eager PyTorch on the same network, and training against a plain loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.timing import Comparison, best_times
from pleura.imaging.graphs import Graph
from pleura.learning.schedule import Schedule
from pleura.networks.backbones import Transfer
from pleura.networks.loop import Network, best_device, export_graph, fit
from pleura.networks.multi_scale import multi_scale_network
from pleura.networks.segmentation import UNet
from pleura.runner import Runner


def compare() -> Iterator[Comparison]:
    torch.set_num_threads(1)
    networks = {
        "`phase-cnn`": (multi_scale_network(5, 2, fusion="mid", width=8), 5, 128),
        "`phase-cnn`, the paper's size": (
            multi_scale_network(5, 2, fusion="mid", width=32),
            5,
            512,
        ),
        "`wavelet-cnn`": (_transferred("resnet18", 224), 3, 224),
        "`wavelet-cnn`, AlexNet": (_transferred("alexnet", 227), 3, 227),
        "the U-Net": (UNet(), 1, 192),
    }
    for name, (network, channels, side) in networks.items():
        frame = torch.randn(1, channels, side, side)
        graph = Graph(export_graph(network, frame))
        with torch.inference_mode():
            times = best_times(
                partial(graph.run, frame.numpy()), partial(network, frame), rounds=15
            )
        yield Comparison(f"One frame through {name}", "Eager PyTorch", *times, 2)
    if best_device().type != "cpu":
        yield _training()


def _transferred(backbone: str, side: int) -> torch.nn.Module:
    transfer = Transfer(backbone=backbone, weights="random", side=side)
    return transfer.with_new_dense_layers(2, hidden=512, dropout=0.5)


class _PaperNetwork(Network):
    def __init__(self) -> None:
        super().__init__()
        self.body = multi_scale_network(5, 2, fusion="mid", width=32)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.body(batch[0]), batch[1])


def _training(frames: int = 256, batch_size: int = 16) -> Comparison:
    pictures = np.random.default_rng(0).random((frames, 5, 512, 512), np.float32)
    rows, device = np.arange(frames), best_device()

    def load_batch(rows: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        return pictures[rows], rows % 2

    def plain() -> None:
        network = _PaperNetwork().to(device)
        optimiser = torch.optim.Adam(network.parameters(), 1e-5)
        for batch in np.split(rows, frames // batch_size):
            loss = network.loss(
                *(torch.from_numpy(part).to(device) for part in load_batch(batch, None))
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()

    def ours() -> None:
        schedule = Schedule(epochs=1, batch_size=batch_size, learning_rate=1e-5)
        fit(_PaperNetwork(), load_batch, rows, schedule, seed=0, runner=Runner(progress=False))

    job = f"Training on {frames} frames of 512 x 512, {device.type}"
    return Comparison(job, "A plain float32 loop", *best_times(ours, plain, rounds=3), 2)
