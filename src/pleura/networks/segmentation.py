"""Training either lung segmenter."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.imaging.lung_masks import LungMask
from pleura.learning.schedule import History, Schedule
from pleura.networks.chance import seeded
from pleura.networks.export import export_graph
from pleura.networks.films import FilmBatches
from pleura.networks.loop import Network, fit
from pleura.networks.mask_rcnn import MaskRcnn
from pleura.networks.unet import UNet
from pleura.runner import Runner

SIDE = 192
LUNGLESS_SHARE = 0.03


def train_graph(
    architecture: str,
    films: NDArray[np.uint8],
    masks: LungMask,
    schedule: Schedule,
    *,
    seed: int,
    runner: Runner,
    checkpoint: Path | None,
) -> tuple[bytes, History]:
    """The ONNX graph of a "unet" or a "mask-rcnn" trained on all of `films`."""
    torch.set_num_threads(runner.workers)
    with seeded(seed):
        network: Network = UNet() if architecture == "unet" else MaskRcnn(SIDE)
    batches, rows = FilmBatches(films, masks, SIDE, LUNGLESS_SHARE), np.arange(len(films))
    history = fit(network, batches, rows, schedule, seed=seed, runner=runner, checkpoint=checkpoint)
    return export_graph(network, torch.from_numpy(batches(rows[:1], None)[0])), history
