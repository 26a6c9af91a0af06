"""The sign network: a map of each sign, from a frame of depth by ray.

It learnt from synthetic scenes alone. See `networks/sign_training.py`.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pleura.features.signs.grid import DEPTHS, RAYS
from pleura.imaging.graphs import Graph
from pleura.scans.scan import Frames, Picture


class SignMaps(NamedTuple):
    """For each sign, its probability in each cell."""

    pleura: Picture
    a_lines: Picture
    b_lines: Picture
    consolidation: Picture
    effusion: Picture
    organ: Picture
    """That the picture is of something other than lung."""


def sign_maps(frames: Frames) -> SignMaps:
    """The mean over a `Sample`'s frames. Every second is mirrored, so that their errors differ."""
    narrow = frames.reshape(-1, 1, 1, DEPTHS, RAYS // 2, 2).mean(axis=-1).clip(0)
    narrow[1::2] = narrow[1::2, ..., ::-1]
    logits = np.stack([_graph().run(frame)[0] for frame in narrow], axis=1)
    logits[:, 1::2] = logits[:, 1::2, :, ::-1]
    means = (0.5 + 0.5 * np.tanh(logits / 2)).mean(axis=1)
    return SignMaps(*(np.asarray(cv2.resize(one, (RAYS, DEPTHS)), np.float32) for one in means))


@cache
def _graph() -> Graph:
    return Graph(Path(__file__).with_suffix(".onnx").read_bytes())
