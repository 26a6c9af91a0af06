"""Prediction against eager PyTorch, and training against a plain loop.

What bounds the misses: ONNX Runtime already does ResNet-18's and DINOv2's arithmetic at nearly the
processor's peak in 32 bits, and `benchmarks.quantisation` shows why 8 bits are not used. Four
fifths of `xray-chest`'s time goes on its encoder and on two passes of its thorax locator.
"""

import http.client
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import pleura
from benchmarks import densenet_peer, inputs
from benchmarks.server import Call, serving
from benchmarks.timing import ROOT, Comparison, best_times, command, python
from pleura.imaging.graphs import Graph
from pleura.learning.schedule import Schedule
from pleura.networks import embeddings
from pleura.networks.backbones import Transfer
from pleura.networks.export import export_graph
from pleura.networks.loop import Network, best_device, fit
from pleura.networks.multi_scale import multi_scale_network
from pleura.networks.segmentation import UNet
from pleura.runner import Runner

MODEL, PEER = "xray-chest", "Decoding and DenseNet-121 in eager PyTorch"
FILM = ROOT.parent / "shared/data/cxr-nih/images/00000002_000.jpg"
LARGE_SIZE = (2048, 2500)


def compare() -> Iterator[Comparison]:
    torch.set_num_threads(1)
    if FILM.exists():  # The model refuses synthetic films.
        yield from _chest_films()
    else:
        print(f"The rows of {MODEL} need {FILM}.", file=sys.stderr)
    yield from _frames()
    if best_device().type != "cpu":
        yield _training()


def _chest_films() -> Iterator[Comparison]:
    large, model = inputs.scratch() / "enlarged-film.jpg", pleura.load_model(MODEL)
    Image.open(FILM).resize(LARGE_SIZE).save(large, quality=90)
    with serving([MODEL]) as (_, address):
        for file in (FILM, large):
            job = "`{}`, a real film at {} x {}".format(MODEL, *Image.open(file).size)
            call = Call.of(Path(MODEL), file.read_bytes())
            with closing(http.client.HTTPConnection(address)) as connection:
                assert call.send(connection)["prediction"] == model.predict(file).prediction
                warm, served, theirs = best_times(
                    partial(model.predict, file),
                    partial(call.send, connection),
                    partial(densenet_peer.classify, file),
                    rounds=15,
                )
            yield Comparison(f"{job}: Python", PEER, warm, theirs, 3)
            yield Comparison(f"{job}: HTTP", PEER, served, theirs, 3)
            times = best_times(
                partial(command, "predict", MODEL, file),
                partial(python, densenet_peer.__file__, file),
            )
            yield Comparison(f"{job}: the command", "The same as a script", *times, 5)


def _frames() -> Iterator[Comparison]:
    """With random weights, which take as long as trained ones."""
    phase = partial(multi_scale_network, 5, 2, fusion="mid")
    networks = {
        "`phase-cnn`": (phase(width=8), 5, 128, 3),
        "`phase-cnn`, the paper's size": (phase(width=32), 5, 512, 3),
        "`wavelet-cnn`": (_transferred("resnet18", 224), 3, 224, 3),
        "`wavelet-cnn`, AlexNet": (_transferred("alexnet", 227), 3, 227, 3),
        "the `dinov2` embedding": (embeddings.Dinov2Maps(), 1, embeddings.SIDE, 3),
        "the U-Net": (UNet(), 1, 192, 2),
    }
    for name, (network, channels, side, target) in networks.items():
        frame = torch.randn(1, channels, side, side)
        graph = Graph(export_graph(network, frame))
        with torch.inference_mode():
            times = best_times(
                partial(graph.run, frame.numpy()), partial(network, frame), rounds=15, budget=1
            )
        yield Comparison(f"One frame through {name}", "Eager PyTorch", *times, target)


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
