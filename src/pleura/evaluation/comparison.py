"""Paired differences between two methods that were tested on the same folds."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.metrics import Metrics
from pleura.learning.samples import Codes

ALPHA = 0.05


@dataclass(frozen=True)
class Run:
    """One method's results by scan, in one of several runs with other folds and seeds."""

    metrics: dict[str, float]
    fold_accuracies: list[float]
    """Balanced accuracy in each fold."""
    tested_share: float
    """The mean share of all scans that one fold tests."""

    @classmethod
    def of(cls, scans: Metrics, folds: Codes) -> Self:
        """From the metrics by scan, and the fold of each scan in the dataset."""
        row_scores, tested = scans.row_scores(), folds[scans.scores.scans]
        numbers = np.unique(tested)
        by_fold = [float(row_scores[tested == fold].mean()) for fold in numbers]
        values = {name: scans.overall[name].value for name in scans.headlines if scans.overall}
        return cls(values, by_fold, len(tested) / len(numbers) / len(folds))


@dataclass(frozen=True)
class Significance:
    """The mean difference over all runs, and its two-sided p-values."""

    difference: float
    student: float
    """Student's t over the runs. It is too liberal, since the runs share their patients."""
    corrected: float
    """Nadeau and Bengio's t over the folds, which allows for their overlapping training sets."""

    @classmethod
    def of(cls, first: Sequence[Run], second: Sequence[Run]) -> Self:
        """Test `first` minus `second`."""
        ours, theirs = ([run.fold_accuracies for run in runs] for runs in (first, second))
        gaps, share = np.concatenate(ours) - np.concatenate(theirs), first[0].tested_share
        with warnings.catch_warnings(action="ignore"):  # Identical runs have no variance.
            student = stats.ttest_ind(*(list(map(np.mean, one)) for one in (ours, theirs))).pvalue
            error = np.sqrt((1 / len(gaps) + share / (1 - share)) * gaps.var(ddof=1))
            corrected = 2 * stats.t.sf(abs(gaps.mean()) / error, len(gaps) - 1)
        return cls(float(gaps.mean()), *np.nan_to_num([student, corrected], nan=1).tolist())


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`, for one question. `levels` are of the first run."""

    first: str
    second: str
    question: str
    metric: str
    levels: dict[str, dict[str, Estimate]]
    significance: Significance | None = None

    @property
    def sign(self) -> int:
        """1 if `first` is clearly better, -1 if clearly worse, else 0. It uses all runs."""
        if tests := self.significance:
            return int(np.sign(tests.difference)) if tests.corrected < ALPHA else 0
        gap = self.levels["scan"].get(self.metric)
        higher = 0 if gap is None else int(gap.low > 0) - int(gap.high < 0)
        return -higher if self.metric == "mae" else higher


def paired_differences(
    first: Mapping[str, Metrics], second: Mapping[str, Metrics]
) -> dict[str, dict[str, Estimate]]:
    """`first` minus `second` by scan and by patient, with both on the same bootstrap draws."""
    found = {}
    for level in ("scan", "subject"):
        # Max pooling scores a patient whose scans have mixed labels, and mean pooling does not.
        common = np.intersect1d(first[level].scores.scans, second[level].scores.scans)
        ours, theirs = (one[level].subset(common).draws for one in (first, second))
        found[level] = {name: (ours[name] - theirs[name]).estimate for name in ours}
    return found
