"""A folder's manifest, or else its scans labelled by the folder that each is in."""

from pathlib import Path

from pleura.cohorts.cohort import Entry
from pleura.cohorts.spelling import unified
from pleura.errors import CohortError
from pleura.scans.finding import locate_scans

MANIFEST_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt", ".xls", ".xlsm")


def find_manifest(path: Path) -> Path | None:
    """The manifest that `path` is or holds."""
    if not path.is_dir():
        return path if path.suffix.lower() in MANIFEST_SUFFIXES else None
    names = {f"manifest{suffix}" for suffix in (".csv", ".tsv", ".xlsx")}
    found = [file for file in path.iterdir() if file.name.lower() in names]
    # `manifest.csv` is the documented name, and is often an export of the workbook beside it.
    return min(found, key=lambda file: file.suffix.lower(), default=None)


def folder_entries(folder: Path) -> list[Entry]:
    """Every scan under a folder or a DICOMDIR. One that lies in no class folder has no label."""
    scans = locate_scans(folder)
    if not scans:
        raise CohortError(f"{folder}: holds no scans and no manifest.csv.")
    root = folder if folder.is_dir() else folder.parent
    places = [scan.files[0].relative_to(root).parts for scan in scans]
    labels = unified([parts[0] if len(parts) > 1 else "" for parts in places])
    return [
        Entry(name=str(scan.path), path=scan.path, series=scan.files, label=label)
        for scan, label in zip(scans, labels, strict=True)
    ]
