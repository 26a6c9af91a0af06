"""What every method provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

from pleura.learning.predictor import Estimator, Predictor
from pleura.scans.scan import Frames, Modality, Scan

FIT_ONLY = object()
"""Marks a setting that `extract` never reads, so that changing it keeps the cache."""


def _split_regions(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [region.split(",") for region in value.split(";") if region.strip()]


Regions = Annotated[
    tuple[tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt], ...],
    BeforeValidator(_split_regions),
    Field(max_length=100),
]
"""A setting that lists rectangles, typed as `left,top,width,height;left,top,width,height`."""


@dataclass(frozen=True)
class View:
    """The frames of a scan as a recipe sees them, and their numbers in the scan."""

    numbers: list[int]
    frames: Frames


class Recipe(BaseModel):
    """A named method. Its fields are its settings.

    `view` and `extract` see one scan and no label. Whatever learns belongs in `estimator`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    name: ClassVar[str]
    summary: ClassVar[str]
    modality: ClassVar[Modality]
    predictor_type: ClassVar[type[Predictor]]

    @abstractmethod
    def view(self, scan: Scan) -> View: ...

    @abstractmethod
    def extract(self, view: View) -> NDArray[np.float32]:
        """A row for each frame of the view."""

    @abstractmethod
    def feature_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def feature_family(self, name: str) -> str: ...

    @abstractmethod
    def estimator(self, seed: int) -> Estimator: ...

    def extraction_settings(self) -> dict[str, Any]:
        fields = type(self).model_fields
        fit_only = {name for name, field in fields.items() if FIT_ONLY in field.metadata}
        return self.model_dump(mode="json", exclude=fit_only)
