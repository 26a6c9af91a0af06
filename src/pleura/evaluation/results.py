"""What an evaluation found."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.biomarkers import Biomarker, biomarkers
from pleura.evaluation.metrics import Estimate, Metrics
from pleura.evaluation.repeats import Run, Significance
from pleura.evaluation.study import Measurements, Study
from pleura.learning.schedule import History
from pleura.recipes.recipe import Recipe

CLINICAL_ONLY = "clinical values only"


@dataclass(frozen=True)
class CountCurve:
    """Held-out results by frame with 1, 2, ... image features."""

    accuracy: NDArray[np.float64]
    balanced_accuracy: NDArray[np.float64]


@dataclass(frozen=True)
class RecipeResult:
    title: str
    measured: Measurements
    levels: dict[str, Metrics]
    """By "frame", "scan" and "subject"."""
    runs: list[Run]
    """The first is the one in `levels`."""
    chosen: Counter[str]
    """In how many folds each image feature was kept."""
    curve: CountCurve | None
    histories: list[History]
    """A network's losses, fold by fold."""
    flattered: Metrics | None
    """By frame, with the patient's other frames in training."""

    @property
    def recipe(self) -> Recipe:
        return self.measured.recipe

    @cached_property
    def biomarkers(self) -> list[Biomarker]:
        return biomarkers(self.measured)


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`, on the same folds."""

    first: str
    second: str
    levels: dict[str, dict[str, Estimate]]
    significance: Significance | None = None


@dataclass(frozen=True)
class Evaluation:
    study: Study
    results: list[RecipeResult]
    baseline: dict[str, Metrics] | None
    """The clinical columns alone, by scan and patient."""
    differences: list[Difference]
    cautions: list[str]
    """What a reader must know before trusting the figures. They name no file or patient."""
