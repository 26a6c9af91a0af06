"""Pleura's own method: every kind of evidence that a scan holds, weighed in inner folds."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pleura.errors import ScanError, UsageError
from pleura.features.signs.grid import check_size, usual_frames
from pleura.features.structure import SIDE
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.segmenter import BUILT_IN
from pleura.learning.predictors import Contributions, Estimator, QuadraticPredictor
from pleura.learning.samples import Codes
from pleura.recipes import auto_evidence as evidence
from pleura.recipes.chest_evidence import Chest, ChestEvidence, chest_evidence_for
from pleura.recipes.embedding import Embedder, Embedding, fetch_embedder
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import FIT_ONLY, FrameCount, Lungs, Slices, TopShare
from pleura.scans.scan import Modality, Picture, Scan
from pleura.uncertainty.chest_checks import ChestDetector
from pleura.uncertainty.out_of_distribution import Detector

_AUGMENTATIONS = (
    Augmentation(trim=0.06, side=200, quality=55),
    Augmentation(trim=0.12, side=448, gamma=1.3),
    Augmentation(trim=0.09, side=288, gamma=0.75, quality=70),
    Augmentation(trim=0.15, side=160, quality=85),
)


class Auto(Recipe):
    """A chest encoder, texture, measured signs, motion, clinical values and any pretrained
    embedding, each weighted by how much it helps in inner folds of patients."""

    name = "auto"
    predictor_type = QuadraticPredictor

    chest: Chest = BUILT_IN  # type: ignore[assignment]
    lungs: Lungs = Field(
        BUILT_IN,
        description=f"In place of `chest`, look at an X-ray's lungs, found by {BUILT_IN} or "
        "FILE.onnx; or none. A manifest's masks come first.",
    )
    whole: bool = True
    """Without `chest`, use the whole picture too. If not, markers and framing mislead less."""
    embedding: Embedding = None
    frames: FrameCount = 4
    slices: Slices = 24
    top_share: TopShare = 0.15
    copies: Annotated[int, Field(ge=0, le=len(_AUGMENTATIONS)), FIT_ONLY] = 1
    """Shrunk, compressed and reframed copies of up to 500 scans, to learn to ignore those."""

    def settled(self, modality: Modality) -> Self:
        """Fix the modality, drop the segmenter unless it is X-ray, and fetch the embedding."""
        modality = self.made_for or modality
        lungs = self.lungs if modality == Modality.XRAY else None
        if not (self.whole or lungs or modality == Modality.ULTRASOUND):
            raise UsageError("whole=false needs lungs to look at: ultrasound, or segmented X-rays.")
        embedder = fetch_embedder(self.embedding)
        # A segmenter of the user's own, or none, is a choice to measure the picture as it is.
        chosen = "lungs" in self.model_fields_set and "chest" not in self.model_fields_set
        chest = self.chest if modality == Modality.XRAY and not chosen else None
        found = {"scans": modality.value, "chest": chest, "lungs": lungs, "embedding": embedder}
        return self.model_copy(update=found)

    def suited_to(self, scans: Iterable[Scan]) -> Self:
        """The chest encoder is dropped if most of the films are not frontal chest films."""
        if self.chest is None:
            return self
        frontal = []
        for scan in scans:
            with suppress(ScanError, MemoryError):
                frontal.append(self.chest.view(scan).checks.frontal)
        unused = "lungs" if 2 * sum(frontal) >= len(frontal) else "chest"
        return self.model_copy(update={unused: None})

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """Frames and close-ups of the lung, as suits the modality."""
        check_size(scan, "judge")
        side = max(SIDE, self._embedder.side if self._embedder else 0)
        if self.made_for == Modality.ULTRASOUND:
            return evidence.view_clip(scan, self.frames, side)
        if self.chest:
            return self.chest.view(scan)
        if self.made_for == Modality.XRAY:
            return evidence.view_film(scan, self.lungs, mask, side)
        return evidence.view_slices(scan, side)

    def expected_frames(self, scan: Scan) -> Iterable[int]:
        """For ultrasound, also those on which the signs are measured."""
        signs = usual_frames(scan) if self.made_for == Modality.ULTRASOUND else []
        return [*super().expected_frames(scan), *signs]

    def extract(self, view: View) -> NDArray[np.float32]:
        """Every source of evidence, side by side."""
        return self._evidence.measure(view)  # type: ignore[arg-type]

    def feature_names(self) -> tuple[str, ...]:
        """Each is `source.family.map.cell`."""
        return self._evidence.names

    def feature_family(self, name: str) -> str:
        """The feature's source of evidence."""
        return evidence.SOURCES.get(name.partition(".")[0], name)

    def in_words(self, name: str) -> str:
        """What the feature shows, and where."""
        return self._evidence.words[name]

    def saliency(self, view: View, contributions: Contributions) -> Picture | None:
        """Each feature's contribution, on its own part of the picture."""
        return self._evidence.saliency(view, contributions)  # type: ignore[arg-type]

    def detector_type(self) -> type[Detector]:
        """The chest networks tell a frontal film, and a child's from an adult's."""
        return ChestDetector if self.chest else super().detector_type()

    def ood_features(self) -> Codes:
        """The edge features, which show anatomy however a scan was saved."""
        return self._evidence.edges

    def deciding_share(self) -> float:
        """`top_share` for CT, and otherwise every frame."""
        return self.top_share if self.made_for == Modality.CT else 1

    def augmentations(self) -> tuple[Augmentation, ...]:
        """The first `copies` of four."""
        return _AUGMENTATIONS[: self.copies]

    def estimator(self, seed: int) -> Estimator:
        """Multiple-kernel ridge regression, with a kernel for each source."""
        from pleura.learning.kernel_ridge import MultipleKernelRidge

        return MultipleKernelRidge(self.feature_names(), random_state=seed)

    @property
    def _embedder(self) -> Embedder | None:
        return self.embedding if isinstance(self.embedding, Embedder) else None

    @property
    def _evidence(self) -> evidence.Evidence | ChestEvidence:
        if self.chest and self.made_for == Modality.XRAY:
            return chest_evidence_for(self.chest, self._embedder)
        close_up = self.made_for == Modality.ULTRASOUND or self.lungs is not None
        return evidence.evidence_for(self.made_for, self.whole, close_up, self._embedder)
