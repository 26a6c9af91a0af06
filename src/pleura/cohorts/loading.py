"""`load_cohort` for labelled data, and `load_inputs` for scans to predict."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pleura.cohorts.clinical import check_no_leakage, clinical_kinds, with_outliers_flagged
from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.cohorts.labels import (
    check_class_folders,
    check_labels,
    merge_labels,
    relabelled_for,
    with_findings,
    with_likely_classes,
    with_score,
    without_unlabelled,
)
from pleura.cohorts.manifest import NOT_FOUND, Manifest
from pleura.cohorts.spelling import (
    encodable,
    header_key,
    parse_modality,
    role_of,
    split_names,
    unified,
)
from pleura.cohorts.subjects import SubjectRule, shared_id_note
from pleura.cohorts.table import Table, first_few, read_table
from pleura.cohorts.targets import MAX_CLASSES, Classes, Findings, Score, Target
from pleura.errors import CohortError, ScanError, UsageError, listing
from pleura.scans.archives import ZipPath
from pleura.scans.finding import find_scans, is_collection, locate_scans
from pleura.scans.reader import ScanLike
from pleura.scans.scan import Modality

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]
Data: TypeAlias = "StrPath | pd.DataFrame"
"""Labelled scans: a manifest, a folder, or a table with a manifest's columns."""
Inputs: TypeAlias = "Cohort | pd.DataFrame | ScanLike | Iterable[ScanLike]"
"""Scans to predict or measure."""

_FOLDER_MANIFESTS = (".csv", ".tsv", ".xlsx", ".xlsm", ".ods", ".xls")
_MANIFEST_SUFFIXES = (*_FOLDER_MANIFESTS, ".txt")


def load_cohort(
    data: Data,
    *,
    label: str | None = None,
    findings: str | Sequence[str] = (),
    score: str | None = None,
    clinical: str | Sequence[str] | Mapping[str, ClinicalKind] = (),
    merge: Mapping[str, Sequence[str]] | None = None,
    subject: str | None = None,
    subject_pattern: str | None = None,
    each_file_a_patient: bool = False,
    allow_missing_files: bool = False,
    allow_unlabelled: bool = False,
    modality: str | None = None,
) -> Cohort:
    """Labelled scans from a manifest, a folder that holds one, class folders or a `DataFrame`.

    The target is the class in the column `label`, or the yes/no columns `findings`, or the number
    in the column `score`. `subject` names that column if its name is unusual. `clinical` names the
    columns that a model may use beside the pictures. `merge` joins labels under a new name. With
    `modality="ct"`, a folder of numbered pictures is one series. Every problem is raised at once.
    Rows marked unusable are left out, and so are rows with no label if any row has one. The
    cohort's `notes` say which. With `allow_unlabelled`, as for an audit, subfolders that cannot be
    classes give no labels, and scans that all lack labels need no patient ids.
    """
    target, expected = _target(label, findings, score, merge), parse_modality(modality)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    if _is_frame(data):
        cohort = _labelled(Manifest.of_frame(data), target, label, clinical, rule, expected)
    elif not isinstance(data, str | os.PathLike):
        raise UsageError("A cohort is a manifest, a folder or a DataFrame with a 'path' column.")
    elif manifest := _manifest_of(path := Path(data)):
        cohort = _labelled(Manifest.of_file(manifest), target, label, clinical, rule, expected)
        cohort = replace(cohort, notes=_unlisted(path, manifest, cohort.entries, expected))
    elif label or findings or score or clinical or subject:
        raise UsageError(f"{path} holds no manifest.csv, so it has no columns to choose from.")
    else:
        entries = folder_entries(path, None if each_file_a_patient else expected)
        cohort = Cohort(str(path), tuple(rule.apply(entries)))
        cohort = with_likely_classes(cohort) if allow_unlabelled else cohort
        check_class_folders(path, cohort.classes)
    cohort = without_unlabelled(cohort)
    if not (labelled := bool(cohort.classes)) and allow_unlabelled:
        return cohort
    cohort = _checked(cohort, rule, needs_label=labelled, allow_missing_files=allow_missing_files)
    cohort = merge_labels(cohort, merge or {})
    notes = check_labels(cohort) if isinstance(target, Classes) else ()
    return replace(cohort, notes=(*cohort.notes, *shared_id_note(cohort.entries), *notes))


def load_for_model(
    data: "Cohort | Data",
    target: Target,
    clinical: Mapping[str, ClinicalKind],
    *,
    label: str | None = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    rule: SubjectRule | None = None,
    allow_missing_files: bool = False,
    modality: str | None = None,
) -> Cohort:
    """A clinic's scans, labelled in the terms of a model's `target` where they have labels.

    If some scans have a label, the others are left out. For a score, `label` names its column.
    """
    rule = rule or SubjectRule()
    cohort = load_inputs(data, clinical=clinical, rule=rule, label=label or True, modality=modality)
    if any(clinical.keys() - entry.clinical.keys() for entry in cohort):
        raise UsageError(f"This model needs a manifest with the columns {', '.join(clinical)}.")
    cohort = merge_labels(cohort, merge or {})
    entries = tuple(relabelled_for(target, cohort, label))
    cohort = without_unlabelled(replace(cohort, entries=entries, target=target))
    if not cohort.classes:
        return cohort
    return _checked(cohort, rule, needs_label=True, allow_missing_files=allow_missing_files)


