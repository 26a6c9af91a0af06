"""`load_cohort` for labelled data, and `load_inputs` for scans to predict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pleura.cohorts.clinical import check_not_telling, clinical_kinds, with_outliers_named
from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.cohorts.folders import check_class_folders, find_manifest, folder_entries
from pleura.cohorts.manifest import NOT_FOUND, manifest_entries
from pleura.cohorts.merging import merge_labels
from pleura.cohorts.subjects import SubjectRule
from pleura.cohorts.table import Table, read_table
from pleura.errors import CohortError, ScanError, UsageError, listing
from pleura.scans.finding import is_collection

StrPath = str | os.PathLike[str]


def load_cohort(
    data: StrPath,
    *,
    label: str | None = None,
    clinical: str | Sequence[str] | Mapping[str, ClinicalKind] = (),
    merge: Mapping[str, Sequence[str]] | None = None,
    subject: str | None = None,
    subject_pattern: str | None = None,
    each_file_a_patient: bool = False,
    allow_missing_files: bool = False,
) -> Cohort:
    """Labelled scans from a manifest, a folder that holds one, or a folder of class folders.

    `label` and `subject` name those columns if their names are unusual. `clinical` names the
    columns that a model may use beside the pictures. `merge` joins labels under a new name.
    Every problem is raised at once, by row.
    """
    path = Path(data)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    manifest = find_manifest(path) if path.is_dir() else path
    if manifest is None:
        if label or clinical or subject:
            raise UsageError(f"{path} holds no manifest.csv, so it has no columns to choose from.")
        cohort = Cohort(str(path), tuple(rule.apply(folder_entries(path))))
        check_class_folders(path, cohort.classes)
    else:
        cohort = _labelled_manifest(manifest, label, clinical, rule)
    cohort = _checked(cohort, rule, needs_label=True, allow_missing_files=allow_missing_files)
    return merge_labels(cohort, merge or {})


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
    entries = manifest_entries(table, manifest.parent, columns=columns, clinical={})
    return _checked(Cohort(str(manifest), tuple(rule.apply(entries))), rule, needs_label=bool(by))


def load_inputs(
    inputs: StrPath | Iterable[StrPath],
    *,
    clinical: Mapping[str, ClinicalKind] | None = None,
    rule: SubjectRule | None = None,
    label: str | bool = False,
) -> Cohort:
    """Scans from files, folders and manifests, in order. A bad row keeps its problems.

    Patients are looked for only with a `rule`, and labels only with `label`: a column, or True.
    """
    entries = []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        path, alone = Path(given), Entry(name=os.fspath(given), path=Path(given))
        if manifest := find_manifest(path):
            table = read_table(manifest)
            columns = _patient_columns(table, rule) if rule else {}
            columns["zone"] = table.find("zone")
            if label:
                columns["label"] = (
                    table.find("label") if label is True else table.require(label, exact=True)
                )
            entries += manifest_entries(
                table, manifest.parent, columns=columns, clinical=clinical or {}
            )
        elif is_collection(path):
            try:
                found = folder_entries(path)
            except ScanError as error:
                found = [replace(alone, problems=(error.reason,))]
            entries += found if label else [replace(entry, label="") for entry in found]
        else:
            entries.append(alone)
    return Cohort("inputs", tuple(rule.apply(entries) if rule else entries), clinical or {})


def _labelled_manifest(
    manifest: Path,
    label: str | None,
    clinical: str | Sequence[str] | Mapping[str, ClinicalKind],
    rule: SubjectRule,
) -> Cohort:
    table = read_table(manifest)
    columns = _patient_columns(table, rule)
    columns["label"] = table.require(
        label or "label", " Name the column of diagnoses with --label.", exact=bool(label)
    )
    if isinstance(clinical, Mapping):
        kinds, guessed = dict(clinical), []
    else:
        names = clinical.split(",") if isinstance(clinical, str) else clinical
        kinds, guessed = clinical_kinds(table, names), [name.strip() for name in names]
    check_not_telling(table, list(kinds), {**columns, "path": table.find("path")})
    columns |= {role: table.find(role) for role in ("source", "zone")}
    entries = manifest_entries(table, manifest.parent, columns=columns, clinical=kinds)
    for name in kinds:
        entries = with_outliers_named(entries, name, trusted=name not in guessed)
    return Cohort(str(manifest), tuple(rule.apply(entries)), kinds)


def _patient_columns(table: Table, rule: SubjectRule) -> dict[str, int | None]:
    subject = table.require(rule.column, exact=True) if rule.column else table.find("subject")
    return {"subject": subject, "group": table.find("group")}


def _checked(
    cohort: Cohort, rule: SubjectRule, *, needs_label: bool, allow_missing_files: bool = False
) -> Cohort:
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
