"""A cohort's labels, findings or scores: reading, checking, merging and translating them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.manifest import NOT_FOUND, YES_OR_NO
from pleura.cohorts.numbers import looks_like_number, parse_number
from pleura.cohorts.selection import UNUSABLE_COLUMN
from pleura.cohorts.spelling import (
    folded,
    header_key,
    is_missing,
    is_unrecorded,
    split_names,
    unified,
    with_minus_signs_read,
)
from pleura.cohorts.table import Table, first_few
from pleura.cohorts.targets import MAX_CLASSES, Classes, Score, Target, healthy_class
from pleura.errors import CohortError, UsageError

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def with_findings(entries: Sequence[Entry], table: Table, names: Sequence[str]) -> list[Entry]:
    """The entries with a yes or a no for each finding. An empty cell is unknown, not no."""
    places = {name: table.require(name, exact=True) for name in names}
    columns = {name: with_minus_signs_read(table.by_row(at)) for name, at in places.items()}
    labelled = []
    for entry in entries:
        values, problems = {}, list(entry.problems)
        for name, column in columns.items():
            if (key := folded(cell := column[entry.row])) in YES_OR_NO:
                values[name] = YES_OR_NO[key]
            elif not is_unrecorded(cell):
                advice = "write yes or no, 1 or 0, or leave it empty if it is unknown"
                problems.append(f"{name} is {cell!r}; {advice}")
        labelled.append(replace(_with_values(entry, values), problems=tuple(problems)))
    return labelled


def _with_values(entry: Entry, findings: Mapping[str, float]) -> Entry:
    """The entry with these findings, and a label that lists those present."""
    present = ";".join(name for name in findings if findings[name])
    return replace(entry, label=present or ("none" if findings else "unknown"), values=findings)


def _implied_findings(entries: Sequence[Entry], names: Sequence[str]) -> list[dict[str, float]]:
    """What each label says of these findings. One that no label names stays unknown.

    A label may list several. Beside a label that means no disease, every other is `abnormal`.
    """
    listed = [{header_key(part) for part in re.split("[;|]", one.label)} for one in entries]
    labels = sorted({entry.label for entry in entries} - {""})
    healthy = None if (code := healthy_class(labels)) is None else labels[code]
    for entry, keys in zip(entries, listed, strict=True):
        if healthy and entry.label not in ("", healthy):
            keys.add("abnormal")
    named = [name for name in names if any(header_key(name) in keys for keys in listed)]
    return [
        {name: float(header_key(name) in keys) for name in named} if entry.label else {}
        for entry, keys in zip(entries, listed, strict=True)
    ]


def with_score(entries: Sequence[Entry], table: Table, name: str) -> list[Entry]:
    """The entries with the number in that column as their score."""
    cells = table.by_row(table.require(name, exact=True), names=True)
    mark = table.decimal_mark(cells.values())

    def scored(entry: Entry) -> Entry:
        if is_unrecorded(cell := cells[entry.row]):
            return replace(entry, label="", values={})
        try:
            return replace(entry, label=cell, values={name: parse_number(cell, mark)})
        except ValueError as error:
            return replace(entry, label=cell, problems=(*entry.problems, f"{name} {error}"))

    return list(map(scored, entries))


def without_unlabelled(cohort: Cohort) -> Cohort:
    """The cohort without its unusable and unlabelled rows, and with notes that count them.

    A row with no label stays if it has another problem, which may be why it has none.
    """
    if (table := cohort.table) is None:
        return cohort
    marks = table.by_row(table.find(UNUSABLE_COLUMN)).items()
    # Any text other than "no" marks a row as unusable, since people also write the reason there.
    unusable = {row or 0 for row, cell in marks if marks_unusable(cell)}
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
        f"(row{'s' if len(rows) > 1 else ''} {first_few(sorted(rows), 10)})."
        for why, rows in (("have no label", unlabelled), ("are marked unusable", unusable))
        if rows
    ]
    entries = tuple(entry for entry in usable if entry.row not in unlabelled)
    if not known:  # There is nothing to predict, so it can be audited but never trained on.
        entries = tuple(replace(entry, label="") for entry in entries)
        cohort = replace(cohort, target=Classes())
    rest = tuple(entry for entry in usable if entry.row in unlabelled)
    all_notes = (*cohort.notes, *notes)
    return replace(cohort, entries=entries, unlabelled=rest, left_out=tuple(notes), notes=all_notes)


def relabelled_for(target: Target, cohort: Cohort, label: str | None) -> list[Entry]:
    """The entries, labelled with a model's own classes, findings or score."""
    table, entries = cohort.table, list(cohort.entries)
    headers = set(map(header_key, table.headers)) if table else set()
    if isinstance(target, Classes):
        known = set(map(folded, target.names))
        if unknown := [one for one in cohort.classes if folded(one) not in known]:
            raise CohortError(
                f"{cohort.name} has labels that the model lacks: {', '.join(unknown)}. Its classes "
                f"are {', '.join(target.names)}. Rename a label with --merge CLASS=LABEL."
            )
        return entries
    if isinstance(target, Score):
        column = label or target.column
        if table and header_key(column) in headers:
            entries = with_score(entries, table, column)
        elif cohort.classes and not isinstance(cohort.target, Score):
            raise CohortError(f"{cohort.name} has no column {column!r}. Name it with --label.")
        return [
            replace(one, values=dict(zip([target.column], one.values.values(), strict=False)))
            for one in entries
        ]
    columns = [name for name in target.names if header_key(name) in headers]
    stated = with_findings(entries, table, columns) if table and columns else entries
    labelled = [
        _with_values(own, implied | dict(own.values))
        for own, implied in zip(stated, _implied_findings(entries, target.names), strict=True)
    ]
    if cohort.classes and not any(entry.values for entry in labelled):
        raise CohortError(
            f"{cohort.name}: no column or label names one of the model's findings, which are "
            f"{', '.join(target.names)}. Rename a label with --merge FINDING=LABEL."
        )
    return [entry if entry.values else replace(entry, label="") for entry in labelled]


