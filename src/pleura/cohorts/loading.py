"""`load_cohort` for labelled data, and `load_inputs` for scans to predict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pleura.cohorts.clinical import check_not_telling, clinical_kinds, with_outliers_named
from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.cohorts.manifest import NOT_FOUND, manifest_entries
from pleura.cohorts.spelling import encodable, folded, parse_modality, unified
from pleura.cohorts.subjects import SubjectRule, shared_id_note
from pleura.cohorts.table import Table, read_table
from pleura.errors import CohortError, ScanError, UsageError, listing
from pleura.scans.archives import ZipPath
from pleura.scans.finding import find_scans, is_collection, locate_scans
from pleura.scans.scan import Modality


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


StrPath = str | os.PathLike[str]

_FOLDER_MANIFESTS = (".csv", ".tsv", ".xlsx", ".xlsm", ".ods", ".xls")
MANIFEST_SUFFIXES = (*_FOLDER_MANIFESTS, ".txt")
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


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
    modality: str | None = None,
) -> Cohort:
    """Labelled scans from a manifest, a folder that holds one, or a folder of class folders.

    `label` and `subject` name those columns if their names are unusual. `clinical` names the
    columns that a model may use beside the pictures. `merge` joins labels under a new name.
    With `modality="ct"`, a folder of numbered pictures is one series.
    Every problem is raised at once, by row.
    """
    path, expected = Path(data), parse_modality(modality)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    manifest = find_manifest(path) if path.is_dir() or path.suffix.lower() == ".zip" else path
    if manifest is None:
        if label or clinical or subject:
            raise UsageError(f"{path} holds no manifest.csv, so it has no columns to choose from.")
        entries = folder_entries(path, None if each_file_a_patient else expected)
        cohort = Cohort(str(path), tuple(rule.apply(entries)))
        check_class_folders(path, cohort.classes)
    else:
        cohort = _labelled_manifest(manifest, label, clinical, rule, expected)
        cohort = replace(cohort, notes=_unlisted(path, manifest, cohort.entries, expected))
    cohort = _checked(cohort, rule, needs_label=True, allow_missing_files=allow_missing_files)
    cohort = replace(cohort, notes=(*cohort.notes, *shared_id_note(cohort.entries)))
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
    inputs: Cohort | StrPath | Iterable[StrPath],
    *,
    clinical: Mapping[str, ClinicalKind] | None = None,
    rule: SubjectRule | None = None,
    label: str | bool = False,
    modality: str | None = None,
) -> Cohort:
    """Scans from files, folders and manifests, in order. A bad row keeps its problems.

    Patients are looked for only with a `rule`, and labels only with `label`: a column, or True.
    `modality` is what the scans should be: for CT, a folder of numbered pictures is one series.
    """
    if isinstance(inputs, Cohort):
        return inputs
    entries, notes, expected = list[Entry](), list[str](), parse_modality(modality)
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        path, alone = Path(given), Entry(name=os.fspath(given), path=Path(given))
        if manifest := find_manifest(path):
            table = read_table(manifest)
            columns = _patient_columns(table, rule) if rule else {}
            if rule:
                with suppress(CohortError):  # Two columns of sources need not stop a prediction.
                    columns["source"] = table.find("source")
            columns["zone"] = table.find("zone")
            if label:
                columns["label"] = (
                    table.find("label") if label is True else table.require(label, exact=True)
                )
            listed = manifest_entries(
                table, manifest.parent, columns=columns, clinical=clinical or {}, modality=expected
            )
            entries += listed
            notes += _unlisted(path, manifest, listed, expected)
        elif is_collection(path):
            try:
                found = folder_entries(path, None if rule and rule.each_file else expected)
            except ScanError as error:
                found = [replace(alone, problems=(error.reason,))]
            entries += found if label else [replace(entry, label="") for entry in found]
        else:
            entries.append(alone)
    entries = rule.apply(entries) if rule else entries
    return Cohort(
        "inputs", tuple(entries), clinical or {}, notes=(*notes, *shared_id_note(entries))
    )


def _labelled_manifest(
    manifest: Path,
    label: str | None,
    clinical: str | Sequence[str] | Mapping[str, ClinicalKind],
    rule: SubjectRule,
    modality: Modality | None,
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
    entries = manifest_entries(
        table, manifest.parent, columns=columns, clinical=kinds, modality=modality
    )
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


def find_manifest(path: Path) -> Path | None:
    """The manifest that `path` is or holds."""
    names = {f"manifest{suffix}" for suffix in _FOLDER_MANIFESTS}
    if not path.is_dir():
        return path if path.suffix.lower() in MANIFEST_SUFFIXES else None
    found = [file for file in path.iterdir() if file.name.lower() in names]
    # `manifest.csv` is the documented name, and is often an export of the workbook beside it.
    return min(found, key=lambda file: _FOLDER_MANIFESTS.index(file.suffix.lower()), default=None)


def check_class_folders(folder: Path, classes: Sequence[str]) -> None:
    if splits := [name for name in classes if name.lower() in _SPLIT_NAMES]:
        raise CohortError(
            f"{folder}: the folders {', '.join(splits)} look like a split, not like classes. "
            f"Give the training folder as the data, and the test folder with --test."
        )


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
    files = (file for entry in entries for file in (entry.path, *entry.series, entry.mask))
    listed = {os.path.normcase(os.path.abspath(file)) for file in files if file}  # noqa: PTH100

    def is_listed(file: Path) -> bool:
        return os.path.normcase(os.path.abspath(file)) in listed  # noqa: PTH100

    try:
        if all(map(is_listed, find_scans(folder))):
            return ()
        scans = locate_scans(folder, modality)
    except ScanError as error:
        return (f"There may be scans that {manifest} does not list: {error}",)
    left = [scan.path for scan in scans if not any(map(is_listed, (scan.path, *scan.files)))]
    if not left:
        return ()
    count = (
        "1 scan in this folder is" if len(left) == 1 else f"{len(left):,} scans in this folder are"
    )
    some = ", ".join(os.path.relpath(path, folder) for path in left[:5])
    more = ", ..." if len(left) > 5 else ""
    return (f"{folder}: {count} not listed in {manifest.name}, and so left out: {some}{more}",)
