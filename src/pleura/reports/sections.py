"""The rows behind the report's tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pleura.evaluation.metrics import Estimate, Metrics
from pleura.evaluation.results import Evaluation, RecipeResult
from pleura.evaluation.roster import Roster, count_by_class
from pleura.evaluation.splits import tested_folds, training_rows
from pleura.learning.exhibits import Exhibit
from pleura.learning.samples import Codes
from pleura.reports.wording import LEVEL_NAMES

FOLDS_SHOWN = 12
SOURCES_SHOWN = 30


@dataclass(frozen=True)
class Headcount:
    """Patients and scans of each class, in one part of the data."""

    title: str
    patients: Codes
    scans: Codes

    @classmethod
    def of(cls, title: str, roster: Roster, rows: Codes) -> "Headcount":
        labels, classes = roster.labels[rows], len(roster.classes)
        patients = count_by_class(labels, roster.patients[rows], classes)
        return cls(title, patients, np.bincount(labels, minlength=classes))


@dataclass(frozen=True)
class SourceTally:
    """Of each class, the tested scans of one source, and those of them that were right."""

    title: str
    right: Codes
    tested: Codes


@dataclass(frozen=True)
class FamilyShare:
    family: str
    chosen: float
    offered: float


def cohort_counts(roster: Roster) -> list[Headcount]:
    if not roster.external.any():
        return [Headcount.of("All", roster, np.arange(len(roster.labels)))]
    parts = {"Training": ~roster.external, "External test": roster.external}
    return [Headcount.of(title, roster, np.flatnonzero(part)) for title, part in parts.items()]


def source_counts(roster: Roster) -> list[Headcount]:
    sources = _by_source(roster, np.arange(len(roster.entries)))
    return [Headcount.of(name, roster, rows) for name, rows in sources.items()]


def source_tallies(roster: Roster, result: RecipeResult) -> list[SourceTally]:
    scores, tallies = result.levels["scan"].scores, []
    by_class = partial(np.bincount, minlength=len(roster.classes))
    for name, rows in _by_source(roster, scores.scans).items():
        labels = scores.labels[rows]
        right = labels[scores.predicted[rows] == labels]
        tallies.append(SourceTally(name, by_class(right), by_class(labels)))
    return tallies


def _by_source(roster: Roster, scans: Codes) -> dict[str, Codes]:
    """Places in `scans`, for the largest sources. Empty if there is only one."""
    sources = np.array([roster.entries[scan].source or "not given" for scan in scans], object)
    largest = [source for source, _ in Counter(sources).most_common(SOURCES_SHOWN)]
    return {name: np.flatnonzero(sources == name) for name in largest if len(largest) > 1}


def fold_counts(evaluation: Evaluation) -> list[Headcount]:
    roster, folds = evaluation.study.roster, tested_folds(evaluation.study.folds)
    counts = []
    for fold in folds if len(folds) <= FOLDS_SHOWN else []:
        held = np.flatnonzero(evaluation.study.folds == fold)
        if len(folds) == 1:
            counts.append(Headcount.of("Trained on", roster, training_rows(roster.units, held)))
        counts.append(Headcount.of(f"Tested in fold {fold + 1}", roster, held))
    return counts


def level_rows(levels: Mapping[str, Metrics]) -> list[tuple[str, dict[str, Estimate]]]:
    return [
        (f"By {LEVEL_NAMES[level]} ({len(metrics.scores.labels):,})", metrics.overall)
        for level, metrics in levels.items()
    ]


def class_rows(metrics: Metrics, classes: Sequence[str]) -> list[tuple[str, dict[str, Estimate]]]:
    return [(name, metrics.by_class.get(code, {})) for code, name in enumerate(classes)]


def family_shares(result: RecipeResult) -> list[FamilyShare]:
    recipe = result.recipe
    offered = Counter(map(recipe.feature_family, recipe.feature_names()))
    chosen = Counter(map(recipe.feature_family, result.chosen.elements()))
    return [
        FamilyShare(family, chosen[family] / chosen.total(), count / offered.total())
        for family, count in sorted(offered.items(), key=lambda item: -chosen[item[0]])
        if chosen
    ]


def exhibits(result: RecipeResult) -> tuple[list[Exhibit], Codes]:
    """The recipe's own pictures, and the label of each point in them."""
    measured = result.measured
    rows, roster = measured.training_rows, measured.roster
    shown = result.recipe.exhibits(
        measured.samples[rows], lambda: measured.final_estimator, roster.classes
    )
    return shown, roster.labels[measured.scans[rows]]


def cluster_counts(clusters: Codes, labels: Codes, classes: int) -> Codes:
    """Scans by cluster and class."""
    cells = np.bincount(clusters * classes + labels, minlength=(clusters.max() + 1) * classes)
    return cells.reshape(-1, classes)
