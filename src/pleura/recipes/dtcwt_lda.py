"""Classification of lung pathologies in neonates using the dual-tree complex wavelet transform."""

from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pleura.features import subband_texture as texture
from pleura.imaging import overlays
from pleura.imaging.borders import Box
from pleura.imaging.frame_choice import choose_frames
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.resizing import resize_and_crop
from pleura.learning.predictors import Estimator
from pleura.recipes.lung_step import lungs_only
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import FIT_ONLY, EqualOrEmpirical, FrameCount, Regions
from pleura.scans.scan import Modality, Scan

FeatureCount = Annotated[int, Field(ge=1, le=500)]


class DtcwtLda(Recipe):
    """Wavelet texture of ultrasound frames, chi-square selection and a linear discriminant."""

    name = "dtcwt-lda"
    modality = Modality.ULTRASOUND

    frames: FrameCount = 5
    replace_unclear: bool = True
    """Replace a dark or blurred frame by a clear neighbour."""
    overlay_regions: Regions = ()
    """Where to remove burned-in text: left,top,width,height in pixels; several joined by ';'."""
    find_overlays: bool = True
    """Also remove marks that stay still while the clip moves."""
    rows: int = Field(520, le=2048)
    """Height after resizing."""
    columns: int = Field(420, le=2048)
    """Width after resizing."""
    margin: int = Field(10, ge=0)
    """Pixels then cut from each side."""
    levels: int = Field(3, ge=1, le=6)
    """Levels of the wavelet transform."""
    grey_levels: int = Field(8, ge=2, le=256)
    """Grey levels of the co-occurrence and run-length matrices."""
    features: Annotated[FeatureCount | Literal["auto"], FIT_ONLY] = 15
    """Image features to keep, or 'auto' to choose the count in inner folds."""
    max_features: Annotated[FeatureCount, FIT_ONLY] = 50
    """The largest count that 'auto' tries and the report's curve shows."""
    bins: Annotated[int, Field(ge=2, le=100), FIT_ONLY] = 10
    """Equal-count bins a feature in the chi-square test."""
    priors: EqualOrEmpirical = "equal"

    @model_validator(mode="after")
    def _leaves_room_for_the_levels(self) -> Self:
        if min(self.rows, self.columns) - 2 * self.margin < 2 ** (self.levels + 2):
            raise ValueError(f"{self.levels} levels need {2 ** (self.levels + 2)} pixels a side")
        return self

    def within(self, box: Box) -> Self:
        """Move `overlay_regions` into the crop's pixels."""
        regions = []
        for left, top, width, height in self.overlay_regions:
            first = np.subtract((left, top), (box.left, box.top))
            start, stop = first.clip(0), (np.add(first, (width, height))).clip(0)
            regions.append((*start.tolist(), *(stop - start).tolist()))
        return self.model_copy(update={"overlay_regions": tuple(regions)})

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """Clear frames, with overlays removed, resized and cropped."""
        scan = lungs_only(scan, self.lungs, mask)
        numbers, frames = choose_frames(
            scan.frames, scan.frame_count, self.frames, replace_unclear=self.replace_unclear
        )
        if self.overlay_regions:
            frames = overlays.remove_in_regions(frames, self.overlay_regions)
        if self.find_overlays:
            frames = overlays.remove_overlay(frames, overlays.find_overlay(frames))
        return View(numbers, resize_and_crop(frames, self.rows, self.columns, self.margin))

    def extract(self, view: View) -> NDArray[np.float32]:
        """Texture statistics of each wavelet subband."""
        measure = partial(texture.subband_texture, grey_levels=self.grey_levels)
        return np.stack([measure(frame, self.levels) for frame in view.frames])

    def feature_names(self) -> tuple[str, ...]:
        """Each names its level, orientation, half and statistic."""
        return texture.subband_feature_names(self.levels)

    def feature_family(self, name: str) -> str:
        """The kind of statistic."""
        return texture.feature_family(name)

    def in_words(self, name: str) -> str:
        """The size, direction and place of the subband's streaks."""
        level, band, half, *_ = name.split(".")
        if band == "lowpass":
            return f"the pattern of brightness in the {half} half"
        size = {"level1": "fine", "level2": "medium"}.get(level, "coarse")
        lie = ("horizontal", "slanting", "vertical")[(90 - abs(int(band[:-3]) % 180 - 90)) // 30]
        return f"{size} {lie} streaks in the {half} half"

    def estimator(self, seed: int) -> Estimator:
        """Chi-square selection, then linear discriminant analysis."""
        from pleura.learning.discriminant import SelectedLda

        settings = self.model_dump(include={"max_features", "bins", "priors"})
        return SelectedLda(self.features, **settings, random_state=seed)
