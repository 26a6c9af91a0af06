"""One run of one recipe through the folds, each of which answers as a model in use would."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.audit.stress import Tried, scans_to_stress, try_altered
from pleura.evaluation.crossing import HeldOut, cross_predict
from pleura.evaluation.guarding import fit_guards
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.scores import Scores
from pleura.evaluation.study import Study
from pleura.learning.predictors import Estimator, WeighsSources
from pleura.learning.samples import Codes
from pleura.runner import Runner
from pleura.uncertainty.decision import Decision


@dataclass(frozen=True)
class Trial:
    held: HeldOut
    levels: dict[str, Scores]
    """By "frame", "scan" and "subject"."""
    doubts: dict[int, str]
    """The tested scans that their fold would have refused, and why."""
    unusual: NDArray[np.bool_]
    """By scan: its fold would have answered, but ruled no class out."""
    stressed: dict[int, Tried]
    shares: list[dict[str, float]]
    """Fold by fold, how much each source of evidence counted."""


def run_trial(study: Study, measured: Measurements, runner: Runner) -> Trial:
    decisions: dict[int, Decision] = {}
    shares: dict[int, dict[str, float]] = {}
    doubts: dict[int, str] = {}
    stressed: dict[int, Tried] = {}
    unusual = np.zeros(len(study.folds), bool)
    to_stress = scans_to_stress(study)

    def examine(fold: int, fitted: Estimator, rows: Codes) -> None:
        guards = fit_guards(study, measured, fitted, rows)
        decisions[fold] = guards.decision
        if isinstance(fitted, WeighsSources):
            shares[fold] = fitted.shares_
        for scan in np.flatnonzero(study.folds == fold).tolist():
            start, stop = np.searchsorted(measured.scans, [scan, scan + 1])
            standing = guards.standing(measured.looks[scan], measured.samples.values[start:stop])
            unusual[scan] = standing.unusual
            values = study.roster.entries[scan].clinical
            if (
                why := guards.population.objection(*measured.headers[scan], values)
                or standing.refusal
            ):
                doubts[scan] = why
            if scan in to_stress:
                stressed[scan] = try_altered(study, measured, fitted, guards, scan)

    roster, scans, recipe = study.roster, measured.scans, measured.recipe
    about = (roster.labels[scans], roster.units[scans], study.folds[scans])
    estimator = recipe.estimator(study.protocol.seed)
    held = cross_predict(estimator, measured.samples, *about, runner, examine=examine)
    frames = study.scores(held.probabilities, scans[held.rows], recipe)
    by_scan = frames.by_scan()
    parts = np.split(frames.probabilities, np.flatnonzero(np.diff(frames.scans)) + 1)
    by_scan = by_scan.with_probabilities(
        np.concatenate(
            [
                decisions[fold].of_scan(part)
                for fold, part in zip(study.folds[by_scan.scans], parts, strict=True)
            ]
        )
    )
    by_patient = by_scan.pooled(roster.patients[by_scan.scans])
    usual = ~unusual
    usual[list(doubts)] = False
    only_unusual = np.bincount(roster.patients, usual)[roster.patients] == 0
    levels = {
        "frame": _decided(
            _calibrated(frames, study.folds, decisions), study.folds, decisions, unusual
        ),
        "scan": _decided(by_scan, study.folds, decisions, unusual),
        "subject": _decided(by_patient, study.folds, decisions, only_unusual, patients=True),
    }
    return Trial(held, levels, doubts, unusual, stressed, [shares[fold] for fold in sorted(shares)])


def _calibrated(scores: Scores, folds: Codes, decisions: dict[int, Decision]) -> Scores:
    probabilities = scores.probabilities.copy()
    for fold, decision in decisions.items():
        rows = folds[scores.scans] == fold
        probabilities[rows] = decision.calibrated(probabilities[rows])
    return scores.with_probabilities(probabilities)


def _decided(
    scores: Scores,
    folds: Codes,
    decisions: dict[int, Decision],
    unusual: NDArray[np.bool_],
    *,
    patients: bool = False,
) -> Scores:
    """Calibrated scores, with each fold's threshold and floor. `unusual` is by scan."""
    answers, possible = scores.predicted.copy(), scores.possible.copy()
    for fold, decision in decisions.items():
        rows = folds[scores.scans] == fold
        chances, odd = scores.probabilities[rows], unusual[scores.scans[rows]]
        answers[rows] = decision.answers(chances)
        possible[rows] = decision.possible(chances, patients=patients, unusual=odd)
    return scores.with_answers(answers, possible)
