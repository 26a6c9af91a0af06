"""What is fitted around an estimator: how it decides, and which scans it knows."""

from dataclasses import dataclass

import numpy as np

from pleura.evaluation.calibrating import fit_decision, inner_predictions
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.scores import Scores
from pleura.evaluation.study import Study
from pleura.learning.decision import Decision
from pleura.learning.novelty import Familiarity
from pleura.learning.predictor import Estimator
from pleura.learning.samples import Codes, Probabilities


@dataclass(frozen=True)
class Guards:
    decision: Decision
    familiarity: Familiarity | None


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
    if recipe.calibrate:
        if held_out is None:
            about = (roster.labels[scans], roster.units[scans], len(roster.classes), seed)
            inner, probabilities = inner_predictions(fitted, measured.samples[rows], *about)
            held_out = study.scores(probabilities, scans[inner], recipe)
        decision = fit_decision(held_out, roster, recipe)
    if recipe.refuse_unfamiliar:
        scans = np.unique(scans)
        looks, units = measured.looks[scans], roster.units[scans]
        familiarity = Familiarity.fit(looks, units, study.modality, seed)
    return Guards(decision, familiarity)


def decided(scores: Scores, folds: Codes, decisions: dict[int, Decision]) -> Scores:
    """Frames or scans, each calibrated and answered as its own fold would."""
    probabilities: Probabilities = scores.probabilities.copy()
    for fold, decision in decisions.items():
        rows = folds[scores.scans] == fold
        probabilities[rows] = decision.calibrated(probabilities[rows])
    return answered(scores.with_probabilities(probabilities), folds, decisions)


def answered(
    scores: Scores, folds: Codes, decisions: dict[int, Decision], *, patients: bool = False
) -> Scores:
    """Calibrated scores, with each fold's threshold and floor."""
    answers, possible = scores.predicted.copy(), scores.possible.copy()
    for fold, decision in decisions.items():
        rows = folds[scores.scans] == fold
        answers[rows] = decision.answers(scores.probabilities[rows])
        possible[rows] = decision.possible(scores.probabilities[rows], patients=patients)
    return scores.with_answers(answers, possible)
