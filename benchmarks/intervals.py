"""`python -m benchmarks.intervals [STUDIES]` measures the 95% confidence intervals in simulation.

It prints each metric's lowest coverage over the true AUCs, the widths against DeLong's and
Wilson's, and the time for many findings.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from scipy import stats

from pleura.evaluation.bootstrap import Draws, class_draws, mean_draws, score_draws
from pleura.learning.samples import Floats

SIZES = ((50, 5), (10, 10), (200, 200))
AUCS = (0.5, 0.7, 0.85, 0.95, 0.99)
WITHIN_PATIENT, BETWEEN_MODELS = 0.6, 0.7
Z = stats.norm.ppf(0.975)
Study = tuple[np.ndarray, np.ndarray, list[Floats]]


def simulate(sizes: tuple[int, int], scans: int, auc: float, random: np.random.Generator) -> Study:
    """Labels, units, and the binormal scores of a model and of a correlated, weaker one."""
    units = np.repeat(np.arange(sum(sizes)), scans)
    labels = (units >= sizes[0]).astype(np.intp)
    own = np.sqrt(WITHIN_PATIENT) * random.normal(size=(2, sum(sizes)))[:, units]
    first, other = own + np.sqrt(1 - WITHIN_PATIENT) * random.normal(size=(2, len(units)))
    second = BETWEEN_MODELS * first + np.sqrt(1 - BETWEEN_MODELS**2) * other
    signal = np.sqrt(2) * stats.norm.ppf(auc) * (labels - 0.5)
    return labels, units, [signal + first, 0.8 * signal + second]


def classified(labels: np.ndarray, units: np.ndarray, score: Floats, seed: int) -> dict[str, Draws]:
    answers, columns = (score > 0).astype(np.intp), np.c_[-score, score]
    return class_draws(labels, columns, answers, units, positive=1, counted=[0, 1], seed=seed)[0]


def measured(study: Study, seed: int) -> dict[str, Draws]:
    """Every kind of interval that is reported, from one study."""
    labels, units, scores = study
    first, second = (classified(labels, units, score, seed) for score in scores)
    found = first | {f"difference in {name}": first[name] - second[name] for name in first}
    found["mean"] = mean_draws(stats.norm.cdf(scores[0] * (2 * labels - 1)), units, seed=seed)
    predicted = 1.5 + 0.7 * scores[0]
    graded = score_draws(3.0 * labels, predicted.clip(0, 3), units, ordinal=True, seed=seed)
    found |= {f"ordinal {name}": draws for name, draws in graded.items()}
    continuous = score_draws(scores[0], scores[1], units, ordinal=False, seed=seed)
    return found | {f"continuous {name}": draws for name, draws in continuous.items()}


def true_values(sizes: tuple[int, int], auc: float) -> dict[str, float]:
    """The values in 500,000 patients, which need no resampling."""
    times = 500_000 // sum(sizes)
    random = np.random.default_rng(0)
    study = simulate((sizes[0] * times, sizes[1] * times), 1, auc, random)
    with patch("pleura.evaluation.bootstrap.RESAMPLES", 0):
        return {name: draws.value for name, draws in measured(study, 0).items()}


def delong_width(labels: np.ndarray, units: np.ndarray, *scores: Floats) -> float:
    """Of one AUC or a difference of two, with placements averaged by patient (Obuchowski)."""
    variance = 0.0
    for inside in (labels == 0, labels == 1):
        ranks = [stats.rankdata(one)[inside] - stats.rankdata(one[inside]) for one in scores]
        placements = (ranks[0] - sum(ranks[1:])) / (~inside).sum()
        by_patient = placements.reshape(len(set(units[inside])), -1).mean(axis=1)
        variance += by_patient.var(ddof=1) / len(by_patient)
    return float(2 * Z * np.sqrt(variance))


def wilson_width(right: np.ndarray, scans: int) -> float:
    """On the effective number of scans, given the design effect."""
    by_patient, share = right.reshape(-1, scans).mean(axis=1), right.mean()
    count = len(by_patient) * (right.var() / by_patient.var() if by_patient.var() else 1)
    return float(2 * Z * np.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2))


def reference_widths(study: Study, scans: int) -> Iterator[tuple[str, float]]:
    labels, units, scores = study
    right = (scores[0] > 0) == labels
    yield "auc", delong_width(labels, units, scores[0])
    yield "difference in auc", delong_width(labels, units, *scores)
    yield "sensitivity", wilson_width(right[labels == 1], scans)
    yield "accuracy", wilson_width(right, scans)
    yield "balanced_accuracy", wilson_width(right, scans)


def report(sizes: tuple[int, int], studies: int) -> None:
    truths = {auc: true_values(sizes, auc) for auc in AUCS}
    for scans in (1, 6):
        covered, widths = defaultdict(lambda: np.zeros(len(AUCS))), {}
        for place, auc in enumerate(AUCS):
            random = np.random.default_rng([1, place])
            for seed in range(studies):
                study = simulate(sizes, scans, auc, random)
                found = {name: one.estimate for name, one in measured(study, seed).items()}
                for name, one in found.items():
                    covered[name][place] += (one.low <= truths[auc][name] <= one.high) / studies
                for name, width in reference_widths(study, scans) if sizes == SIZES[-1] else ():
                    totals = widths.setdefault(name, np.zeros((2, len(AUCS))))
                    totals[:, place] += found[name].high - found[name].low, width
        print(f"{sizes[0]} + {sizes[1]} patients, {scans} scans each, at AUCs {AUCS}")
        for name, shares in covered.items():
            ratios = f"width {np.divide(*widths[name]).round(2)}" if name in widths else ""
            print(f"  {name:32} coverage {shares.round(3)} {ratios}", flush=True)


def time_findings() -> None:
    random, start = np.random.default_rng(0), time.process_time()
    for units in [np.arange(3571) % 1500, np.arange(1500)] * 14:
        labels = (random.random(len(units)) < 0.1).astype(np.intp)
        found = classified(labels, units, random.normal(labels), 0)
        [draws.estimate for draws in found.values()]
    print(f"14 findings, 3,571 scans and 1,500 patients: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    for sizes in SIZES:
        report(sizes, int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    time_findings()
