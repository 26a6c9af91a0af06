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
# So many features are worked on at a time, since SciPy copies its input many times.
_BLOCK = 512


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
    table, blocks = data.samples.values, defaultdict[str, list[Floats]](list)
    for start in range(0, table.shape[1], _BLOCK):
        by_scan, _ = _means(table[:, start : start + _BLOCK], labels[data.owners], data.owners)
        by_patient, first = _means(by_scan, labels, data.labels.patients)
        for code, name in enumerate(classes):
            blocks[name].append(by_patient[labels[first] == code])
    groups = {name: np.hstack(blocks.pop(name)) for name in list(blocks)}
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
    for column in range(len(names)):
        values = np.concatenate([group[:, column] for group in groups.values()])
        if np.fmin.reduce(values) < np.fmax.reduce(values):
            alike[np.isnan(values).tobytes()].append(column)
    table = [marker for columns in alike.values() for marker in _compare(groups, columns, names)]
    return sorted(table, key=lambda marker: marker.kruskal_wallis)


def _compare(
    groups: dict[str, Floats], columns: list[int], names: Sequence[str]
) -> list[Biomarker]:
    """For columns that were measured for the same patients."""
    known = [np.flatnonzero(~np.isnan(group[:, columns[0]])) for group in groups.values()]
    if min(sizes := [len(rows) for rows in known]) < MIN_PATIENTS_A_CLASS:
        return []
    blocks = [
        _tests([one[np.ix_(rows, block)] for one, rows in zip(groups.values(), known, strict=True)])
        for block in np.array_split(columns, len(columns) // _BLOCK + 1)
    ]
    p_values, statistics, squares, means, medians = map(np.hstack, zip(*blocks, strict=True))
    normal, anova, ranked = stats.false_discovery_control(np.nan_to_num(p_values, nan=1), axis=1)
    pairs = _tukey_kramer(list(groups), sizes, means, squares, anova <= ALPHA)
    return [
        Biomarker(
            names[columns[place]],
            dict(zip(groups, medians[:, place].tolist(), strict=True)),
            normal[place],
            anova[place],
            ranked[place],
            pairs[place],
        )
        for place in np.argsort(-statistics, kind="stable").tolist()
    ]


def _tests(classes: Sequence[Floats]) -> tuple[Floats, ...]:
    """The three p-values, Kruskal-Wallis' H, the squared residuals, and class means and medians."""
    means = np.array([values.mean(axis=0) for values in classes])
    residuals = np.concatenate([values - mean for values, mean in zip(classes, means, strict=True)])
    # SciPy warns of features that are constant within a class, and of cohorts of over 5,000.
    with warnings.catch_warnings(action="ignore"):
        ranks = stats.kruskal(*classes)
        tests = (stats.shapiro(residuals, axis=0), stats.f_oneway(*classes), ranks)
    p_values = np.array([test.pvalue for test in tests])
    medians = np.array([np.median(values, axis=0) for values in classes])
    return p_values, ranks.statistic, (residuals**2).sum(axis=0), means, medians


def _tukey_kramer(
    names: Sequence[str],
    sizes: Sequence[int],
    means: Floats,
    squares: Floats,
    selected: NDArray[np.bool_],
) -> list[list[str]]:
    """One critical range serves all features, where `stats.tukey_hsd` integrates for each pair."""
    pairs: list[list[str]] = [[] for _ in selected]
    if not selected.any():
        return pairs
    freedom = sum(sizes) - len(sizes)
    # The level shrinks with the share of features selected, since they were picked for differing.
    critical = _critical_range(ALPHA * selected.mean(), len(sizes), freedom)
    for one, other in combinations(range(len(names)), 2):
        gap = means[one] - means[other]
        error = np.sqrt(squares / freedom / 2 * (1 / sizes[one] + 1 / sizes[other]))
        for column in np.flatnonzero(selected & (np.abs(gap) > critical * error)):
            higher, lower = (one, other) if gap[column] > 0 else (other, one)
            pairs[column].append(f"{names[higher]} > {names[lower]}")
    return pairs


def _critical_range(level: float, classes: int, freedom: int) -> float:
    if classes == 2:  # The range of two is a multiple of |t|, which needs no slow integration.
        return np.sqrt(2) * stats.t.isf(level / 2, freedom)
    return stats.studentized_range.isf(level, classes, freedom)
