"""Held-out probabilities, and how they pool from frames to scans to patients."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pleura.learning.samples import Codes, Probabilities
from pleura.uncertainty.decision import Decision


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
        return self._pooled(self.scans, self.decision.of_scan)

    def pooled(self, owners: Codes) -> Self:
        """Scans pooled by patient. One whose scans differ in label has no truth: left out."""
        return self._pooled(owners, self.decision.of_patient)

    def _pooled(self, owners: Codes, pool: Callable[[Probabilities], Probabilities]) -> Self:
        order = np.argsort(owners, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        parts = [part for part in parts if len(part) and not np.ptp(self.labels[part])]
        rows = np.reshape(
            [pool(self.probabilities[part]) for part in parts], (-1, self.probabilities.shape[1])
        )
        return self._of(rows, np.array([part[0] for part in parts], np.intp))

    def _of(self, probabilities: Probabilities, rows: Codes) -> Self:
        about = (self.labels[rows], self.units[rows], self.scans[rows])
        return type(self)(probabilities, *about, self.decision)
