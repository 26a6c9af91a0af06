"""Held-out probabilities, and how they pool from frames to scans to patients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pleura.learning.samples import Codes, Probabilities


@dataclass(frozen=True)
class Scores:
    """A row for each tested frame, scan or patient."""

    probabilities: Probabilities
    labels: Codes
    units: Codes
    scans: Codes
    """The row's scan in the roster; a patient's first."""

    @property
    def predicted(self) -> Codes:
        return self.probabilities.argmax(axis=1)

    def pooled(self, owners: Codes) -> Self:
        """The mean for each owner. An owner whose rows differ in label has no truth: left out."""
        _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
        sums = np.zeros((len(first), self.probabilities.shape[1]))
        np.add.at(sums, owner, self.probabilities)
        agreed = np.bincount(owner, self.labels != self.labels[first][owner]) == 0
        means, kept = sums / np.bincount(owner)[:, None], first[agreed]
        return type(self)(means[agreed], self.labels[kept], self.units[kept], self.scans[kept])
