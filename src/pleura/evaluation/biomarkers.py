"""Which features differ between the classes. It describes the cohort, and chooses nothing."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.sparse import csr_array

from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS
from pleura.extraction.dataset import Dataset
from pleura.learning.samples import Codes, Floats

ALPHA = 0.05


@dataclass(frozen=True)
class Biomarker:
    """One feature's tests. Each p-value has the Benjamini-Hochberg correction.

    The correction is over the features that were measured for the same patients.
    """

    feature: str
    medians: dict[str, float]
    shapiro_wilk: float
    anova: float
    kruskal_wallis: float
    differing_pairs: list[str]
    """The pairs that the Tukey-Kramer test separates, as `higher > lower`."""


def biomarkers(
    data: Dataset, labels: Codes, classes: Sequence[str], names: Sequence[str]
) -> list[Biomarker]:
    """Compare the classes on each patient's mean over scans. `labels` has a row for each scan."""
    by_scan, _ = _means(data.samples.values, labels[data.owners], data.owners)
    by_patient, first = _means(by_scan, labels, data.labels.patients)
    groups = {name: by_patient[labels[first] == code] for code, name in enumerate(classes)}
    return compare_classes(groups, names)


def _means(values: NDArray[np.floating], labels: Codes, owners: Codes) -> tuple[Floats, Codes]:
    """Each owner's mean of what could be measured, and first row. Mixed labels are left out."""
    _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
    members = csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))))
    agreed = np.bincount(owner, labels != labels[first][owner]) == 0
    known = members @ ~np.isnan(values)
    means = members @ np.nan_to_num(values) / np.where(known > 0, known, np.nan)
    return means[agreed], first[agreed]


def compare_classes(groups: dict[str, Floats], names: Sequence[str]) -> list[Biomarker]:
    """Test each feature for a difference between the classes, and list the strongest first.

    `groups` holds (patients, features), with NaN for what was not measured. A feature is left out
    if it is constant, or if too few patients of a class have it.
    """
    groups = {name: group for name, group in groups.items() if len(group) >= MIN_PATIENTS_A_CLASS}
    if len(groups) < 2:
        return []
    alike: defaultdict[bytes, list[int]] = defaultdict(list)
    for column, gaps in enumerate(np.isnan(np.concatenate(list(groups.values()))).T):
        alike[gaps.tobytes()].append(column)
    table = []
    for columns in alike.values():
        known = {
            name: one[~np.isnan(one[:, columns[0]])][:, columns] for name, one in groups.items()
        }
        if min(map(len, known.values())) >= MIN_PATIENTS_A_CLASS:
            table += _compare(known, [names[column] for column in columns])
    return sorted(table, key=lambda marker: marker.kruskal_wallis)


def _compare(groups: dict[str, Floats], names: Sequence[str]) -> list[Biomarker]:
    varying = np.flatnonzero(np.ptp(np.concatenate(list(groups.values())), axis=0) > 0)
    if not len(varying):
        return []
    classes = [group[:, varying] for group in groups.values()]
    residuals = np.concatenate([values - values.mean(axis=0) for values in classes])
    # SciPy warns of features that are constant within a class, and of cohorts of over 5,000.
    with warnings.catch_warnings(action="ignore"):
        ranks = stats.kruskal(*classes)
        tests = (stats.shapiro(residuals, axis=0), stats.f_oneway(*classes), ranks)
    normal, anova, ranked = (
        stats.false_discovery_control(np.nan_to_num(test.pvalue, nan=1)) for test in tests
    )
    pairs = _tukey_kramer(list(groups), classes, residuals, anova <= ALPHA)
    medians = np.stack([np.median(values, axis=0) for values in classes], axis=1).tolist()
    return [
        Biomarker(
            names[varying[column]],
            dict(zip(groups, medians[column], strict=True)),
            normal[column],
            anova[column],
            ranked[column],
            pairs[column],
        )
        for column in np.argsort(-ranks.statistic, kind="stable").tolist()
    ]


def _tukey_kramer(
    names: Sequence[str], classes: Sequence[Floats], residuals: Floats, selected: NDArray[np.bool_]
) -> list[list[str]]:
    """One critical range serves all features, where `stats.tukey_hsd` integrates for each pair."""
    pairs: list[list[str]] = [[] for _ in selected]
    if not selected.any():
        return pairs
    freedom = len(residuals) - len(classes)
    # The level shrinks with the share of features selected, since they were picked for differing.
    critical = _critical_range(ALPHA * selected.mean(), len(classes), freedom)
    variance = (residuals**2).sum(axis=0) / freedom
    for (first, ours), (second, theirs) in combinations(zip(names, classes, strict=True), 2):
        gap = ours.mean(axis=0) - theirs.mean(axis=0)
        error = np.sqrt(variance / 2 * (1 / len(ours) + 1 / len(theirs)))
        for column in np.flatnonzero(selected & (np.abs(gap) > critical * error)):
            pairs[column].append(
                f"{first} > {second}" if gap[column] > 0 else f"{second} > {first}"
            )
    return pairs


def _critical_range(level: float, classes: int, freedom: int) -> float:
    if classes == 2:  # The range of two is a multiple of |t|, which needs no slow integration.
        return np.sqrt(2) * stats.t.isf(level / 2, freedom)
    return stats.studentized_range.isf(level, classes, freedom)
