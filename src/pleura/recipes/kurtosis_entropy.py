"""Kurtosis and entropy for the automatic detection of pneumonia (Calderon-Uribe)."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pleura.features.quantisation import quantise
from pleura.features.statistics import STATISTICS, first_order_statistics
from pleura.features.sum_difference import sum_difference_entropy
from pleura.imaging.lung_masks import LungMask
from pleura.learning.exhibits import Exhibit, Scatter
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Samples
from pleura.recipes.lung_step import square_film
from pleura.recipes.recipe import Recipe, View
from pleura.recipes.settings import FIT_ONLY, EqualOrEmpirical, FilmSide
from pleura.scans.scan import Modality, Scan


class KurtosisEntropy(Recipe):
    """Logistic regression on a chest film's kurtosis and its sum and difference entropy."""

    name = "kurtosis-entropy"
    modality = Modality.XRAY

    side: FilmSide = 256
    grey_levels: int = Field(256, ge=2, le=256)
    """Grey levels of the sum and difference histograms."""
    offset_rows: int = Field(0, ge=-16, le=16)
    """Rows from a pixel to its partner."""
    offset_columns: int = Field(1, ge=-16, le=16)
    """Columns from a pixel to its partner."""
    penalty: Annotated[float, Field(gt=0, le=1e6), FIT_ONLY] = 0.001
    """L2 weight. The default is near the paper's plain maximum likelihood."""
    priors: EqualOrEmpirical = "equal"

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        """The film as a square."""
        return View(*square_film(scan, self.side, self.lungs, mask))

    def extract(self, view: View) -> NDArray[np.float32]:
        """Its kurtosis and entropy, within the lungs if there is a mask."""
        (film,), offset = view.frames, (self.offset_rows, self.offset_columns)
        kurtosis = first_order_statistics(film, mask=view.lungs)[STATISTICS.index("kurtosis")]
        quantised = quantise(film, self.grey_levels, mask=view.lungs, value_range=(0, 1))
        entropy = sum_difference_entropy(quantised, self.grey_levels, offset=offset)
        return np.array([[kurtosis, entropy]], np.float32)

    def feature_names(self) -> tuple[str, ...]:
        """The paper's two."""
        return ("kurtosis", "entropy")

    def in_words(self, name: str) -> str:
        """What each statistic measures."""
        return {
            "kurtosis": "how much of the film is very dark or very bright (kurtosis)",
            "entropy": "how varied neighbouring greys are (entropy)",
        }[name]

    def estimator(self, seed: int) -> Estimator:
        """Logistic regression."""
        from pleura.learning.logistic import Logistic

        return Logistic(self.penalty, priors=self.priors)

    def exhibits(
        self, samples: Samples, fitted: Callable[[], Estimator], classes: Sequence[str]
    ) -> list[Exhibit]:
        """A scatter plot of the two features."""
        title = "Separability of the classes"
        caption = "A point a film. The model can only draw straight lines between classes."
        axes = ("Kurtosis", "Sum and difference entropy (bits)")
        return [Scatter(title=title, caption=caption, axes=axes, points=samples.values)]
