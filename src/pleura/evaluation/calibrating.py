"""Fitting how a model decides, on training patients that it had not learnt."""

import numpy as np
from sklearn.base import clone

from pleura.evaluation.roster import Roster
from pleura.evaluation.scores import Scores
from pleura.learning.folds import held_out_weights, inner_splits
from pleura.learning.predictors import Estimator, HoldsOut
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.recipes.recipe import Recipe
from pleura.uncertainty.calibration import (
    Calibration,
    ConformalThresholds,
    conformal_threshold,
    lower_bound,
)
from pleura.uncertainty.decision import Decision


def inner_predictions(
    fitted: Estimator, samples: Samples, labels: Codes, units: Codes, classes: int, seed: int
) -> tuple[Codes, Probabilities]:
    """Rising rows of the training `samples`, and their probabilities from fits without them."""
    parts = []
    if isinstance(fitted, HoldsOut):
        parts.append((fitted.classes_, *fitted.held_out_))
    else:
        for train, held in inner_splits(labels, units, seed):
            if len(np.unique(labels[train])) > 1:
                inner: Estimator = clone(fitted).fit(samples[train], labels[train], units[train])
                parts.append((inner.classes_, held, inner.predict_proba(samples[held])))
    probabilities = np.zeros((len(labels), classes))
    for learnt, rows, found in parts:
        probabilities[np.ix_(rows, learnt)] = found
    rows = np.flatnonzero(probabilities.any(axis=1))
    return rows, probabilities[rows]


def fit_decision(frames: Scores, roster: Roster, recipe: Recipe) -> Decision:
    """`frames.decision`, with a calibration, floors and any threshold fitted to those frames."""
    decision, rate = frames.decision, recipe.error_rate
    if not len(frames.labels):  # With nothing to go by, nothing can be ruled out.
        return decision.model_copy(
            update={"floors": ConformalThresholds(error_rate=rate, scan=0, patient=0)}
        )
    scans = frames.by_scan()
    weights = held_out_weights(scans.labels, scans.units, equal=recipe.equal_priors)
    independent = len(np.unique(scans.units))
    calibration = Calibration.fit(scans.probabilities, scans.labels, weights, independent)
    scans = scans.with_probabilities(calibration.apply(scans.probabilities))
    scan, patient = (
        conformal_threshold(level.probabilities, level.labels, level.units, rate)
        for level in (scans, scans.pooled(roster.patients[scans.scans]))
    )
    fitted: dict[str, object] = {
        "calibration": calibration,
        "floors": ConformalThresholds(error_rate=rate, scan=scan, patient=patient),
    }
    if recipe.sensitivity and (cases := scans.labels == decision.positive).any():
        chances = scans.probabilities[cases, decision.positive]
        # With too few cases for a bound, the most that they show is that all were found.
        least = lower_bound(chances, scans.units[cases], 1 - recipe.sensitivity) or chances.min()
        fitted["threshold"] = float(np.nextafter(least, 0))
    return decision.model_copy(update=fitted)
