"""Kinds of setting that recipes share."""

import hashlib
import os
from typing import Annotated, Any, Literal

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

from pleura.imaging import segmenter as segmenters
from pleura.imaging.segmenter import BUILT_IN, Segmenter

FIT_ONLY = object()
"""Marks a setting that `extract` never reads, so that changing it keeps the cache."""
FROM_MODEL_FILE = "from a model file"
"""The validation context in which a setting may not name another file."""


def bounded(least: float, most: float, description: str) -> Any:
    """The inclusive bounds of a setting that several recipes have, and its help text."""
    return Field(ge=least, le=most, description=description)


_PRIORS = "'equal', or 'empirical' to favour the classes commoner in training."
_SLICES = (
    "The usual length of a CT series. Every slice with lung is judged, and the "
    "evidence of a longer series is discounted for its many chances to look ill."
)
_TOP_SHARE = "The share of `slices`, the least normal of a series, whose mean is its answer."
EqualOrEmpirical = Annotated[Literal["equal", "empirical"], Field(description=_PRIORS), FIT_ONLY]
FrameCount = Annotated[int, bounded(1, 100, "Frames taken from a clip, at equal intervals.")]
Slices = Annotated[int, bounded(1, 2000, _SLICES), FIT_ONLY]
TopShare = Annotated[float, Field(gt=0, le=1, description=_TOP_SHARE), FIT_ONLY]
FilmSide = Annotated[int, bounded(64, 2048, "The side of the square that the film is squeezed to.")]


def _word_none(value: object) -> object:
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value


def split_words(value: object) -> object:
    """Split text at its commas, and leave other values alone."""
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


OR_NONE, COMMA_SEPARATED = BeforeValidator(_word_none), BeforeValidator(split_words)
Share = Annotated[float, Field(gt=0, le=1)]
Projection = Literal["PA", "AP", "lateral", "oblique", "decubitus", "lordotic"]
Shares = Annotated[tuple[Share, ...], COMMA_SEPARATED, Field(min_length=1, max_length=8)]
Views = Annotated[tuple[Projection, ...], COMMA_SEPARATED]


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
        return segmenters.checked_segmenter(value)
    if info.context == FROM_MODEL_FILE or not isinstance(value, str | os.PathLike):
        raise ValueError(f"must be none, {BUILT_IN} or a segmenter's file")
    return None if str(value).lower() == "none" else segmenters.load_segmenter(value)


def _from_segmenter(segmenter: Segmenter | None, info: SerializationInfo) -> object:
    """The graph itself for a model file, so that it never depends on a later release's."""
    if not info.mode_is_json():
        return segmenter and segmenter.content
    if segmenter is None or segmenter == segmenters.built_in_segmenter():
        return BUILT_IN if segmenter else "none"
    return f"sha256:{hashlib.sha256(segmenter.content).hexdigest()[:16]}"


Lungs = Annotated[
    Segmenter | None,
    PlainValidator(_to_segmenter),
    PlainSerializer(_from_segmenter),
    Field(
        validate_default=True,
        description=f"Look only at the lungs, found by {BUILT_IN} or FILE.onnx; or none. "
        "A manifest's masks come first.",
    ),
]
