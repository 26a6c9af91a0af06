"""Kinds of setting that recipes share."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Annotated, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    SerializationInfo,
    ValidationInfo,
)

from pleura.errors import PleuraError
from pleura.extras import needing_extra
from pleura.imaging.graphs import Embedder
from pleura.imaging.segmenter import (
    BUILT_IN,
    Segmenter,
    built_in_segmenter,
    checked_segmenter,
    load_segmenter,
)

FIT_ONLY = object()
"""Marks a setting that `extract` never reads, so that changing it keeps the cache."""
FROM_MODEL_FILE = "from a model file"
"""The validation context in which a setting may not name another file."""

EqualOrEmpirical = Annotated[
    Literal["equal", "empirical"],
    Field(description="'equal', or 'empirical' to favour the classes commoner in training."),
    FIT_ONLY,
]
FrameCount = Annotated[
    int, Field(ge=1, le=100, description="Frames taken from a clip, at equal intervals.")
]
Slices = Annotated[
    int,
    Field(
        ge=1,
        le=2000,
        description="The usual length of a CT series. Every slice with lung is judged, and the "
        "evidence of a longer series is discounted for its many chances to look ill.",
    ),
    FIT_ONLY,
]
FilmSide = Annotated[
    int, Field(ge=64, le=2048, description="The film is squeezed to a square of this many pixels.")
]


def word_none(value: object) -> object:
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value


def split_words(value: object) -> object:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


Shares = Annotated[
    tuple[Annotated[float, Field(gt=0, le=1)], ...],
    BeforeValidator(split_words),
    Field(min_length=1, max_length=8),
]


Views = Annotated[
    tuple[Literal["PA", "AP", "lateral", "oblique", "decubitus", "lordotic"], ...],
    BeforeValidator(split_words),
]


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= span[0] < span[1] <= 150:
        raise ValueError("must be the youngest and the oldest age in years, such as 0-12")
    return span


AgeRange = Annotated[
    tuple[float, float],
    BeforeValidator(lambda value: value.split("-") if isinstance(value, str) else value),
    AfterValidator(_rising),
]


def _split_regions(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [region.split(",") for region in value.split(";") if region.strip()]


Regions = Annotated[
    tuple[tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt], ...],
    BeforeValidator(_split_regions),
    Field(max_length=100),
]
"""Rectangles, typed as `left,top,width,height;left,top,width,height`."""


def _to_segmenter(value: object, info: ValidationInfo) -> Segmenter | None:
    if value is None or isinstance(value, Segmenter):
        return value
    if isinstance(value, bytes):
        return checked_segmenter(value)
    if info.context == FROM_MODEL_FILE or not isinstance(value, str | os.PathLike):
        raise ValueError(f"must be none, {BUILT_IN} or a segmenter's file")
    return None if str(value).lower() == "none" else load_segmenter(value)


def _from_segmenter(segmenter: Segmenter | None, info: SerializationInfo) -> object:
    """The graph itself for a model file, so that it never depends on a later release's."""
    if not info.mode_is_json():
        return segmenter and segmenter.content
    if segmenter is None or segmenter == built_in_segmenter():
        return BUILT_IN if segmenter else "none"
    return f"sha256:{hashlib.sha256(segmenter.content).hexdigest()[:16]}"


Lungs = Annotated[
    Segmenter | None,
    PlainValidator(_to_segmenter),
    PlainSerializer(_from_segmenter),
    Field(
        validate_default=True,
        description=f"Descriptor only at the lungs, found by {BUILT_IN} or FILE.onnx; or none. "
        "A manifest's masks come first.",
    ),
]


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
    if not isinstance(wanted, str):
        return wanted
    if wanted != IF_AT_HAND:
        return _converted(_DINOV2_ON_THE_HUB if wanted == DINOV2 else wanted)
    with suppress(PleuraError):  # The report then says that none was used.
        return _converted(_DINOV2_ON_THE_HUB) if find_spec("timm") else None
    return None


@lru_cache(maxsize=1)
def _converted(source: str) -> Embedder:
    from pleura.cache import Cache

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
