"""What every method provides."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from pleura.errors import UsageError
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.borders import Borders, Box
from pleura.imaging.ct_slices import lung_slices
from pleura.imaging.frame_choice import choose_frames, equal_intervals
from pleura.imaging.lung_masks import LungMask, picture_halves
from pleura.imaging.resizing import resize
from pleura.learning.exhibits import Exhibit
from pleura.learning.predictors import Contributions, Estimator, LinearPredictor, Predictor
from pleura.learning.samples import Codes, Samples
from pleura.recipes.lung_step import lungs_only
from pleura.recipes.settings import FIT_ONLY, OR_NONE, AgeRange, Lungs, Views
from pleura.scans.scan import Frames, Modality, Picture, Scan
from pleura.uncertainty.decision import EVEN
from pleura.uncertainty.out_of_distribution import Detector, OutOfDistributionDetector

if TYPE_CHECKING:
    from pleura.features.signs.measurements import Measurements

BUILT_IN_RECIPES = (
    "auto", "dtcwt-lda", "haralick-tree", "kurtosis-entropy", "phase-cnn", "wavelet-cnn"
)  # fmt: skip
DEFINED: dict[str, type["Recipe"]] = {}
"""Others' recipes that this process has defined, by name. The latest wins, as in a notebook."""
_SIDE, _FRAMES = 256, 5


@dataclass(frozen=True)
class View:
    """The frames of a scan as a recipe sees them, and their numbers in the scan."""

    numbers: list[int]
    frames: Frames
    lungs: LungMask | None = None
    close_ups: Frames | None = None
    """For each frame a second picture, of the lung alone."""
    motion: Picture | None = None
    """Of a moving clip, where the lung changes."""
    signs: "Measurements | None" = None
    descriptor: NDArray[np.float32] | None = None
    """What the recipe's own detector goes by, in place of the image descriptor."""
    box: Box | None = None
    """The part of the scan's picture that the recipe was given. Extraction fills it in."""


