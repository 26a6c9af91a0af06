"""The `embedding` setting, from what the user typed to a graph."""

import os
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Annotated

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from pleura.cache import Cache
from pleura.errors import PleuraError
from pleura.extras import needing_extra
from pleura.imaging.graphs import Embedder
from pleura.recipes.settings import FROM_MODEL_FILE

IF_AT_HAND, DINOV2 = "auto", "dinov2"
_DINOV2_ON_THE_HUB = "facebook/dinov2-small"


def _validate(value: object, info: ValidationInfo) -> Embedder | str | None:
    if value is None or isinstance(value, Embedder):
        return value
    if isinstance(value, bytes):
        return Embedder(value)
    if info.context == FROM_MODEL_FILE or not isinstance(value, str | os.PathLike):
        raise ValueError(f"must be none, {IF_AT_HAND}, {DINOV2} or a file of its weights")
    if (word := str(value).lower()) in ("none", IF_AT_HAND, DINOV2):
        return None if word == "none" else word
    if not os.path.isfile(value):  # noqa: PTH113
        raise ValueError(f"{value} is not none, {IF_AT_HAND}, {DINOV2} or a file")
    return os.fspath(value)


def _serialise(value: Embedder | str | None, info: SerializationInfo) -> object:
    """The graph itself for a model file, so that it predicts offline on the core install."""
    if not isinstance(value, Embedder):
        return value or ("none" if info.mode_is_json() else None)
    return f"{DINOV2} sha256:{value.digest}" if info.mode_is_json() else value.content


Embedding = Annotated[
    Embedder | str | None,
    PlainValidator(_validate),
    PlainSerializer(_serialise),
    Field(
        description=f"{DINOV2}, which is downloaded; its model.safetensors; none; or {IF_AT_HAND}: "
        f"{DINOV2} if the deep extra is installed and it can be had."
    ),
]


def fetch_embedder(wanted: Embedder | str | None) -> Embedder | None:
    """The graph that the setting names, downloaded and converted if need be."""
    if not isinstance(wanted, str):
        return wanted
    if wanted != IF_AT_HAND:
        return _converted(_DINOV2_ON_THE_HUB if wanted == DINOV2 else wanted)
    with suppress(PleuraError):  # The report then says that none was used.
        return _converted(_DINOV2_ON_THE_HUB) if find_spec("timm") else None
    return None


@lru_cache(maxsize=1)
def _converted(source: str) -> Embedder:
    # Converting takes PyTorch and ten seconds. A file of the user's may have changed since.
    cache = Cache("embedder") if source == _DINOV2_ON_THE_HUB else None
    if cache and (stored := cache.load(DINOV2)):
        return Embedder(stored["graph"].tobytes())
    with needing_extra("deep", "A pretrained embedding"):
        from pleura.networks.backbones import dinov2_graph
    graph = dinov2_graph(source)
    if cache:
        cache.store(DINOV2, {"graph": np.frombuffer(graph, np.uint8)})
    return Embedder(graph)
