"""Which files under a folder are scans, and which of them belong together."""

import os
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

from pleura.errors import ScanError
from pleura.scans.formats import identify_file
from pleura.scans.limits import MAX_FOLDER_DEPTH
from pleura.scans.scan import Modality

_LITTER_PREFIXES = (".", "~$")
_LITTER_NAMES = {
    *("__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "@eadir", "#recycle", "lost+found", "__pycache__"),
}
_NON_SCAN_SUFFIXES = {
    *(".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".json", ".xml", ".yaml", ".yml"),
    *(".txt", ".md", ".rtf", ".doc", ".docx", ".ppt", ".pptx", ".pdf", ".htm", ".html", ".log"),
    *(".toml", ".ini", ".inf", ".lnk", ".url", ".exe", ".dll", ".py", ".ipynb", ".pleura"),
}


@dataclass(frozen=True)
class Location:
    """Where one scan is."""

    path: Path
    """What users see: the file, or a series' folder if that holds no other scan."""
    files: tuple[Path, ...]


def is_collection(path: Path) -> bool:
    """Whether this is a folder or a DICOMDIR, which `locate_scans` can list."""
    # Unlike Path's methods, these do not raise for a name that is too long.
    return os.path.isdir(path) or (_is_index(path) and os.path.isfile(path))  # noqa: PTH112, PTH113


def _is_index(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR"


def locate_scans(folder_or_dicomdir: Path, modality: Modality | None = None) -> list[Location]:
    """The scans of a folder or an export, sorted, with the slices of a series as one.

    DICOM files that are no image, and localizers, are left out. Damaged files stay.
    """
    if _is_index(folder_or_dicomdir) and not folder_or_dicomdir.is_dir():
        from pleura.scans.dicom.dicomdir import listed_files

        files = listed_files(folder_or_dicomdir)
    else:
        files = find_scans(folder_or_dicomdir)
    by_folder = defaultdict(list)
    for file in files:
        if not _is_index(file):
            by_folder[file.parent].append(file)
    scans = [scan for siblings in by_folder.values() for scan in _grouped(siblings)]
    scans_under = Counter(folder for scan in scans for folder in scan[0].parents)

    def shown_path(scan: tuple[Path, ...]) -> Path:
        return scan[0].parent if len(scan) > 1 and scans_under[scan[0].parent] == 1 else scan[0]

    locations = [Location(shown_path(scan), scan) for scan in scans]
    return sorted(locations, key=lambda location: location.path)


def _grouped(siblings: list[Path]) -> list[tuple[Path, ...]]:
    """Each scan's files. A file of no known format may be a damaged slice."""
    kinds = {file: identify_file(file) for file in siblings}
    if "DICOM" not in kinds.values():
        return [(file,) for file in siblings]
    from pleura.scans.dicom.series import group_into_scans

    scans = group_into_scans([file for file in siblings if kinds[file] in ("DICOM", None)])
    return scans + [(file,) for file in siblings if kinds[file] not in ("DICOM", None)]


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by a system or an office program."""
    return name.startswith(_LITTER_PREFIXES) or name.lower() in _LITTER_NAMES


def find_scans(folder: Path) -> list[Path]:
    """The files under `folder`, sorted, less litter and what is plainly not a scan.

    Unknown extensions stay, so that a bad file is reported when read and not dropped unseen.
    For the same reason a folder that cannot be listed, or lies too deep, is a `ScanError`.
    """
    found: list[Path] = []
    visited: set[str] = set()
    waiting = deque([(folder, 0)])
    while waiting:
        current, depth = waiting.pop()
        real = os.path.realpath(current)
        if real in visited:
            continue
        visited.add(real)
        if depth > MAX_FOLDER_DEPTH:
            reason = f"this is over the limit of {MAX_FOLDER_DEPTH} folders deep; move it higher"
            raise ScanError(current, reason)
        try:
            for path in sorted(current.iterdir()):
                if is_litter(path.name):
                    continue
                if not path.is_dir():
                    if path.suffix.lower() not in _NON_SCAN_SUFFIXES:
                        found.append(path)
                elif not path.is_symlink():
                    waiting.append((path, depth + 1))
                elif not Path(real).is_relative_to(path.resolve()):
                    # Links go last, so that a folder reached both ways keeps its own name.
                    waiting.appendleft((path, depth + 1))
        except OSError as error:
            reason = (
                f"the folder cannot be listed ({error.strerror}); check its path and permissions"
            )
            raise ScanError(current, reason) from error
    return sorted(found)
