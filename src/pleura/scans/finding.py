"""Which files under a folder are scans, and which of them belong together."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.archives import ZipPath, find_in_zip, is_zip, on_disk
from pleura.scans.picture_series import find_picture_series
from pleura.scans.scan import Modality
from pleura.scans.source import identify_file, is_detached

_T = TypeVar("_T")
_SERIES_SUFFIX = "+series"
_SYSTEM_NAMES = {
    *("__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "@eadir", "#recycle", "lost+found", "__pycache__"),
}
_PROGRAM_SUFFIXES = {".exe", ".dll", ".jar", ".so", ".dylib", ".msi", ".inf"}
_NON_SCAN_SUFFIXES = {
    *_PROGRAM_SUFFIXES,
    *(".js", ".css", ".ico", ".chm", ".bat", ".cmd", ".sh", ".cfg", ".config", ".xlsm", ".odt"),
    *(".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".json", ".xml", ".yaml", ".yml"),
    *(".txt", ".md", ".rtf", ".doc", ".docx", ".ppt", ".pptx", ".pdf", ".htm", ".html", ".log"),
    *(".toml", ".ini", ".lnk", ".url", ".py", ".ipynb", ".pleura"),
}
KNOWN_SUFFIXES = {*_NON_SCAN_SUFFIXES, ".dcm", ".zip", ".mhd", ".nhdr"}
"""The suffixes that affect what is found. Any other matters only if two files share it."""


@dataclass(frozen=True)
class Location:
    """Where one scan is."""

    path: Path
    """What users see: a file, a folder or zip of one scan, or else a first slice and `+series`."""
    files: tuple[Path, ...]


def locate_scans(path: Path, modality: Modality | None = None) -> list[Location]:
    """The scans of a folder, a zip or a DICOMDIR, sorted, with the slices of a series as one.

    DICOM files that are no image, and localizers, are left out. Damaged files stay. If `modality`
    is CT, a folder's numbered pictures are one series where they look like one.
    """
    member = find_in_zip(path)
    if member or is_zip(path):
        path = ZipPath(path)
    if one := series_first_slice(path):
        siblings = (file for file in find_scans(path.parent) if file.parent == path.parent)
        series = (scan for scan in _scans_among(siblings, modality) if one in scan and scan[1:])
        return [Location(path, scan) for scan in series]
    if _is_dicomdir(path) and not path.is_dir():
        from pleura.scans.dicom.series import listed_files

        files = listed_files(path)
    elif (member and not member.is_folder) or (is_detached(path) and not path.is_dir()):
        files = [path]
    else:
        files = find_scans(path)
    scans = _scans_among(files, modality)
    scans_under = Counter(folder for scan in scans for folder in scan[0].parents)

    def shown_path(scan: tuple[Path, ...]) -> Path:
        if isinstance(scan[0], ZipPath) and files != [path]:
            container = path if member else on_disk(scan[0])
            if scans_under[container] == 1:
                return container
        if len(scan) == 1 or is_detached(first := scan[0]):
            return scan[0]
        # The first file's own path would be read back as one slice.
        is_alone = scans_under[first.parent] == 1
        return first.parent if is_alone else first.with_name(first.name + _SERIES_SUFFIX)

    locations = [Location(shown_path(scan), scan) for scan in scans]
    return sorted(locations, key=lambda location: location.path)


def find_scans(folder: Path) -> list[Path]:
    """The files under `folder`, sorted, without system files and files that are plainly no scan.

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
        if depth > limits.MAX_FOLDER_DEPTH:
            raise ScanError(current, limits.TOO_DEEP)
        try:
            for path in sorted(current.iterdir()):
                if is_system_file(path.name):
                    continue
                if not path.is_dir():
                    found.append(path)
                # `is_symlink` would miss a Windows junction.
                elif (target := Path(os.path.realpath(path))) == Path(real, path.name):
                    waiting.append((path, depth + 1))
                elif not Path(real).is_relative_to(target):
                    # Links go last, so that a folder reached both ways keeps its own name.
                    waiting.appendleft((path, depth + 1))
        except OSError as error:
            template = "the folder cannot be listed ({cause}); check its path and permissions"
            raise ScanError(
                current, Message("cannot_open", template, cause=error.strerror)
            ) from error
    scans = [file for file in found if file.suffix.lower() not in _NON_SCAN_SUFFIXES]
    programs = [file for file in found if file.suffix.lower() in _PROGRAM_SUFFIXES]
    # A DICOMDIR beside a viewer program, or in a zip, marks a patient's disc or download.
    exports = {file.parent for file in scans if _is_dicomdir(file)}
    if not isinstance(folder, ZipPath):
        exports &= {program.parent for program in programs}
    elif programs and not exports:
        exports = {folder}
    return sorted(_without_viewers(scans, exports) if exports else scans)