def target_options(target: Target) -> dict[str, Any]:
    """The keywords with which `load_cohort` reads this kind of target."""
    if isinstance(target, Score):
        return {"score": target.column}
    return {"findings": target.names} if isinstance(target, Findings) else {}


def load_masked_films(
    data: StrPath,
    *,
    by: str | None = None,
    where: Mapping[str, str] | None = None,
    rule: SubjectRule | None = None,
) -> Cohort:
    """The rows of a manifest with a `mask` column that match `where`. `by` becomes the label."""
    rule, manifest = rule or SubjectRule(), find_manifest(Path(data)) or Path(data)
    table = read_table(manifest)
    table.require("mask")
    for name, value in (where or {}).items():
        table = table.where(name, value)
    columns = _patient_columns(table, rule) | {"label": table.require(by) if by else None}
    entries = Manifest(table, manifest.parent).entries(columns, {})
    return _checked(Cohort(str(manifest), tuple(rule.apply(entries))), rule, needs_label=bool(by))


def load_inputs(
    inputs: Inputs,
    *,
    clinical: Mapping[str, ClinicalKind] | None = None,
    rule: SubjectRule | None = None,
    label: str | bool = False,
    modality: str | None = None,
) -> Cohort:
    """Scans from files, folders, tables or memory, in order. A bad row stays, with its problems.

    Patients are looked for only with a `rule`, and labels only with `label`: a column, or True.
    `modality` is what the scans should be: for CT, a folder of numbered pictures is one series.
    """
    if isinstance(inputs, Cohort):
        return inputs
    entries, notes, expected = list[Entry](), list[str](), parse_modality(modality)
    table = None
    several = isinstance(inputs, Iterable) and not (
        isinstance(inputs, str) or (hasattr(inputs, "shape") and getattr(inputs, "ndim", 2) > 1)
    )
    each: Iterable[Any] = inputs if several else [inputs]  # type: ignore[assignment]
    for number, given in enumerate(each, 1):
        alone = Entry.of("DataFrame" if _is_frame(given) else given, number)
        path, on_disk = alone.path, isinstance(given, str | os.PathLike)
        manifest = find_manifest(path) if on_disk else None
        if manifest or _is_frame(given):
            source = Manifest.of_file(manifest) if manifest else Manifest.of_frame(given)
            table = source.table
            listed = source.entries(_input_columns(table, rule, label), clinical or {}, expected)
            entries += listed
            notes += _unlisted(path, manifest, listed, expected) if manifest else ()
        elif on_disk and is_collection(path):
            try:
                found = folder_entries(path, None if rule and rule.each_file else expected)
            except ScanError as error:
                found = [replace(alone, problems=(error.reason,))]
            entries += found if label else [replace(entry, label="") for entry in found]
        else:
            entries.append(alone)
    entries = rule.apply(entries) if rule else entries
    notes += shared_id_note(entries)
    only = table if table and not several else None
    name = only.name if only else "inputs"
    return Cohort(name, tuple(entries), clinical or {}, notes=tuple(notes), table=only)


def _is_frame(data: object) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _manifest_of(path: Path) -> Path | None:
    return find_manifest(path) if path.is_dir() or path.suffix.lower() == ".zip" else path


def _target(
    label: str | None, findings: str | Sequence[str], score: str | None, merge: object
) -> Target:
    if sum(map(bool, (label or merge, findings, score))) > 1:
        raise UsageError("Give only one of --label (with any --merge), --findings and --score.")
    if not findings:
        return Score(column=score) if score else Classes()
    names = split_names(findings)
    keys = set(map(header_key, names))
    if len(keys) < len(names) or keys & {"", "none"} or ";" in "".join(names):
        raise UsageError("--findings names each column once. None may be 'none' or hold a ';'.")
    if len(names) > MAX_CLASSES:
        raise UsageError(f"There are {len(names)} findings; the limit is {MAX_CLASSES}.")
    return Findings(names=tuple(names))


