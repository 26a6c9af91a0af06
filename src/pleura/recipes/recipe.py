"""What every method provides."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from pleura.imaging.lung_masks import LungMask
from pleura.learning.decision import EVEN
from pleura.learning.exhibits import Exhibit
from pleura.learning.predictor import Estimator, Predictor
from pleura.learning.samples import Samples
from pleura.recipes.settings import FIT_ONLY, Lungs
from pleura.scans.scan import Frames, Modality, Scan


@dataclass(frozen=True)
class View:
    """The frames of a scan as a recipe sees them, and their numbers in the scan."""

    numbers: list[int]
    frames: Frames
    lungs: LungMask | None = None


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

    lungs: Lungs = None
    threshold: Annotated[float, Field(gt=0, lt=1), FIT_ONLY] = EVEN
    """Of two classes, answer the positive one when its probability is over this."""

    @abstractmethod
    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """`mask` is the user's own, which takes the place of the segmenter's."""

    @abstractmethod
    def extract(self, view: View) -> NDArray[Any]:
        """A row for each frame of the view."""

    @abstractmethod
    def feature_names(self) -> tuple[str, ...]: ...

    def row_shape(self) -> tuple[int, ...]:
        return (len(self.feature_names()),)

    def deciding_share(self) -> float:
        """Of a scan's frames, whose mean is its answer. See `Decision.deciding_frames`."""
        return 1

    def feature_family(self, name: str) -> str:
        return name

    def in_words(self, name: str) -> str:
        """A feature as an explanation names it. Features with the same words count as one."""
        return self.feature_family(name)

    @abstractmethod
    def estimator(self, seed: int) -> Estimator: ...

    def exhibits(
        self, samples: Samples, fitted: Callable[[], Estimator], classes: Sequence[str]
    ) -> list[Exhibit]:
        """The method's own pictures for the report, of all training rows and the final fit."""
        return []

    def extraction_settings(self) -> dict[str, Any]:
        fields = type(self).model_fields
        fit_only = {name for name, field in fields.items() if FIT_ONLY in field.metadata}
        return self.model_dump(mode="json", exclude=fit_only)
