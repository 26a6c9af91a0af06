"""The rows behind the report's tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.metrics import Estimate, Metrics
from pleura.evaluation.results import Evaluation, RecipeResult
from pleura.evaluation.roster import Roster, count_by_class
from pleura.evaluation.splits import tested_folds, training_rows
from pleura.learning.exhibits import Exhibit
from pleura.learning.samples import Codes
from pleura.reports.discretion import discreet
from pleura.reports.plots import thumbnail
from pleura.reports.wording import LEVEL_NAMES

MISTAKES_SHOWN = 8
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
class Mistake:
    entry: Entry
    predicted: str
    confidence: float
    picture: str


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
    sources = np.array([entry.source or "not given" for entry in roster.entries], object)
    largest = [source for source, _ in Counter(sources).most_common(SOURCES_SHOWN)]
    counts = [Headcount.of(name, roster, np.flatnonzero(sources == name)) for name in largest]
    return counts if len(counts) > 1 else []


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


def worst_mistakes(roster: Roster, result: RecipeResult) -> list[Mistake]:
    """The wrong answers that gave the true class the least probability."""
    scores = result.levels["scan"].scores
    predicted = scores.predicted
    wrong = np.flatnonzero(predicted != scores.labels)
    worst = wrong[np.argsort(scores.probabilities[wrong, scores.labels[wrong]], kind="stable")]
    mistakes = []
    for row in worst[:MISTAKES_SHOWN]:
        entry, picture = roster.entries[scores.scans[row]], ""
        with suppress(ScanError):  # The file may have moved since it was measured.
            frames = result.measured.extractor.view_entry(entry).frames
            picture = thumbnail(frames[len(frames) // 2])
        confidence = scores.probabilities[row, predicted[row]]
        mistakes.append(
            Mistake(discreet(entry), roster.classes[predicted[row]], confidence, picture)
        )
    return mistakes
