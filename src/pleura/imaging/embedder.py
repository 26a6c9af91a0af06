"""A pretrained network's description of a picture, patch by patch."""

import hashlib
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import Graph

MAX_SIDE = 1024


class Embedder:
    """An ONNX graph from a square grey picture to maps. Other bytes raise `ValueError`."""

    def __init__(self, content: bytes) -> None:
        self.content, self._graph = content, Graph(content)
        self.side = self._graph.square_side(MAX_SIDE)
        trial = self.maps(np.zeros((self.side, self.side), np.float32))
        if trial.ndim != 3:
            raise ValueError("the graph does not give maps")
        self.channels = len(trial)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Embedder) and self.content == other.content

    def __hash__(self) -> int:
        return hash(self.content)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    def maps(self, picture: NDArray[np.float32]) -> NDArray[np.float32]:
        """(channels, patches, patches), for a picture in [0, 1] of `side` pixels."""
        return self._graph.run(picture[None, None])[0]
