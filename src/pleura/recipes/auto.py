"""Pleura's own method: every kind of evidence that a scan holds, weighed in inner folds."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from pleura.errors import UsageError
from pleura.features.signs.grid import check_size
from pleura.features.structure import SIDE
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.graphs import Embedder
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.segmenter import BUILT_IN
from pleura.learning.predictors import Estimator, QuadraticPredictor
from pleura.learning.samples import Codes
from pleura.recipes.auto_evidence import Evidence, evidence_for, view_clip, view_film, view_slices
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import (
    FIT_ONLY,
    IF_AT_HAND,
    Embedding,
    FrameCount,
    Lungs,
    Slices,
    fetch_embedder,
    word_none,
)
from pleura.scans.scan import Modality, Scan

_COPIES = (
    Augmentation(trim=0.06, side=200, quality=55),
    Augmentation(trim=0.12, side=448, gamma=1.3),
    Augmentation(trim=0.09, side=288, gamma=0.75, quality=70),
    Augmentation(trim=0.15, side=160, quality=85),
)


class Auto(Recipe):
    name = "auto"
    summary = (
        "Texture, lung regions, measured signs, motion, clinical values and a pretrained "
        "embedding, each weighted by how much it helps in inner folds of patients."
    )
    modality = None
    predictor_type = QuadraticPredictor

    lungs: Lungs = Field(
        BUILT_IN,
        description=f"Also look at an X-ray's lungs, found by {BUILT_IN} or FILE.onnx; or none. "
        "A manifest's masks come first.",
    )
    scans: Annotated[Literal["ultrasound", "xray", "ct"] | None, BeforeValidator(word_none)] = None
    """ultrasound, xray or ct. By default the headers say, or else the pictures."""
    whole: bool = True
    """Use the whole picture too. Without it, side markers and framing can mislead less."""
    embedding: Embedding = IF_AT_HAND
    frames: FrameCount = 4
    slices: Slices = 24
    top_share: Annotated[float, Field(gt=0, le=1), FIT_ONLY] = 0.15
    """The share of `slices`, the least normal of a series, whose mean is its answer."""
    copies: Annotated[int, Field(ge=0, le=len(_COPIES)), FIT_ONLY] = 1
    """Shrunk, compressed and reframed copies of each training scan, to learn to ignore those."""

    @property
    def made_for(self) -> Modality | None:
        return Modality(self.scans) if self.scans else None

    def settled(self, modality: Modality) -> Self:
        modality = self.made_for or modality
        lungs = self.lungs if modality == Modality.XRAY else None
        if not (self.whole or lungs or modality == Modality.ULTRASOUND):
            raise UsageError("whole=false needs lungs to look at: ultrasound, or segmented X-rays.")
        found = {
            "scans": modality.value,
            "lungs": lungs,
            "embedding": fetch_embedder(self.embedding),
        }
        return self.model_copy(update=found)

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        check_size(scan, "judge")
        if self.made_for == Modality.ULTRASOUND:
            return view_clip(scan, self.frames, self._side)
        if self.made_for == Modality.XRAY:
            return view_film(scan, self.lungs, mask, self._side)
        return view_slices(scan, self._side)

    def extract(self, view: View) -> NDArray[np.float32]:
        return self._evidence.measure(view)

    def feature_names(self) -> tuple[str, ...]:
        return self._evidence.names

    def feature_family(self, name: str) -> str:
        return self._evidence.source_in_words(name)

    def in_words(self, name: str) -> str:
        return self._evidence.in_words(name)

    def feature_places(self, view: View) -> NDArray[np.float64] | None:
        return self._evidence.places(view)

    def ood_features(self) -> Codes:
        return self._evidence.outlines

    def deciding_share(self) -> float:
        return self.top_share if self.made_for == Modality.CT else 1

    def augmentations(self) -> tuple[Augmentation, ...]:
        return _COPIES[: self.copies]

    def estimator(self, seed: int) -> Estimator:
        from pleura.learning.kernel_ridge import MultipleKernelRidge

        return MultipleKernelRidge(self.feature_names(), random_state=seed)

    @property
    def _side(self) -> int:
        return max(SIDE, self._embedder.side if self._embedder else 0)

    @property
    def _embedder(self) -> Embedder | None:
        return self.embedding if isinstance(self.embedding, Embedder) else None

    @property
    def _evidence(self) -> Evidence:
        close_up = self.made_for == Modality.ULTRASOUND or self.lungs is not None
        return evidence_for(self.made_for, self.whole, close_up, self._embedder)
