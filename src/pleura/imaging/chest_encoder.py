"""The chest encoder: findings, their maps and general features, from the standard frame."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import Graph
from pleura.imaging.resizing import resize
from pleura.imaging.thorax import FRAME_SIDE, Picture, Thorax

BUILT_IN_FILE = Path(__file__).with_name("chest_encoder.onnx")
HASHES_FILE = Path(__file__).with_name("chest_encoder.hashes.npy")
FINDINGS = (
    "abnormal",
    "tuberculosis",
    "atelectasis",
    "cardiomegaly",
    "effusion",
    "infiltration",
    "mass",
    "nodule",
    "pneumonia",
    "pneumothorax",
    "consolidation",
    "edema",
    "emphysema",
    "fibrosis",
    "pleural_thickening",
    "hernia",
)
GRID = 16
# The graph's maps: one for each finding, these three, which are averaged, and then the features.
FRONTAL, CHILD, LOG_AGE, FEATURES = range(len(FINDINGS), len(FINDINGS) + 4)
LEAST_FRONTAL = 0.0
SAME_FILM_BITS = 36


@dataclass(frozen=True, eq=False)
class Encoding:
    """What the encoder sees in one film. No logit is calibrated.

    `maps` holds a grid of logits over the standard frame for each of `FINDINGS`, and `logits`
    the log-mean-exp of each. `frontal` and `child` are logits too, and `age` is in years.
    """

    logits: NDArray[np.float32]
    maps: NDArray[np.float32]
    embedding: NDArray[np.float32]
    frontal: float
    child: float
    age: float


class ChestEncoder:
    """An ONNX graph from the standard frame to maps. Other bytes raise `ValueError`."""

    def __init__(self, content: bytes) -> None:
        self.content, self._graph = content, Graph(content)
        trial = self._graph.run(np.zeros((1, 1, FRAME_SIDE, FRAME_SIDE), np.float32))
        if trial.shape[2:] != (GRID, GRID) or trial.shape[1] <= FEATURES:
            raise ValueError("the graph is not a chest encoder")

    def encode(self, frame: Picture) -> Encoding:
        """Read the `frame` of a `Thorax`."""
        output = self._graph.run(frame[None, None])[0]
        maps, features = output[:FRONTAL], output[FEATURES:]
        logits = np.log(np.exp(maps, dtype=float).mean(axis=(1, 2))).astype(np.float32)
        zones = [
            zone.mean((1, 2))
            for band in np.array_split(features[:, 1:], 3, axis=1)
            for zone in np.split(band, 2, axis=2)
        ]
        embedding = np.concatenate([*zones, features.max((1, 2)), logits])
        frontal, child, log_age = output[FRONTAL:FEATURES].mean((1, 2)).tolist()
        return Encoding(logits, maps, embedding, frontal, child, float(np.exp(log_age)))


@cache
def built_in_encoder() -> ChestEncoder:
    """The encoder that ships with Pleura."""
    return ChestEncoder(BUILT_IN_FILE.read_bytes())


def is_frontal_chest(thorax: Thorax, encoding: Encoding) -> bool:
    """Whether both networks take the picture for a frontal chest film."""
    return thorax.is_chest and encoding.frontal >= LEAST_FRONTAL


def perceptual_hash(picture: Picture) -> NDArray[np.uint8]:
    """256 bits that survive resizing, compression and a change of contrast."""
    small = cv2.resize(resize(picture, 320, 320), (64, 64), interpolation=cv2.INTER_AREA)
    waves = cv2.dct(small)[1:17, 1:17]
    return np.packbits(waves > np.median(waves))


def is_training_film(picture: Picture) -> bool:
    """Whether the built-in encoder learnt this film's labels. A cropped copy is not recognised."""
    distances = np.bitwise_count(_training_hashes() ^ perceptual_hash(picture)).sum(axis=1)
    return bool(distances.min() <= SAME_FILM_BITS)


@cache
def _training_hashes() -> NDArray[np.uint8]:
    return np.load(HASHES_FILE)
