"""Classification of COVID-19 against other respiratory diseases on chest films (Santos)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pleura.features.lung_texture import lung_feature_names, lung_texture
from pleura.imaging.intensity import emphasise_high_frequencies, equalise
from pleura.imaging.lung_masks import LungMask, picture_halves
from pleura.imaging.segmenter import BUILT_IN
from pleura.learning.exhibits import Exhibit
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Samples
from pleura.learning.tree import TreePredictor, cluster_plot, drawn_tree
from pleura.recipes.lung_step import square_film
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import FIT_ONLY, FilmSide, Lungs
from pleura.scans.scan import Modality, Scan


class HaralickTree(Recipe):
    """Haralick and wavelet texture of each lung, PCA, X-means and a decision tree."""

    name = "haralick-tree"
    modality = Modality.XRAY
    predictor_type = TreePredictor

    lungs: Lungs = BUILT_IN  # type: ignore[assignment]
    side: FilmSide = 256
    emphasis_offset: float = Field(0.5, ge=0, le=10)
    """Weight of all frequencies in the high-frequency emphasis (k1)."""
    emphasis_gain: float = Field(0.75, ge=0, le=10)
    """Added weight of the high frequencies (k2)."""
    emphasis_cutoff: float = Field(40, ge=1, le=1000)
    """Where they begin, in cycles across the film (D0)."""
    grey_levels: int = Field(100, ge=2, le=256)
    """Grey levels of the co-occurrence matrices."""
    levels: int = Field(3, ge=1, le=5)
    """Levels of the wavelet pyramid."""
    components: Annotated[int, Field(ge=2, le=200), FIT_ONLY] = 10
    """Principal components kept."""
    max_clusters: Annotated[int, Field(ge=1, le=30), FIT_ONLY] = 8
    """The most clusters that X-means tries."""

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """The film after high-frequency emphasis and histogram equalisation."""
        view = View(*square_film(scan, self.side, self.lungs, mask))
        emphasis = (self.emphasis_offset, self.emphasis_gain, self.emphasis_cutoff)
        film = equalise(emphasise_high_frequencies(view.frames[0], *emphasis))
        return replace(view, frames=film[None])

    def extract(self, view: View) -> NDArray[np.float32]:
        """Texture of each lung, or of each half if there is no mask."""
        lungs = picture_halves(self.side) if view.lungs is None else view.lungs
        row = lung_texture(view.frames[0], lungs, grey_levels=self.grey_levels, levels=self.levels)
        return row[None]

    def feature_names(self) -> tuple[str, ...]:
        """Each names its lung, family and statistic."""
        return lung_feature_names(self.levels)

    def in_words(self, name: str) -> str:
        """The kind of texture, and its lung."""
        side, family, level, *_ = name.split(".")
        size = {"level1": "fine", "level2": "medium"}.get(level, "coarse")
        return f"{'evenness' if family == 'haralick' else f'{size} detail'} of the {side} lung"

    def estimator(self, seed: int) -> Estimator:
        """PCA, X-means clusters and a decision tree."""
        from pleura.learning.clustered_tree import ClusteredTree

        return ClusteredTree(self.components, max_clusters=self.max_clusters, random_state=seed)

    def exhibits(
        self, samples: Samples, fitted: Callable[[], Estimator], classes: Sequence[str]
    ) -> list[Exhibit]:
        """The clusters, and the tree."""
        tree = cast(TreePredictor, fitted().predictor_)
        return [cluster_plot(tree, samples), drawn_tree(tree, classes)]
