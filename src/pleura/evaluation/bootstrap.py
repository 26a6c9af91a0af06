"""Metrics with 95% confidence intervals, by a Bayesian cluster bootstrap.

Each resample gives every unit (a patient, or a group of them) an exponential weight, so none
loses a rare class. Resampling cannot show a mistake that a small sample happens to lack, so each
also holds a pseudo-patient, who is wrong for the lower bound and right for the upper. For a
proportion of independent patients, that is exactly the Clopper-Pearson interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.jit import compiled
from pleura.learning.samples import Codes, Floats

RESAMPLES = 2000
_TAIL = 0.025
_BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Estimate:
    """A metric and its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Draws:
    """A metric's value, and its bootstrap draws for the lower and for the upper bound.

    The same units and seed give the same resamples, so `first - second` is a paired difference.
    """

    value: float
    lower: Floats
    upper: Floats

    @property
    def estimate(self) -> Estimate:
        """The value with its percentile interval."""
        low, high = np.quantile(self.lower, _TAIL), np.quantile(self.upper, 1 - _TAIL)
        return Estimate(self.value, min(float(low), self.value), max(float(high), self.value))

    @property
    def parts(self) -> tuple[Any, Any, Any]:
        """The value, the lower draws and the upper draws."""
        return self.value, self.lower, self.upper

    def __sub__(self, other: "Draws") -> "Draws":
        return Draws(self.value - other.value, self.lower - other.upper, self.upper - other.lower)


def class_draws(
    labels: Codes,
    probabilities: Floats,
    answers: Codes,
    units: Codes,
    *,
    positive: int | None,
    counted: Sequence[int],
    seed: int,
) -> tuple[dict[str, Draws], dict[int, dict[str, Draws]]]:
    """A classifier's metrics overall, and for each `counted` class against all the other rows.

    `counted` are the classes with enough patients, two or more. Overall sensitivity, specificity,
    precision, F1 and AUC are the `positive` class's, or else the mean over those classes.
    """
    bootstrap = _Bootstrap(units, seed)
    by_class = {
        int(code): _against_rest(bootstrap, labels == code, answers == code, probabilities[:, code])
        for code in counted
    }
    shares = _by_rarity([bootstrap.patients(labels == code) for code in by_class])
    means = {
        name: _mean([metrics[name] for metrics in by_class.values()], shares)
        for name in by_class[counted[0]]
    }
    overall = {"accuracy": bootstrap.mean(labels == answers)}
    overall["balanced_accuracy"] = means["sensitivity"]
    overall |= means if positive is None else by_class[positive]
    return _as_draws(overall), {code: _as_draws(metrics) for code, metrics in by_class.items()}


def two_by_two_draws(
    cases: NDArray[np.bool_], calls: Sequence[NDArray[np.bool_]], units: Codes, *, seed: int
) -> list[dict[str, Draws]]:
    """Sensitivity, specificity, PPV and NPV of each set of `calls`.

    A predictive value is left out if its answer was never given.
    """
    bootstrap = _Bootstrap(units, seed)
    case, control = bootstrap.pseudo_weight(cases), bootstrap.pseudo_weight(~cases)
    either, found = np.maximum(case, control), []
    for tp, fn, fp, tn in bootstrap.two_by_two(cases, *calls):
        shares = {
            "sensitivity": (tp, tp + fn, case),
            "specificity": (tn, fp + tn, control),
            "ppv": (tp, tp + fp, either),
            "npv": (tn, tn + fn, either),
        }
        found.append(_as_draws({k: _proportion(*one) for k, one in shares.items() if one[1][0]}))
    return found


def score_draws(
    truth: Floats, predicted: Floats, units: Codes, *, ordinal: bool, seed: int
) -> dict[str, Draws]:
    """Mean absolute error, Spearman's correlation and quadratic weighted kappa of a score.

    If `ordinal`, kappa is of the predictions rounded to the nearest grade in the range of `truth`.
    Otherwise it is Lin's concordance, the same formula. A constant has a correlation of 0.
    """
    bootstrap = _Bootstrap(units, seed)
    truth, predicted = np.asarray(truth, float), np.asarray(predicted, float)
    errors = np.abs(predicted - truth)
    worst = max(errors.max(), truth.std(), float(ordinal)) or 1.0
    graded = np.rint(predicted).clip(truth.min(), truth.max()) if ordinal else predicted
    x, y = truth - truth.mean(), graded - truth.mean()
    total, *sums = bootstrap.sums(np.ones(len(x)), x, y, x**2 + y**2, x * y)
    mean_x, mean_y, squares, product = np.divide(sums, total)
    kappa = _divide(2 * (product - mean_x * mean_y), squares - 2 * mean_x * mean_y)
    spearman = _spearman(bootstrap, truth, predicted)
    # A correlation rests on the patients far from the mean, who may be few.
    leverage = x**2 if x.any() else np.ones(len(x))
    share, patients = bootstrap.pseudo_share(leverage), bootstrap.patients(leverage) / 2
    return _as_draws(
        {
            "mae": worst * bootstrap.mean(errors / worst),
            "spearman": _ranking(spearman, share, patients, least=-1),
            "weighted_kappa": _ranking(kappa, share, patients, least=-1),
        }
    )


