"""The chest encoder: findings, their maps and general features, from the standard frame."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import Graph
from pleura.imaging.thorax import Thorax
from pleura.scans.scan import Picture

BUILT_IN_FILE = Path(__file__).with_name("chest_encoder.onnx")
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
_NIH_FILM = re.compile(r"(?<!\d)(000[0-3]\d{4})_\d{3}(?!\d)")
_NIH_PATIENT = re.compile(r"nih[-_ ]?(\d{1,8})", re.IGNORECASE)
_TBX_FILM = re.compile(r"(?<![a-z])tb\d{4}(?!\d)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Encoding:
    """What the encoder sees in one film. No logit is calibrated.

    `maps` holds a grid of logits over the standard frame for each of `FINDINGS`, and `logits`
    the log-mean-exp of each. `frontal` and `child` are logits too.
    """

    logits: NDArray[np.float32]
    maps: NDArray[np.float32]
    embedding: NDArray[np.float32]
    frontal: float
    child: float


class ChestEncoder:
    """An ONNX graph from the standard frame to maps. Other bytes raise `ValueError`."""

    def __init__(self, content: bytes) -> None:
        self._graph = Graph(content)
        match self._graph.output_shape:
            case (1, int(maps), rows, columns) if rows == columns == GRID and maps > FEATURES:
                self.channels = maps - FEATURES
            case _:
                raise ValueError("the graph is not a chest encoder")

    def encode(self, frame: Picture) -> Encoding:
        """Read the `frame` of a `Thorax`."""
        output = self._graph.run_as_declared(frame[None, None])[0]
        maps, features = output[:FRONTAL], output[FEATURES:]
        logits = np.log(np.exp(maps, dtype=float).mean(axis=(1, 2))).astype(np.float32)
        zones = [
            zone.mean((1, 2))
            for band in np.array_split(features[:, 1:], 3, axis=1)
            for zone in np.split(band, 2, axis=2)
        ]
        embedding = np.concatenate([*zones, features.max((1, 2)), logits])
        frontal, child = output[FRONTAL:LOG_AGE].mean((1, 2)).tolist()
        return Encoding(logits, maps, embedding, frontal, child)


def is_frontal_chest(thorax: Thorax, encoding: Encoding) -> bool:
    """Whether both networks take the picture for a frontal chest film."""
    return thorax.is_chest and encoding.frontal >= LEAST_FRONTAL


def part_of(patient: str) -> str:
    """The encoder's split: "test" for 15% of patients, "validation" for 12%, else "training"."""
    lot = int(hashlib.sha256(patient.encode()).hexdigest(), 16) % 100
    return "test" if lot < 15 else "validation" if lot < 27 else "training"


def may_have_trained_on(file: Path, patient: str) -> bool:
    """Whether a film is named as one of a patient on the training side of the encoder's split.

    ChestX-ray14 names a film by its patient's number. TBX11K has no patients, only film numbers.
    """
    if nih := _NIH_FILM.search(file.stem) or _NIH_PATIENT.fullmatch(patient):
        return part_of(f"nih-{int(nih[1])}") == "training"
    tbx = _TBX_FILM.search(file.stem)
    return bool(tbx and part_of(f"images/{tbx[0].lower()}.jpg") == "training")
