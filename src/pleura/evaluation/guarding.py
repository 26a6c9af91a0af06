"""What is fitted around an estimator: how it decides, and which scans it knows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.ranges import ClinicalRanges
from pleura.evaluation.calibrating import fit_decision, inner_predictions
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.scores import Scores
from pleura.evaluation.study import Study
from pleura.imaging.descriptor import Descriptor
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Codes
from pleura.uncertainty.decision import Decision
from pleura.uncertainty.out_of_distribution import (
    OutOfDistributionDetector,
    ReconstructionError,
    Standing,
)
from pleura.uncertainty.population import Population


@dataclass(frozen=True)
class Guards:
    decision: Decision
    familiarity: OutOfDistributionDetector | None
    population: Population

    def standing(self, look: Descriptor, values: NDArray[Any]) -> Standing:
        return self.familiarity.standing(look, values) if self.familiarity else Standing()


def fit_guards(
    study: Study,
    measured: Measurements,
    fitted: Estimator,
    rows: Codes,
    held_out: Scores | None = None,
) -> Guards:
    """From the `rows` that `fitted` learnt. `held_out` has their scores, if those are at hand."""
    roster, recipe, seed = study.roster, measured.recipe, study.protocol.seed
    scans, decision, familiarity = measured.scans[rows], study.decision(recipe), None
    samples, labels, units = measured.samples[rows], roster.labels[scans], roster.units[scans]
    if recipe.calibrate:
        if held_out is None:
            about = (labels, units, len(roster.classes), seed)
            inner, probabilities = inner_predictions(fitted, samples, *about)
            held_out = study.scores(probabilities, scans[inner], recipe)
        decision = fit_decision(held_out, roster, recipe)
    if recipe.refuse_unfamiliar:
        outlines = ReconstructionError.fit(samples, recipe.ood_features(), labels, units, seed)
        first = np.unique(scans, return_index=True)[1]
        looks = measured.looks[scans[first]]
        by_look = OutOfDistributionDetector.fit(
            looks, labels[first], units[first], study.modality, seed
        )
        familiarity = by_look.model_copy(update={"outlines": outlines})
    each = np.unique(scans).tolist()
    views, ages = zip(*(measured.headers[scan] for scan in each), strict=True)
    ranges = ClinicalRanges.fit([roster.entries[scan].clinical for scan in each], study.clinical)
    stated = {name: value for name in ("views", "ages") if (value := getattr(recipe, name))}
    population = Population.fit(views, ages, ranges).model_copy(update=stated)
    return Guards(decision, familiarity, population)