def is_collection(path: Path) -> bool:
    """Whether `locate_scans` is needed to find the files that this path stands for.

    That is true of a folder, a DICOMDIR, a zip or a place in one, and a volume's detached header.
    """
    is_header = is_detached(path) and os.path.isfile(path)  # noqa: PTH113
    return is_header or on_disk(path) is not path or holds_scans(path)


def holds_scans(path: Path) -> bool:
    """Whether this is a folder, a series, a DICOMDIR or a .zip file, and not a scan's own file."""
    # Unlike Path's methods, those of os.path do not raise for a name that is too long.
    if os.path.isdir(path) or (path.suffix.lower() == ".zip" and is_zip(path)):  # noqa: PTH112
        return True
    if series_first_slice(path):
        return True
    if member := find_in_zip(path):
        return member.is_folder or (member.is_file and _is_dicomdir(path))
    return _is_dicomdir(path) and os.path.isfile(path)  # noqa: PTH113


def series_first_slice(path: Path) -> Path | None:
    """The file `IM1` if this is `IM1+series`, which stands for that slice's whole series."""
    name = path.name.removesuffix(_SERIES_SUFFIX)
    is_marked = name not in ("", ".", path.name) and not os.path.lexists(path)
    return path.with_name(name) if is_marked else None


def is_system_file(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by a system or an office program."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def grouped(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    """The items that share a key, in the order in which they came."""
    groups = defaultdict(list)
    for one in items:
        groups[key(one)].append(one)
    return list(groups.values())


def _is_dicomdir(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR"


def _scans_among(files: Iterable[Path], modality: Modality | None) -> list[tuple[Path, ...]]:
    folders = grouped((file for file in files if not _is_dicomdir(file)), lambda file: file.parent)
    return [scan for siblings in folders for scan in _scans_of_folder(siblings, modality)]


def _scans_of_folder(siblings: list[Path], modality: Modality | None) -> list[tuple[Path, ...]]:
    """Each scan's files. A file of no known format may be a damaged slice."""
    kinds = {file: identify_file(file) for file in siblings}
    scans: list[tuple[Path, ...]] = []

    def take(found: Iterable[tuple[Path, ...]], used: Iterable[Path]) -> None:
        scans.extend(found)
        for file in used:
            kinds.pop(file, None)

    for file in siblings:
        with suppress(ScanError):  # Such a file stays by itself, and reading it says why.
            if kinds.get(file) == "ZIP" and not isinstance(file, ZipPath):
                if zipped := _scans_among(find_scans(ZipPath(file)), modality):
                    take(zipped, [file])
            elif is_detached(file):
                from pleura.scans.volumes import files_of_volume

                pair = files_of_volume(file)
                take([pair], pair)
    if modality == Modality.CT and (series := find_picture_series({f: f.name for f in kinds})):
        take([series], series)
    if "DICOM" in kinds.values():
        from pleura.scans.dicom.series import group_into_scans

        slices = [file for file, kind in kinds.items() if kind in ("DICOM", None)]
        take(group_into_scans(slices), slices)
    return scans + [(file,) for file in kinds]


def _without_viewers(files: list[Path], exports: set[Path]) -> list[Path]:
    """In an export, keep DICOM files and what may be damaged ones, not icons and previews."""
    kinds = {file: identify_file(file) for file in files if exports.intersection(file.parents)}
    images = {file for file, kind in kinds.items() if kind == "DICOM" and not _is_dicomdir(file)}
    usual = {(file.parent, _named_like(file)) for file in images}
    return [
        file
        for file in files
        if not images
        or file not in kinds
        or file in images
        or (kinds[file] is None and (file.parent, _named_like(file)) in usual)
        or file.suffix.lower() == ".dcm"
    ]


def _named_like(file: Path) -> str:
    """The extension, unless it is only the end of a UID."""
    return file.suffix.lower().strip(".0123456789")
