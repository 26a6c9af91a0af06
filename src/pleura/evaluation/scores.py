"""Held-out probabilities, and how they pool from frames to scans to patients."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pleura.learning.decision import Decision
from pleura.learning.samples import Codes, Probabilities


@dataclass(frozen=True)
class Scores:
    """A row for each tested frame, scan or patient."""

    probabilities: Probabilities
    labels: Codes
    units: Codes
    scans: Codes
    """The row's scan in the roster; a patient's first."""
    decision: Decision = field(default_factory=Decision)
    answers: Codes | None = None
    sets: NDArray[np.bool_] | None = None
    """With `answers`, what each row's own fold decided, in the place of `decision`."""

    @cached_property
    def predicted(self) -> Codes:
        return self.decision.answers(self.probabilities) if self.answers is None else self.answers

    @cached_property
    def possible(self) -> NDArray[np.bool_]:
        """For each row, the classes that were not ruled out."""
        return self.decision.possible(self.probabilities) if self.sets is None else self.sets

    def with_probabilities(self, probabilities: Probabilities) -> Self:
        return replace(self, probabilities=probabilities, answers=None, sets=None)

    def with_answers(self, answers: Codes, sets: NDArray[np.bool_]) -> Self:
        return replace(self, answers=answers, sets=sets)

    def by_scan(self) -> Self:
        """Frames, which come scan by scan, pooled as a prediction would pool them."""
        parts = np.split(np.arange(len(self.scans)), np.flatnonzero(np.diff(self.scans)) + 1)
        rows = np.concatenate(
            [part[self.decision.deciding_frames(self.probabilities[part])] for part in parts]
        )
        return self._of(self.probabilities[rows], rows).pooled(self.scans[rows])

    def pooled(self, owners: Codes) -> Self:
        return self._of(*pool(self.probabilities, self.labels, owners))

    def _of(self, probabilities: Probabilities, rows: Codes) -> Self:
        about = (self.labels[rows], self.units[rows], self.scans[rows])
        return type(self)(probabilities, *about, self.decision)


def pool(
    values: NDArray[np.floating], labels: Codes, owners: Codes
) -> tuple[NDArray[np.float64], Codes]:
    """Each owner's mean and first row. One whose rows differ in label has no truth: left out."""
    _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
    membership = csr_array(
        (np.ones(len(owner)), (owner, np.arange(len(owner)))), shape=(len(first), len(owner))
    )
    agreed = np.bincount(owner, labels != labels[first][owner]) == 0
    return (membership @ values / np.bincount(owner)[:, None])[agreed], first[agreed]