class Recipe(BaseModel):
    """A named method. Its fields are its settings.

    `view` and `extract` see one scan and no label. Whatever learns belongs in `estimator`.
    A subclass needs only `extract`, and a `name` by which model files find it again:

    >>> class Brightness(Recipe):
    ...     name = "brightness"
    ...     def extract(self, view):
    ...         return view.frames.mean(axis=(1, 2))[:, None]
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    name: ClassVar[str]
    """Never inherited. By default `MyMethod` is `my-method`."""
    summary: ClassVar[str]
    """By default the first paragraph of the class's docstring."""
    modality: ClassVar[Modality | None] = None
    """None for a recipe that suits all, and must be `settled` on one before use."""
    predictor_type: ClassVar[type[Predictor]] = LinearPredictor

    scans: Annotated[Literal["ultrasound", "xray", "ct"] | None, OR_NONE] = None
    """If the recipe suits any: ultrasound, xray or ct. By default the headers or pictures say."""
    lungs: Lungs = None
    borders: Borders = "all"
    """Cut off 'all' flat margins, or only plainly 'added' ones (which padding can mislead)."""
    threshold: Annotated[float, Field(gt=0, lt=1), FIT_ONLY] = EVEN
    """Of two classes, answer the positive one when its probability is over this."""
    sensitivity: Annotated[float | None, Field(gt=0, lt=1), OR_NONE, FIT_ONLY] = None
    """Of two classes, set the threshold to find this share of the positive one."""
    calibrate: Annotated[bool, FIT_ONLY] = True
    """Fit the probabilities and the status 'uncertain' to held-out training patients."""
    error_rate: Annotated[float, Field(gt=0, le=0.5), FIT_ONLY] = 0.1
    """The most, of all scans, that may be answered wrongly without being called uncertain."""
    refuse_unfamiliar: Annotated[bool, FIT_ONLY] = True
    """Refuse a scan that looks unlike the training scans."""
    ages: Annotated[AgeRange | None, OR_NONE, FIT_ONLY] = None
    """The ages in years that the model is for, such as 0-12. By default the headers say."""
    views: Annotated[Views | None, OR_NONE, FIT_ONLY] = None
    """The views that the model is for, such as PA,AP or lateral. By default the headers say."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "summary" not in vars(cls):
            cls.summary = " ".join((cls.__doc__ or "").strip().partition("\n\n")[0].split())
        if cls._is_built_in():
            return
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()
        if cls.name.lower() in BUILT_IN_RECIPES:
            raise UsageError(f"{cls.name!r} is a built-in recipe. Give {cls.__name__} a new name.")
        if cls.modality is not None:
            cls.modality = Modality(cls.modality)
        DEFINED[cls.name.lower()] = cls

    @classmethod
    def _is_built_in(cls) -> bool:
        return cls.__module__.startswith(f"{__package__}.")

    @model_validator(mode="after")
    def _has_one_threshold(self) -> Self:
        if self.sensitivity and (self.threshold != EVEN or not self.calibrate):
            raise ValueError("sensitivity sets the threshold itself, and needs calibrate=true")
        return self

    @property
    def made_for(self) -> Modality | None:
        """The modality that it takes, once that is settled."""
        return self.modality or (Modality(self.scans) if self.scans else None)

    @property
    def equal_priors(self) -> bool:
        """Whether its probabilities take the classes to be equally common."""
        return getattr(self, "priors", "equal") == "equal" and getattr(self, "class_weights", True)

    def settled(self, modality: Modality) -> Self:
        """With whatever it left open decided, for scans of this modality."""
        return self if self.made_for else self.model_copy(update={"scans": modality.value})

    def suited_to(self, scans: Iterable[Scan]) -> Self:
        """With whatever a few of the cohort's scans decide. It sees no label."""
        return self

    def within(self, box: Box) -> Self:
        """With any setting that is in the file's pixels moved to those of a crop."""
        return self

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """The frames to measure. By default five, or CT's slices with lung, 256 pixels square.

        `mask` is the user's own, which takes the place of the segmenter's.
        """
        scan = lungs_only(scan, self.lungs, mask)
        if scan.modality == Modality.CT:
            return View(*lung_slices(scan, _SIDE))
        numbers, frames = choose_frames(scan.frames, scan.frame_count, _FRAMES)
        return View(numbers, np.stack([resize(frame, _SIDE, _SIDE) for frame in frames]))

    @abstractmethod
    def extract(self, view: View) -> NDArray[Any]:
        """A row for each frame of the view."""

    def feature_names(self) -> tuple[str, ...]:
        """A name for each column that `extract` gives. By default they are counted on noise."""
        noise = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
        try:
            shape = np.shape(self.extract(self.view(Scan.from_array(noise), picture_halves(_SIDE))))
        except Exception as error:  # The user's code may raise anything.
            raise UsageError(
                f"The recipe {self.name!r} failed on a trial picture of noise ({error!r}). "
                "Mend it or, if it needs a real scan, give it a feature_names method."
            ) from error
        if len(shape) != 2 or shape[0] != 1:
            raise UsageError(
                f"The recipe {self.name!r} gave the shape {shape} for one frame. "
                "Its extract must give an array shaped (frames, features)."
            )
        return tuple(f"feature_{column + 1}" for column in range(shape[1]))

    def row_shape(self) -> tuple[int, ...]:
        """The shape of one frame's row from `extract`."""
        return (len(self.feature_names()),)

    def deciding_share(self) -> float:
        """Of a scan's frames, whose mean is its answer. See `Decision.deciding_frames`."""
        return 1

    def feature_family(self, name: str) -> str:
        """The group under which the report counts a feature."""
        return name

    def in_words(self, name: str) -> str:
        """A feature as an explanation names it. Features with the same words count as one."""
        return self.feature_family(name)

    def saliency(self, view: View, contributions: Contributions) -> Picture | None:
        """A map of one frame's contributions, if they have places. Else occlusion finds one."""
        return None

    def detector_type(self) -> type[Detector]:
        """The out-of-distribution detector that suits the recipe's descriptors."""
        return OutOfDistributionDetector

    def ood_features(self) -> Codes:
        """The features whose reconstruction error marks a scan as out of distribution."""
        return np.arange(0)

    def expected_frames(self, scan: Scan) -> Iterable[int]:
        """Frames of a clip that `view` will probably ask for, so that it is decoded only once."""
        count = getattr(self, "frames", None)
        return equal_intervals(scan.frame_count, count) if isinstance(count, int) else ()

    def augmentations(self) -> tuple[Augmentation, ...]:
        """Each training scan is also extracted with these, into `Samples.copies`."""
        return ()

    def estimator(self, seed: int) -> Estimator:
        """A new classifier, which leaves a `predictor_type`. By default, logistic regression."""
        from pleura.learning.logistic import Logistic

        return Logistic()

    def exhibits(
        self, samples: Samples, fitted: Callable[[], Estimator], classes: Sequence[str]
    ) -> list[Exhibit]:
        """The method's own pictures for the report, of all training rows and the final fit."""
        return []

    def extraction_settings(self) -> dict[str, Any]:
        """The settings that can change the features, as JSON values."""
        fields = type(self).model_fields
        fit_only = {name for name, about in fields.items() if FIT_ONLY in about.metadata}
        return self.model_dump(mode="json", exclude=fit_only)

    def cache_identity(self) -> tuple[object, ...] | None:
        """JSON values that change whenever the features would, or None for no caching.

        The cache knows when Pleura's own code changes. Other code may read any helper, constant
        or file, so it is cached only if its recipe overrides this.
        """
        return (self.name, self.extraction_settings()) if self._is_built_in() else None
