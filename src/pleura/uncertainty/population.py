"""Whom a model was trained on, so that it can refuse a header or a value that contradicts that."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import FiniteFloat

from pleura.cohorts.cohort import ClinicalValue
from pleura.cohorts.ranges import ClinicalRanges
from pleura.errors import Message
from pleura.learning.predictors import Fitted

FRONTAL = ("PA", "AP")
ADULT_YEARS, OLDEST_YEARS = 18, 150
# Fewer headers than this share say too little about the other training scans.
LEAST_KNOWN = 0.5


class Population(Fitted):
    """The views, ages and clinical values that a model takes."""

    views: tuple[str, ...] = FRONTAL
    """Of radiographs. Training films with no view in their header count as frontal."""
    ages: tuple[FiniteFloat, FiniteFloat] | None = None
    """In years, if known. They leave room beyond the training patients' own."""
    clinical: ClinicalRanges = ClinicalRanges()

    @classmethod
    def fit(
        cls, views: Sequence[str | None], ages: Sequence[float | None], clinical: ClinicalRanges
    ) -> Self:
        """From each training scan's header."""
        seen = {one for view in views for one in _projections(view or "frontal")}
        known, limits = [age for age in ages if age is not None], None
        if known and len(known) >= LEAST_KNOWN * len(ages):
            youngest, oldest = min(known), max(known)
            # A chest changes quickly in childhood, and little once it is grown.
            most = min(2 * oldest + 1, max(oldest + 3, ADULT_YEARS))
            limits = (
                min(max(math.floor(0.75 * youngest - 1), 0), ADULT_YEARS),
                math.ceil(most) if oldest < ADULT_YEARS else OLDEST_YEARS,
            )
        return cls(views=tuple(sorted(seen)), ages=limits, clinical=clinical)

    def objection(
        self, view: str | None, age: float | None, clinical: Mapping[str, ClinicalValue]
    ) -> str:
        """Why a scan with this header and these values gets no answer. Empty if it may have one."""
        if view and not set(_projections(view)) & set(self.views):
            template = "the header says that the view is {view}; the model knows only {views} views"
            return Message("wrong_view", template, view=view, views=" and ".join(self.views))
        if age is not None and self.ages and age < self.ages[0]:
            template = "the header gives an age younger than the model is for (from {age:g} years)"
            return Message("too_young", template, age=self.ages[0])
        if age is not None and self.ages and age > self.ages[1]:
            template = "the header gives an age older than the model is for (up to {age:g} years)"
            return Message("too_old", template, age=self.ages[1])
        return self.clinical.problem(clinical)


def _projections(view: str) -> tuple[str, ...]:
    return FRONTAL if view == "frontal" else (view,)