def mean_draws(values: Floats, units: Codes, *, seed: int) -> Draws:
    """The mean over rows of values between 0 and 1, such as Dice scores."""
    return _as_draws({"mean": _Bootstrap(units, seed).mean(values)})["mean"]


def weighted_auc(
    scores: Floats,
    positive: NDArray[np.bool_],
    units: Codes,
    weights: Floats,
    folds: Codes | None = None,
) -> Floats:
    """The AUC under each column of `weights`, which has a row for each unit. Ties count half.

    With `folds`, only rows of the same fold are compared. With no pair to compare, it is 0.5.
    """
    order = np.argsort(scores)
    if folds is None:
        folds = np.zeros(len(scores), np.intp)
    else:  # On short integers this is a radix sort, and much quicker than `lexsort`.
        order = order[np.argsort(folds[order].astype(np.int16), kind="stable")]
    rising = scores[order].astype(float)
    ordered, pairs = _count_pairs(rising, positive[order], units[order], folds[order], weights)
    return _divide(ordered, pairs, otherwise=0.5).clip(0, 1)


# Below, a metric is an array of three rows: plain, for the lower bound and for the upper bound.
# Its first column is for the patients as they are, and the others are for the resamples.


class _Bootstrap:
    """The resamples of one set of units."""

    def __init__(self, units: Codes, seed: int) -> None:
        self.units = np.unique(units, return_inverse=True)[1]
        self._count, self._seed = int(self.units.max()) + 1, seed
        self._pseudo = np.r_[0, np.random.default_rng(seed).standard_exponential(RESAMPLES)]

    def apply(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """A statistic of weights (unit by resample), in batches so that memory stays bounded."""
        # Rounded up, so that findings known for slightly different patients share the cache.
        rows = 1 << (self._count - 1).bit_length()
        width = max(_BATCH_CELLS // rows, 16)
        parts = [statistic(np.ones((self._count, 1)))]
        for start in range(0, RESAMPLES, width):
            weights = _weights(rows, min(width, RESAMPLES - start), self._seed, start)
            parts.append(statistic(weights[: self._count].astype(float)))
        return np.concatenate(parts, axis=-1)

    def sums(self, *columns: NDArray[np.generic]) -> Floats:
        """Each column's weighted sum over the rows."""
        totals = np.array([self._by_unit(column) for column in columns])
        return self.apply(lambda weights: totals @ weights)

    def two_by_two(self, cases: NDArray[np.bool_], *calls: NDArray[np.bool_]) -> Floats:
        """True positives, false negatives, false positives and true negatives of each call."""
        cells = [side & said for one in calls for side in (cases, ~cases) for said in (one, ~one)]
        return self.sums(*cells).reshape(len(calls), 4, -1)

    def patients(self, amounts: NDArray[np.generic]) -> float:
        """Kish's effective number of units behind a sum."""
        totals = self._by_unit(amounts)
        return float(totals.sum() ** 2 / (totals @ totals))

    def pseudo_weight(self, amounts: NDArray[np.generic]) -> Floats:
        """What the pseudo-patient adds to a sum, being as large as its typical unit."""
        return self._pseudo * self._by_unit(amounts).sum() / self.patients(amounts)

    def pseudo_share(self, amounts: Floats) -> Floats:
        """The pseudo-patient's share of a sum."""
        added = self.pseudo_weight(amounts)
        return added / (added + self.sums(amounts)[0])

    def mean(self, values: NDArray[np.generic]) -> Floats:
        """The metric that is the mean of values between 0 and 1."""
        everyone = np.ones(len(values))
        part, whole = self.sums(values, everyone)
        return _proportion(part, whole, self.pseudo_weight(everyone))

    def _by_unit(self, amounts: NDArray[np.generic]) -> Floats:
        return np.bincount(self.units, np.asarray(amounts, float)).astype(float)


@lru_cache(maxsize=16)
def _weights(rows: int, columns: int, seed: int, start: int) -> NDArray[np.float32]:
    random = np.random.default_rng([seed, 1, start])
    return random.standard_exponential((rows, columns), np.float32)


def _against_rest(
    bootstrap: _Bootstrap, inside: NDArray[np.bool_], called: NDArray[np.bool_], scores: Floats
) -> dict[str, Floats]:
    tp, fn, fp, tn = bootstrap.two_by_two(inside, called)[0]
    case, control = bootstrap.pseudo_weight(inside), bootstrap.pseudo_weight(~inside)
    either = np.maximum(case, control)
    jaccard = _proportion(tp, tp + fn + fp, either)
    auc = bootstrap.apply(lambda weights: weighted_auc(scores, inside, bootstrap.units, weights))
    pseudo_shares = [case / (case + tp + fn), control / (control + fp + tn)]
    patients = [bootstrap.patients(inside), bootstrap.patients(~inside)]
    share = _by_rarity(patients) @ pseudo_shares
    return {
        "sensitivity": _proportion(tp, tp + fn, case),
        "specificity": _proportion(tn, fp + tn, control),
        "precision": _proportion(tp, tp + fp, either),
        "f1": 2 * jaccard / (1 + jaccard),
        "auc": _ranking(auc, share, min(patients), least=0),
    }


def _proportion(part: Floats, whole: Floats, pseudo: Floats) -> Floats:
    return _divide(np.array([part, part, part + pseudo]), whole + np.outer([0, 1, 1], pseudo))


def _ranking(plain: Floats, share: Floats, patients: float, least: float) -> Floats:
    """An AUC or correlation, from `least` to 1, with a pseudo-patient a step worse or better.

    A step to the end of the scale would be needlessly wide, the more so with many `patients` a
    side. benchmarks/intervals.py measures the coverage and width that this one gives.
    """
    step = (1 - least) * min(0.6, 3 / np.sqrt(patients))
    pseudo = (plain + np.array([[0], [-step], [step]])).clip(least, 1)
    return (plain + share * (pseudo - plain)).clip(least, 1)


def _by_rarity(patients: Sequence[float]) -> Floats:
    """Shares of one pseudo-patient: most goes to the class where a patient matters most."""
    rarity = 1 / np.array(patients)
    return rarity / rarity.sum()


def _mean(metrics: Sequence[Floats], shares: Floats) -> Floats:
    """The mean over classes, each weighting the pseudo-patient's effect by its share."""
    pulled = [one[0] + share * (one - one[0]) for one, share in zip(metrics, shares, strict=True)]
    return np.mean(pulled, axis=0)


def _as_draws(metrics: dict[str, Floats]) -> dict[str, Draws]:
    return {name: Draws(float(one[0, 0]), one[1, 1:], one[2, 1:]) for name, one in metrics.items()}


def _divide(above: Floats, below: Floats, otherwise: float = 0.0) -> Floats:
    return np.divide(above, below, out=np.full(above.shape, otherwise), where=below > 0)


def _spearman(bootstrap: _Bootstrap, first: Floats, second: Floats) -> Floats:
    levels = np.array([np.unique(values, return_inverse=True)[1] for values in (first, second)])
    product, *spreads = bootstrap.apply(partial(_rank_moments, levels, bootstrap.units))
    return _divide(product, np.sqrt(spreads[0] * spreads[1]))


@compiled
def _rank_moments(levels: Codes, units: Codes, weights: Floats) -> Floats:
    """Under each column of weights, the covariance and variances of two centred mid-ranks."""
    moments = np.zeros((3, weights.shape[1]))
    ranks = np.empty((2, levels.max() + 1))
    for draw in range(weights.shape[1]):
        weight = weights[:, draw].copy()
        ranks[:] = 0
        for side in range(2):
            for row, unit in enumerate(units):
                ranks[side, levels[side, row]] += weight[unit]
            below = -ranks[side].sum() / 2
            for level, tied in enumerate(ranks[side]):
                ranks[side, level] = below + tied / 2
                below += tied
        product = first_spread = second_spread = 0.0
        for row, unit in enumerate(units):
            first, second = ranks[0, levels[0, row]], ranks[1, levels[1, row]]
            product += weight[unit] * first * second
            first_spread += weight[unit] * first**2
            second_spread += weight[unit] * second**2
        moments[0, draw], moments[1, draw], moments[2, draw] = product, first_spread, second_spread
    return moments


@compiled
def _count_pairs(
    rising: Floats, positive: NDArray[np.bool_], units: Codes, folds: Codes, weights: Floats
) -> tuple[Floats, Floats]:
    """The weight of a fold's pairs with a negative below a positive, and of all its pairs."""
    draws = weights.shape[1]
    ordered, pairs = np.zeros(draws), np.zeros(draws)
    below, tied = np.zeros((2, draws)), np.zeros((2, draws))
    for row in range(len(rising)):
        side, unit = 1 if positive[row] else 0, units[row]
        for draw in range(draws):
            tied[side, draw] += weights[unit, draw]
        fold_ends = row + 1 == len(rising) or folds[row + 1] != folds[row]
        if fold_ends or rising[row + 1] != rising[row]:
            for draw in range(draws):
                ordered[draw] += tied[1, draw] * (below[0, draw] + tied[0, draw] / 2)
            for side in range(2):
                for draw in range(draws):
                    below[side, draw] += tied[side, draw]
                    tied[side, draw] = 0
        if fold_ends:
            pairs += below[0] * below[1]
            below[:] = 0
    return ordered, pairs
