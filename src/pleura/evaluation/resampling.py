"""Every metric of every class, on the tested patients and on resamples of them."""

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.scores import Scores
from pleura.imaging.jit import compiled
from pleura.learning.samples import Codes

RESAMPLES = 2000
# Resamples go through in batches, so that memory does not grow with their number.
_BATCH = 200

Draws = NDArray[np.float64]
"""Along the last axis: the value on the patients as they are, then on each resample."""


def resample(scores: Scores, seed: int) -> tuple[Draws, dict[str, Draws]]:
    """Accuracy, and each class's metrics against the rest. NaN where a resample lacks a class.

    Whole units are drawn, with replacement. Scores of the same units get the same draws, so
    their difference is paired.
    """
    distinct, units = np.unique(scores.units, return_inverse=True)
    count, classes = len(distinct), scores.probabilities.shape[1]
    tallies = np.zeros((3, classes, count))
    right = scores.predicted == scores.labels
    np.add.at(tallies[0], (scores.labels, units), right)
    np.add.at(tallies[1], (scores.labels, units), 1)
    np.add.at(tallies[2], (scores.predicted, units), 1)
    orders = np.argsort(scores.probabilities, axis=0).T
    rankings = [
        (scores.probabilities[order, code], scores.labels[order] == code, units[order])
        for code, order in enumerate(orders)
    ]

    random = np.random.default_rng(seed)
    totals, areas = [], []
    for batch in range(RESAMPLES // _BATCH + 1):
        if batch == 0:
            times_drawn = np.ones((count, 1), np.intp)
        else:
            drawn = random.integers(count, size=(count, _BATCH)) * _BATCH + np.arange(_BATCH)
            times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(count, -1)
        weights = times_drawn.astype(float)
        totals.append(tallies @ weights)
        areas.append(np.stack([_count_ordered_pairs(*ranking, weights) for ranking in rankings]))

    hits, actual, called = np.concatenate(totals, axis=-1)
    others = actual.sum(axis=0) - actual
    present = np.where(actual > 0, 1.0, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return hits.sum(axis=0) / actual.sum(axis=0), {
            "sensitivity": hits / actual,
            "specificity": 1 - (called - hits) / others,
            "precision": present * hits / np.maximum(called, 1),
            "f1": present * 2 * hits / (actual + called),
            "auc": np.concatenate(areas, axis=-1) / (actual * others),
        }


@compiled
def _count_ordered_pairs(
    rising: NDArray[np.float64], positive: NDArray[np.bool_], units: Codes, weights: Draws
) -> Draws:
    """Weighted pairs of a negative below a positive, a tie counting half: the AUC's numerator."""
    draws = weights.shape[1]
    pairs, below, tied = np.zeros(draws), np.zeros(draws), np.zeros((2, draws))
    for row in range(len(rising)):
        side, weight = tied[1 if positive[row] else 0], weights[units[row]]
        for draw in range(draws):
            side[draw] += weight[draw]
        if row + 1 == len(rising) or rising[row + 1] != rising[row]:
            for draw in range(draws):
                pairs[draw] += tied[1, draw] * (below[draw] + tied[0, draw] / 2)
                below[draw] += tied[0, draw]
                tied[0, draw] = tied[1, draw] = 0
    return pairs
