"""Pleura's own method: every kind of evidence that a scan holds, weighed in inner folds."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pleura.errors import UsageError
from pleura.features.signs.grid import check_size
from pleura.features.structure import SIDE
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.segmenter import BUILT_IN
from pleura.learning.predictors import Estimator, QuadraticPredictor
from pleura.learning.samples import Codes
from pleura.recipes import auto_evidence as evidence
from pleura.recipes.embedding import Embedder, Embedding, fetch_embedder
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import FIT_ONLY, FrameCount, Lungs, Slices, TopShare
from pleura.scans.scan import Modality, Scan

_AUGMENTATIONS = (
    Augmentation(trim=0.06, side=200, quality=55),
    Augmentation(trim=0.12, side=448, gamma=1.3),
    Augmentation(trim=0.09, side=288, gamma=0.75, quality=70),
    Augmentation(trim=0.15, side=160, quality=85),
)


class Auto(Recipe):
    """Texture, lung regions, measured signs, motion, clinical values and any pretrained
    embedding, each weighted by how much it helps in inner folds of patients."""

    name = "auto"
    predictor_type = QuadraticPredictor

    lungs: Lungs = Field(
        BUILT_IN,
        description=f"Also look at an X-ray's lungs, found by {BUILT_IN} or FILE.onnx; or none. "
        "A manifest's masks come first.",
    )
    whole: bool = True
    """Use the whole picture too. Without it, side markers and framing can mislead less."""
    embedding: Embedding = None
    frames: FrameCount = 4
    slices: Slices = 24
    top_share: TopShare = 0.15
    copies: Annotated[int, Field(ge=0, le=len(_AUGMENTATIONS)), FIT_ONLY] = 1
    """Shrunk, compressed and reframed copies of each training scan, to learn to ignore those."""

    def settled(self, modality: Modality) -> Self:
        """Fix the modality, drop the segmenter unless it is X-ray, and fetch the embedding."""
        modality = self.made_for or modality
        lungs = self.lungs if modality == Modality.XRAY else None
        if not (self.whole or lungs or modality == Modality.ULTRASOUND):
            raise UsageError("whole=false needs lungs to look at: ultrasound, or segmented X-rays.")
        embedder = fetch_embedder(self.embedding)
        found = {"scans": modality.value, "lungs": lungs, "embedding": embedder}
        return self.model_copy(update=found)

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """Frames and close-ups of the lung, as suits the modality."""
        check_size(scan, "judge")
        side = max(SIDE, self._embedder.side if self._embedder else 0)
        if self.made_for == Modality.ULTRASOUND:
            return evidence.view_clip(scan, self.frames, side)
        if self.made_for == Modality.XRAY:
            return evidence.view_film(scan, self.lungs, mask, side)
        return evidence.view_slices(scan, side)

    def extract(self, view: View) -> NDArray[np.float32]:
        """Every source of evidence, side by side."""
        return self._evidence.measure(view)

    def feature_names(self) -> tuple[str, ...]:
        """Each is `source.family.map.cell`."""
        return self._evidence.names

    def feature_family(self, name: str) -> str:
        """The feature's source of evidence."""
        return evidence.SOURCES.get(name.partition(".")[0], name)

    def in_words(self, name: str) -> str:
        """What the feature shows, and where."""
        return self._evidence.words[name]

    def feature_places(self, view: View) -> NDArray[np.float64] | None:
        """Each feature's grid cell."""
        return self._evidence.places(view)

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
    def _evidence(self) -> evidence.Evidence:
        close_up = self.made_for == Modality.ULTRASOUND or self.lungs is not None
        return evidence.evidence_for(self.made_for, self.whole, close_up, self._embedder)
