"""Repeated runs, each with other folds and first weights, and tests of their differences."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pleura.evaluation.metrics import HEADLINE_METRICS, Metrics
from pleura.learning.samples import Codes


@dataclass(frozen=True)
class Run:
    """One recipe's results by scan in one run."""

    accuracy: float
    balanced_accuracy: float
    auc: float
    fold_accuracies: list[float]
    tested_share: float
    """The mean share of all scans that one fold tests."""

    @classmethod
    def of(cls, scans: Metrics, folds: Codes) -> "Run":
        right, tested = scans.scores.predicted == scans.scores.labels, folds[scans.scores.scans]
        by_fold = [float(right[tested == fold].mean()) for fold in np.unique(tested)]
        figures = (scans.overall[name].value for name in HEADLINE_METRICS)
        accuracy, balanced_accuracy, auc = figures
        return cls(
            accuracy, balanced_accuracy, auc, by_fold, len(tested) / len(by_fold) / len(folds)
        )


@dataclass(frozen=True)
class Significance:
    """Two-sided p-values for a difference in accuracy."""

    student: float
    """Student's t over the runs. Runs share their patients, so it finds too much."""
    corrected: float
    """Nadeau and Bengio's t over the folds, which allows for their overlapping training sets."""


def significance(first: list[Run], second: list[Run]) -> Significance:
    with warnings.catch_warnings(action="ignore"):  # Identical runs have no variance.
        student = stats.ttest_ind(
            *([run.accuracy for run in runs] for runs in (first, second))
        ).pvalue
        ours, theirs = (
            np.concatenate([run.fold_accuracies for run in runs]) for runs in (first, second)
        )
        gaps, share = ours - theirs, first[0].tested_share
        error = np.sqrt((1 / len(gaps) + share / (1 - share)) * gaps.var(ddof=1))
        corrected = 2 * stats.t.sf(abs(gaps.mean()) / error, len(gaps) - 1)
    return Significance(*np.nan_to_num([student, corrected], nan=1).tolist())