def _labelled(
    manifest: Manifest,
    target: Target,
    label: str | None,
    clinical: str | Sequence[str] | Mapping[str, ClinicalKind],
    rule: SubjectRule,
    modality: Modality | None,
) -> Cohort:
    table = manifest.table
    columns = _patient_columns(table, rule)
    if isinstance(target, Classes):
        advice = " Name the column of diagnoses with --label, or use --findings or --score."
        # A column of unknown purpose may be the labels under another name.
        if label or table.find("label") is not None or not all(map(role_of, table.headers)):
            columns["label"] = table.require(label or "label", advice, exact=bool(label))
    if isinstance(clinical, Mapping):
        kinds, guessed = dict(clinical), []
    else:
        guessed = split_names(clinical)
        kinds = clinical_kinds(table, guessed)
    answers = [target.column] if isinstance(target, Score) else target.names
    for column in [table.find(name) for name in answers] or [columns.get("label")]:
        check_no_leakage(
            table, list(kinds), {**columns, "label": column, "path": table.find("path")}
        )
    columns |= {role: table.find(role) for role in ("source", "zone")}
    entries = manifest.entries(columns, kinds, modality)
    if isinstance(target, Findings):
        entries = with_findings(entries, table, target.names)
    elif isinstance(target, Score):
        entries = with_score(entries, table, target.column)
    for name in kinds:
        entries = with_outliers_flagged(entries, name, trusted=name not in guessed)
    return Cohort(table.name, tuple(rule.apply(entries)), kinds, target=target, table=table)


def _patient_columns(table: Table, rule: SubjectRule) -> dict[str, int | None]:
    subject = table.require(rule.column, exact=True) if rule.column else table.find("subject")
    return {"subject": subject, "group": table.find("group")}


def _input_columns(
    table: Table, rule: SubjectRule | None, label: str | bool
) -> dict[str, int | None]:
    """The columns that `load_inputs` reads, by the field of `Entry` that each fills."""
    columns = {"zone": table.find("zone")}
    if rule:
        columns |= _patient_columns(table, rule)
        with suppress(CohortError):  # Two columns of sources need not stop a prediction.
            columns["source"] = table.find("source")
    if label is True:
        columns["label"] = table.find("label")
    elif label:
        columns["label"] = table.require(label, exact=True)
    return columns


def _checked(
    cohort: Cohort, rule: SubjectRule, *, needs_label: bool, allow_missing_files: bool = False
) -> Cohort:
    """The cohort itself, or a `CohortError` that lists every row with a problem."""
    lines = []
    has_subjects = rule.pattern or any(entry.subject for entry in cohort)
    first_listed: dict[Path, Entry] = {}
    for entry in cohort:
        problems = [text for text in entry.problems if text != NOT_FOUND or not allow_missing_files]
        if needs_label and not entry.label:
            problems.append("no label" if entry.row else "lies in no class folder")
        if has_subjects and not entry.subject and NOT_FOUND not in entry.problems:
            problems.append("does not match --subject-pattern" if rule.pattern else "no patient id")
        first = first_listed.setdefault(entry.path, entry)
        if first is not entry and entry.name:
            problems.append(f"the same file as row {first.row}")
        if problems:
            lines.append(f"{entry.place}: {'; '.join(problems)}")
    if lines:
        raise CohortError(listing(f"{cohort.name} cannot be used as it is:", lines))
    return cohort


def find_manifest(path: Path) -> Path | None:
    """The manifest that `path` is or holds."""
    names = {f"manifest{suffix}" for suffix in _FOLDER_MANIFESTS}
    if not path.is_dir():
        return path if path.suffix.lower() in _MANIFEST_SUFFIXES else None
    found = [file for file in path.iterdir() if file.name.lower() in names]
    # `manifest.csv` is the documented name, and is often an export of the workbook beside it.
    return min(found, key=lambda file: _FOLDER_MANIFESTS.index(file.suffix.lower()), default=None)


def folder_entries(folder: Path, modality: Modality | None) -> list[Entry]:
    """Every scan under a folder or a DICOMDIR. One that lies in no class folder has no label."""
    scans = locate_scans(folder, modality)
    if not scans:
        raise ScanError(folder, "holds no scans and no manifest.csv")
    root = folder if ZipPath(folder).is_dir() else folder.parent
    places = [scan.files[0].relative_to(root).parts for scan in scans]
    labels = unified([encodable(parts[0]) if len(parts) > 1 else "" for parts in places])
    return [
        Entry(name=str(scan.path), path=scan.path, series=scan.files, label=label)
        for scan, label in zip(scans, labels, strict=True)
    ]


def _unlisted(
    folder: Path, manifest: Path, entries: Sequence[Entry], modality: Modality | None
) -> tuple[str, ...]:
    """A note on the scans of a folder that its manifest passes over."""
    if not folder.is_dir():
        return ()

    def key(file: Path) -> str:
        return os.path.normcase(os.path.abspath(file))  # noqa: PTH100

    listed = {key(file) for one in entries for file in (one.path, *one.series, one.mask) if file}
    try:
        if listed.issuperset(map(key, find_scans(folder))):
            return ()
        scans = locate_scans(folder, modality)
    except ScanError as error:
        return (f"There may be scans that {manifest} does not list: {error}",)
    left = [scan.path for scan in scans if listed.isdisjoint(map(key, (scan.path, *scan.files)))]
    if not left:
        return ()
    count = (
        "1 scan in this folder is" if len(left) == 1 else f"{len(left):,} scans in this folder are"
    )
    names = first_few([os.path.relpath(path, folder) for path in left], 5)
    return (f"{folder}: {count} not listed in {manifest.name}, and so left out: {names}",)
