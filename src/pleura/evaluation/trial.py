"""One run of one recipe through the folds, each of which answers as a model in use would."""

from dataclasses import dataclass

import numpy as np

from pleura.evaluation.audit.stress import Tried, scans_to_stress, try_altered
from pleura.evaluation.crossing import HeldOut, cross_predict
from pleura.evaluation.guarding import answered, decided, fit_guards
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.scores import Scores
from pleura.evaluation.study import Study
from pleura.learning.decision import Decision
from pleura.learning.predictor import Estimator, WeighsSources
from pleura.learning.samples import Codes
from pleura.runner import Runner


@dataclass(frozen=True)
class Trial:
    held: HeldOut
    levels: dict[str, Scores]
    """By "frame", "scan" and "subject"."""
    doubts: dict[int, str]
    """The tested scans that their fold would have refused, and why."""
    stressed: dict[int, Tried]
    shares: list[dict[str, float]]
    """Fold by fold, how much each source of evidence counted."""


def run_trial(study: Study, measured: Measurements, runner: Runner) -> Trial:
    decisions: dict[int, Decision] = {}
    shares: dict[int, dict[str, float]] = {}
    doubts: dict[int, str] = {}
    stressed: dict[int, Tried] = {}
    to_stress = scans_to_stress(study)

    def examine(fold: int, fitted: Estimator, rows: Codes) -> None:
        guards = fit_guards(study, measured, fitted, rows)
        decisions[fold] = guards.decision
        if isinstance(fitted, WeighsSources):
            shares[fold] = fitted.shares_
        for scan in np.flatnonzero(study.folds == fold).tolist():
            if guards.familiarity and (doubt := guards.familiarity.doubt(measured.looks[scan])):
                doubts[scan] = doubt
            if scan in to_stress:
                stressed[scan] = try_altered(study, measured, fitted, guards, scan)

    roster, scans, recipe = study.roster, measured.scans, measured.recipe
    about = (roster.labels[scans], roster.units[scans], study.folds[scans])
    estimator = recipe.estimator(study.protocol.seed)
    held = cross_predict(estimator, measured.samples, *about, runner, examine=examine)
    frames = study.scores(held.probabilities, scans[held.rows], recipe)
    by_scan = decided(frames.by_scan(), study.folds, decisions)
    by_patient = by_scan.pooled(roster.patients[by_scan.scans])
    levels = {
        "frame": decided(frames, study.folds, decisions),
        "scan": by_scan,
        "subject": answered(by_patient, study.folds, decisions, patients=True),
    }
    return Trial(held, levels, doubts, stressed, [shares[fold] for fold in sorted(shares)])
