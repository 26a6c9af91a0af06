"""A folder's manifest, or else its scans labelled by the folder that each is in."""

from collections.abc import Sequence
from pathlib import Path

from pleura.cohorts.cohort import Entry
from pleura.cohorts.spelling import encodable, unified
from pleura.errors import CohortError, ScanError
from pleura.scans.finding import locate_scans

MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt", ".xls", ".xlsm")
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


def find_manifest(path: Path) -> Path | None:
    """The manifest that `path` is or holds."""
    if not path.is_dir():
        return path if path.suffix.lower() in MANIFEST_SUFFIXES else None
    names = {f"manifest{suffix}" for suffix in (".csv", ".tsv", ".xlsx")}
    found = [file for file in path.iterdir() if file.name.lower() in names]
    # `manifest.csv` is the documented name, and is often an export of the workbook beside it.
    return min(found, key=lambda file: file.suffix.lower(), default=None)


def check_class_folders(folder: Path, classes: Sequence[str]) -> None:
    if splits := [name for name in classes if name.lower() in _SPLIT_NAMES]:
        raise CohortError(
            f"{folder}: the folders {', '.join(splits)} look like a split, not like classes. "
            f"Give the training folder as the data, and the test folder with --test."
        )


def folder_entries(folder: Path) -> list[Entry]:
    """Every scan under a folder or a DICOMDIR. One that lies in no class folder has no label."""
    scans = locate_scans(folder)
    if not scans:
        raise ScanError(folder, "holds no scans and no manifest.csv")
    root = folder if folder.is_dir() else folder.parent
    places = [scan.files[0].relative_to(root).parts for scan in scans]
    labels = unified([encodable(parts[0]) if len(parts) > 1 else "" for parts in places])
    return [
        Entry(name=str(scan.path), path=scan.path, series=scan.files, label=label)
        for scan, label in zip(scans, labels, strict=True)
    ]
