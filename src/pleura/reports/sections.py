"""The rows behind the report's tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap

import numpy as np

from pleura.cohorts.cohort import ClinicalKind
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.metrics import Metrics
from pleura.evaluation.splits import Scheme, tested_folds, training_rows
from pleura.extraction.roster import Roster
from pleura.learning.exhibits import Exhibit
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes
from pleura.reports.wording import LEVEL_NAMES
from pleura.study import RecipeResult, Study

FOLDS_SHOWN = 12
SUBGROUPS_SHOWN = 30


@dataclass(frozen=True)
class Headcount:
    """Patients and scans of each class, in one part of the data."""

    title: str
    patients: Codes
    scans: Codes

    @classmethod
    def of(cls, title: str, roster: Roster, rows: Codes) -> "Headcount":
        """Of these rows of the roster."""
        labels, classes = roster.labels[rows], len(roster.classes)
        patients = count_by_class(labels, roster.patients[rows], classes)
        return cls(title, patients, np.bincount(labels, minlength=classes))


@dataclass(frozen=True)
class Tally:
    """Of each class, the tested scans of one subgroup, and those of them that were right."""

    title: str
    right: Codes
    tested: Codes


@dataclass(frozen=True)
class FamilyShare:
    """A family's share of the chosen features, and of all features."""

    family: str
    chosen: float
    offered: float


def cohort_counts(roster: Roster) -> list[Headcount]:
    """Of all scans, or of the training and the external ones."""
    if not roster.external.any():
        return [Headcount.of("All", roster, np.arange(len(roster.labels)))]
    parts = {"Training": ~roster.external, "External test": roster.external}
    return [Headcount.of(title, roster, np.flatnonzero(part)) for title, part in parts.items()]


def source_counts(roster: Roster) -> list[Headcount]:
    """Of each source, if there are several."""
    sources = _subgroups([entry.source for entry in roster.entries])
    return [Headcount.of(name, roster, rows) for name, rows in sources.items()]


def subgroup_tallies(result: RecipeResult) -> dict[str, list[Tally]]:
    """By source, by zone, and by each clinical column of categories, where those vary."""
    scores = result.questions[0].levels["scan"].scores
    entries = [result.roster.entries[scan] for scan in scores.scans]
    columns = {"source": [one.source for one in entries], "zone": [one.zone for one in entries]}
    for name, kind in result.classifier.clinical.items():
        if kind == ClinicalKind.CATEGORY:
            columns[name] = [str(entry.clinical[name] or "") for entry in entries]
    patients = result.roster.patients[scores.scans].tolist()
    for name in columns.keys() - {"source"}:  # A value that one patient has could be their name.
        bearers = Counter(value for value, _ in set(zip(columns[name], patients, strict=True)))
        columns[name] = [one if bearers[one] > 1 or not one else "other" for one in columns[name]]
    by_class = partial(np.bincount, minlength=len(result.roster.classes))

    def tally(title: str, rows: Codes) -> Tally:
        labels = scores.labels[rows]
        return Tally(title, by_class(labels[scores.predicted[rows] == labels]), by_class(labels))

    return {
        name: list(starmap(tally, subgroups.items()))
        for name, values in columns.items()
        if (subgroups := _subgroups(values))
    }


def _subgroups(values: Sequence[str]) -> dict[str, Codes]:
    """The places of each of the commonest values. Empty if there is only one."""
    names = np.array([value or "not given" for value in values], object)
    largest = [name for name, _ in Counter(names).most_common(SUBGROUPS_SHOWN)]
    return {name: np.flatnonzero(names == name) for name in largest if len(largest) > 1}


def fold_counts(study: Study) -> list[Headcount]:
    """Who was tested in each fold, if the folds are few."""
    roster, folds = study.roster, tested_folds(study.folds)
    counts = []
    for fold in (
        folds if len(folds) <= FOLDS_SHOWN and study.protocol.scheme != Scheme.SAVED else []
    ):
        held = np.flatnonzero(study.folds == fold)
        if len(folds) == 1:
            counts.append(Headcount.of("Trained on", roster, training_rows(roster.units, held)))
        counts.append(Headcount.of(f"Tested in fold {fold + 1}", roster, held))
    return counts


def level_rows(levels: Mapping[str, Metrics]) -> list[tuple[str, dict[str, Estimate]]]:
    """A row each for frames, scans and patients."""
    return [
        (f"By {LEVEL_NAMES[level]} ({len(metrics.scores.labels):,})", metrics.overall)
        for level, metrics in levels.items()
    ]


def class_rows(metrics: Metrics, classes: Sequence[str]) -> list[tuple[str, dict[str, Estimate]]]:
    """A row for each class against the rest."""
    return [(name, metrics.by_class.get(code, {})) for code, name in enumerate(classes)]


def family_shares(result: RecipeResult) -> list[FamilyShare]:
    """How often each family of features was chosen, beside its share of all features."""
    recipe = result.recipe
    offered = Counter(map(recipe.feature_family, recipe.feature_names()))
    chosen = Counter(map(recipe.feature_family, Counter(result.chosen).elements()))
    return [
        FamilyShare(family, chosen[family] / chosen.total(), count / offered.total())
        for family, count in sorted(offered.items(), key=lambda item: -chosen[item[0]])
        if chosen
    ]


def exhibits(result: RecipeResult) -> tuple[list[Exhibit], Codes]:
    """The recipe's own pictures, and the label of each point in them."""
    data, roster = result.training, result.roster
    if result.is_saved or result.classifier.estimator or result.classifier.target.kind != "classes":
        return [], roster.labels
    shown = result.recipe.exhibits(data.samples, lambda: result.final.estimator, roster.classes)  # type: ignore[arg-type,return-value]
    return shown, roster.labels[~roster.external][data.owners]


def cluster_counts(clusters: Codes, labels: Codes, classes: int) -> Codes:
    """Scans by cluster and class."""
    cells = np.bincount(clusters * classes + labels, minlength=(clusters.max() + 1) * classes)
    return cells.reshape(-1, classes)


def finding_rows(result: RecipeResult, level: str) -> list[tuple[str, dict[str, Estimate]]]:
    """A row for each finding, with its count of cases."""
    levels = {one.question.name: one.levels[level] for one in result.questions}
    return [
        (f"{name} ({one.scores.labels.sum():,} of {len(one.scores.labels):,})", one.overall)
        for name, one in levels.items()
    ]