def check_labels(cohort: Cohort) -> tuple[str, ...]:
    """Raise if a label lists several findings. Return a note if the labels look like grades."""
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
    """Raise `CohortError` if the folders are named like a split into training and test sets."""
    if splits := [name for name in classes if name.lower() in _SPLIT_NAMES]:
        raise CohortError(
            f"{folder}: the folders {', '.join(splits)} look like a split, not like classes. "
            f"Give the training folder as the data, and the test folder with --test."
        )


def with_likely_classes(cohort: Cohort) -> Cohort:
    """A folder's scans, with their subfolders for labels only if those may well be classes."""
    classes, labelled = cohort.classes, tuple(entry for entry in cohort if entry.label)
    patients = Counter(label for label, _ in {(e.label, folded(e.subject)) for e in labelled})
    if not classes:
        return cohort
    if not 1 < len(classes) <= MAX_CLASSES:
        why = "there is only one" if len(classes) == 1 else f"there are over {MAX_CLASSES}"
    elif _SPLIT_NAMES.intersection(map(str.lower, classes)):
        why = "they look like a split"
    elif not all(entry.subject for entry in labelled):
        why = "without patient ids they cannot be told from patients' folders"
    elif max(patients.values()) == 1:
        why = "each holds one patient"
    else:
        loose = tuple(entry for entry in cohort if not entry.label)
        note = f"These subfolders are taken for classes: {first_few(classes, 10)}."
        return replace(cohort, entries=labelled, unlabelled=loose, notes=(note,))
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
        for label in split_names(labels):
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


def marks_unusable(cell: str) -> bool:
    """In the column for unusable scans, anything counts but an empty cell or a word for no."""
    return not is_missing(cell) and bool(YES_OR_NO.get(folded(cell), 1))
