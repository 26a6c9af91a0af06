"""What an estimator learns from, and what a predictor is asked about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.cohort import ClinicalKind, ClinicalValue

Codes = NDArray[np.intp]
"""Small whole numbers that stand for classes, patients or rows."""
Probabilities = NDArray[np.float64]
"""Shaped (rows, classes)."""


@dataclass(frozen=True)
class Samples:
    """A row a frame: what the recipe extracted, and the clinical values of the frame's scan."""

    values: NDArray[np.float32]
    clinical: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """By column: floats with NaN for missing, or text with "" for missing."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Codes) -> Self:
        return type(self)(
            self.values[rows], {name: column[rows] for name, column in self.clinical.items()}
        )

    @classmethod
    def of_scans(
        cls,
        values: Sequence[NDArray[np.float32]],
        clinical: Sequence[Mapping[str, ClinicalValue]],
        kinds: Mapping[str, ClinicalKind],
    ) -> Self:
        """Stack each scan's frames, and repeat its clinical values for each of them."""
        frame_counts = [len(scan) for scan in values]
        columns = {}
        for name, kind in kinds.items():
            cells = [scan.get(name) for scan in clinical]
            if kind == ClinicalKind.CATEGORY:
                column = np.array([cell or "" for cell in cells], object)
            else:
                column = np.array(cells, float)
            columns[name] = np.repeat(column, frame_counts)
        return cls(np.concatenate(values), columns)
