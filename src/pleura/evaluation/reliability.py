"""Whether held-out probabilities and conformal sets were as good as they claimed."""

from dataclasses import dataclass

import numpy as np

from pleura.evaluation.scores import Scores
from pleura.learning.folds import held_out_weights
from pleura.recipes.recipe import Recipe

BINS = 10


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class Reliability:
    expected_calibration_error: float
    """The mean gap between the likeliest class's probability and how often it was the truth."""
    bins: list[Bin]
    coverage: float
    """The share whose true class was not ruled out."""
    uncertain: float
    accuracy_when_sure: float | None


def reliability(scores: Scores, recipe: Recipe) -> Reliability:
    weights = held_out_weights(scores.labels, scores.units, equal=recipe.equal_priors)
    confidence = scores.probabilities.max(axis=1)
    right = scores.probabilities.argmax(axis=1) == scores.labels
    places = np.minimum(confidence * BINS, BINS - 1).astype(int)
    bins, error = [], 0.0
    for rows in (places == place for place in np.unique(places[weights > 0])):
        said, found = (np.average(one[rows], weights=weights[rows]) for one in (confidence, right))
        bins.append(Bin(float(said), float(found), int(rows.sum())))
        error += abs(said - found) * weights[rows].sum() / weights.sum()
    sure = scores.possible.sum(axis=1) == 1
    return Reliability(
        float(error),
        bins,
        coverage=float(scores.possible[np.arange(len(right)), scores.labels].mean()),
        uncertain=float(1 - sure.mean()),
        accuracy_when_sure=float((scores.predicted == scores.labels)[sure].mean())
        if sure.any()
        else None,
    )
