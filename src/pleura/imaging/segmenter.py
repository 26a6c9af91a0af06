"""Finding the lungs on a frontal chest film."""

import json
import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pleura.errors import ModelFileError
from pleura.imaging.checks import Floats
from pleura.imaging.graphs import Graph, standardised_square
from pleura.imaging.lung_masks import LUNGS, LungMask, implausibility, largest_piece

BUILT_IN = "built-in"
BUILT_IN_FILE = Path(__file__).with_name("lung_unet.onnx")
FORMAT = 1
CARD_KEY = "pleura.segmenter"
MAX_BYTES = 512 * 2**20
MAX_SIDE = 2048


@dataclass(frozen=True)
class Segmenter:
    """An ONNX graph from a standardised square film to two maps, positive inside each lung.

    Bytes that are not such a graph raise `ValueError`.
    """

    content: bytes = field(repr=False)

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.content)

    @cached_property
    def card(self) -> dict[str, Any]:
        """How it was trained and how well it did, with the credit for its data."""
        card = json.loads(self._graph.metadata.get(CARD_KEY, "{}"))
        if not isinstance(card, dict) or not isinstance(card.get("format"), int):
            raise ValueError("it has no segmenter's card")
        if card["format"] > FORMAT:
            raise ValueError("it is from a newer Pleura; upgrade Pleura to use it")
        return card

    def segment(self, frame: Floats, shape: tuple[int, int] | None = None) -> tuple[LungMask, str]:
        """The mask at `shape` (the frame's own by default), and why not to trust it, if so."""
        side = self._graph.square_side(MAX_SIDE)
        maps = self._graph.run(standardised_square(frame, side)[None, None])
        if maps.ndim != 4 or maps.shape[:2] != (1, len(LUNGS)):
            raise ValueError("the graph does not give a map for each lung")
        mask = np.zeros(shape or frame.shape, np.uint8)
        for value, scores in zip(LUNGS.values(), maps[0], strict=True):
            mask[largest_piece(cv2.resize(scores, mask.shape[::-1]) > 0)] = value
        return mask, implausibility(mask)


def load_segmenter(source: str | os.PathLike[str] = BUILT_IN) -> Segmenter:
    """The U-Net that ships with Pleura, or a file from `pleura train-segmenter`."""
    if source == BUILT_IN:
        return built_in_segmenter()
    path = Path(source)
    if not path.is_file():
        raise ModelFileError(f"{path}: no such segmenter. Give a .onnx file, or '{BUILT_IN}'.")
    if path.stat().st_size > MAX_BYTES:
        raise ModelFileError(f"{path}: a segmenter may be at most {MAX_BYTES // 2**20} MB.")
    try:
        return checked_segmenter(path.read_bytes())
    except ValueError as error:
        raise ModelFileError(f"{path} cannot be used as a segmenter: {error}.") from error


def checked_segmenter(content: bytes) -> Segmenter:
    """Try foreign bytes now, so that they cannot fail on a patient's film."""
    if content == built_in_segmenter().content:
        return built_in_segmenter()
    segmenter = Segmenter(content)
    if segmenter.card:
        segmenter.segment(np.zeros((8, 8), np.float32))
    return segmenter


@cache
def built_in_segmenter() -> Segmenter:
    """The U-Net that ships with Pleura, loaded once."""
    return Segmenter(BUILT_IN_FILE.read_bytes())
