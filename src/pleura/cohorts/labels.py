"""A cohort's labels: which scans have one, and checking, merging and translating them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.manifest import (
    NOT_FOUND,
    YES_OR_NO,
    implied_findings,
    with_findings,
    with_score,
    with_values,
)
from pleura.cohorts.numbers import looks_like_number
from pleura.cohorts.selection import UNUSABLE_COLUMN
from pleura.cohorts.spelling import (
    folded,
    header_key,
    is_missing,
    unified,
)
from pleura.cohorts.table import some
from pleura.cohorts.targets import MAX_CLASSES, Classes, Score, Target
from pleura.errors import CohortError, UsageError

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def without_unlabelled(cohort: Cohort) -> Cohort:
    """Without the rows that are unusable or have no label, and with notes that say so.

    A row with no label stays if it has another problem, which may be why it has none.
    """
    if (table := cohort.table) is None:
        return cohort
    marks = zip(table.rows, table.sound_cells(table.find(UNUSABLE_COLUMN)), strict=True)
    # Any text but a no is a mark, since people also write the reason there.
    unusable = {
        row for row, cell in marks if not is_missing(cell) and YES_OR_NO.get(folded(cell), 1)
    }
    usable = [entry for entry in cohort if entry.row not in unusable]
    known = {e.row for e in usable if (e.label if cohort.target.kind == "classes" else e.values)}
    unlabelled = {
        entry.row or 0
        for entry in usable
        if known and entry.row not in known and set(entry.problems) <= {NOT_FOUND}
    }
    if not usable:
        raise CohortError(f"{cohort.name}: every row is marked unusable.")
    notes = [
        f"Scans left out because they {why}: {len(rows):,} of {len(cohort):,} "
        f"(row{'s' if len(rows) > 1 else ''} {some(sorted(rows), 10)})."
        for why, rows in (("have no label", unlabelled), ("are marked unusable", unusable))
        if rows
    ]
    entries = tuple(entry for entry in usable if entry.row not in unlabelled)
    if not known:  # There is nothing to predict, so it can be audited but never trained on.
        entries = tuple(replace(entry, label="") for entry in entries)
        cohort = replace(cohort, target=Classes())
    rest = tuple(entry for entry in usable if entry.row in unlabelled)
    cohort = replace(cohort, entries=entries, unlabelled=rest, left_out=tuple(notes))
    return replace(cohort, notes=(*cohort.notes, *notes))


def in_terms_of(target: Target, cohort: Cohort, label: str | None) -> list[Entry]:
    """The entries, labelled with a model's own classes, findings or score."""
    table, entries = cohort.table, list(cohort.entries)
    headers = set(map(header_key, table.headers)) if table else set()
    if isinstance(target, Classes):
        if unknown := [
            one for one in cohort.classes if folded(one) not in map(folded, target.names)
        ]:
            raise CohortError(
                f"{cohort.name} has labels that the model lacks: {', '.join(unknown)}. Its classes "
                f"are {', '.join(target.names)}. Rename a label with --merge CLASS=LABEL."
            )
        return entries
    if isinstance(target, Score):
        column = label or target.column
        if table and header_key(column) in headers and len(table.rows) == len(entries):
            entries = with_score([replace(one, label="") for one in entries], table, column)
        elif cohort.classes and not any(entry.values for entry in entries):
            raise CohortError(f"{cohort.name} has no column {column!r}. Name it with --label.")
        return [
            replace(one, values=dict.fromkeys([target.column], *one.values.values()))
            if one.values
            else one
            for one in entries
        ]
    columns = [name for name in target.names if header_key(name) in headers]
    stated = entries
    if table and columns and len(table.rows) == len(entries):
        stated = with_findings(entries, table, columns)
    labelled = [
        with_values(own, implied | dict(own.values))
        for own, implied in zip(stated, implied_findings(entries, target.names), strict=True)
    ]
    if cohort.classes and not any(entry.values for entry in labelled):
        raise CohortError(
            f"{cohort.name}: no column or label names one of the model's findings, which are "
            f"{', '.join(target.names)}. Rename a label with --merge FINDING=LABEL."
        )
    return [entry if entry.values else replace(entry, label="") for entry in labelled]


def about_labels(cohort: Cohort) -> tuple[str, ...]:
    """Labels that list findings are an error. Numbers that may be a score get a note."""
    known = set(map(folded, cohort.classes))
    for label in cohort.classes:
        parts = [folded(part) for part in re.split("[;|,+&/]", label)]
        if re.search(r"\w *[;|] *\w", label) or (len(parts) > 1 and known.issuperset(parts)):
            raise CohortError(
                f"{cohort.name}: the label {label!r} lists several findings. Give each finding a "
                "yes/no column, and name those with --findings. If it is one class, rename it."
            )
    if len(known) > 2 and all(map(looks_like_number, known)):
        return ("The labels are taken as unrelated classes. If they are grades, use --score.",)
    return ()


def check_class_folders(folder: Path, classes: Sequence[str]) -> None:
    """Raise `CohortError` if the folders are a split."""
    if splits := [name for name in classes if name.lower() in _SPLIT_NAMES]:
        raise CohortError(
            f"{folder}: the folders {', '.join(splits)} look like a split, not like classes. "
            f"Give the training folder as the data, and the test folder with --test."
        )


def with_likely_classes(cohort: Cohort) -> Cohort:
    """A folder's scans, with their subfolders for labels only if those may well be classes."""
    classes, filed = cohort.classes, tuple(entry for entry in cohort if entry.label)
    patients = Counter(label for label, _ in {(e.label, folded(e.subject)) for e in filed})
    if not classes:
        return cohort
    if not 1 < len(classes) <= MAX_CLASSES:
        why = "there is only one" if len(classes) == 1 else f"there are over {MAX_CLASSES}"
    elif _SPLIT_NAMES.intersection(map(str.lower, classes)):
        why = "they look like a split"
    elif not all(entry.subject for entry in filed):
        why = "without patient ids they cannot be told from patients' folders"
    elif max(patients.values()) == 1:
        why = "each holds one patient"
    else:
        loose = tuple(entry for entry in cohort if not entry.label)
        note = f"These subfolders are taken for classes: {some(classes, 10)}."
        return replace(cohort, entries=filed, unlabelled=loose, notes=(note,))
    entries = tuple(replace(entry, label="") for entry in cohort)
    return replace(cohort, entries=entries, notes=(f"No subfolder is taken for a class: {why}.",))


def merge_labels(
    cohort: Cohort, groups: Mapping[str, Sequence[str]], *, strict: bool = True
) -> Cohort:
    """`{"pneumonia": ["viral", "bacterial"]}` relabels those two, and leaves the rest.

    If `strict`, naming a label that the cohort lacks is an error, since it is likely misspelt.
    """
    known = set(map(folded, cohort.classes))
    names: dict[str, str] = {}
    for name, labels in groups.items():
        for label in labels.split(",") if isinstance(labels, str) else labels:
            if strict and folded(label) not in known:
                raise UsageError(
                    f"--merge names {label!r}, but the labels are {', '.join(cohort.classes)}."
                )
            if not name.strip() or names.setdefault(folded(label), name) != name:
                raise UsageError(f"--merge must give {label!r} one new name.")
    if not names:
        return cohort
    merged = unified([names.get(folded(entry.label), entry.label) for entry in cohort])
    pairs = zip(cohort, merged, strict=True)
    entries = tuple(replace(entry, label=label) for entry, label in pairs)
    return replace(cohort, entries=entries, merged=groups)
