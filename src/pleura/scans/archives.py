"""Zip files as folders. A member has a path such as `export.zip/DICOM/IM1`.

Members are inflated as they are read, so no patient's file is ever written to disk.
"""

import io
import os
import zipfile
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self, cast

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.streams import Seekable

Parts = tuple[str, ...]

_DAMAGED = Message("damaged", "the zip is damaged or cut short; copy or export it again")
_UNPACK = "unpack it and give the folder"
_PASSWORD = Message("zip_password", f"the zip has a password; {_UNPACK}")
_UNUSUAL = Message("unusable_zip", f"the zip is compressed in an unusual way; {_UNPACK}")
_CLASH = Message("unusable_zip", "the zip holds different files under one name; export it again")
_ESCAPES = Message("unusable_zip", "the zip names a file outside itself; export it again")
_ENCRYPTED = 1  # A bit of a member's flags.

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())  # Before Python 3.12, Path itself cannot be subclassed.


class ZipPath(_SystemPath):
    """A path that may lead into a zip, and can be listed and read there as it can on disk."""

    def is_dir(self, **options: Any) -> bool:
        """A zip counts as a folder."""
        found = find_in_zip(self)
        return found.is_folder if found else super().is_dir(**options) or is_zip(self)

    def is_file(self, **options: Any) -> bool:
        """Whether this is a file, in a zip or on disk."""
        found = find_in_zip(self)
        return found.is_file if found else super().is_file(**options)

    def iterdir(self) -> Generator[Self, None, None]:
        """What lies in a folder, in a zip or in one of its folders."""
        if found := find_in_zip(self) or (is_zip(self) and _Member(_archive(self), ())):
            yield from (self / name for name in found.archive.folders[found.parts])
        else:
            yield from super().iterdir()

    def open(self, *arguments: Any, **options: Any) -> Any:
        """A member is always opened for reading bytes."""
        found = find_in_zip(self)
        return found.open() if found else super().open(*arguments, **options)


@dataclass(frozen=True)
class _Archive:
    zip_file: zipfile.ZipFile
    version: tuple[int, int]
    files: dict[Parts, zipfile.ZipInfo]
    folders: dict[Parts, set[str]]


@dataclass(frozen=True)
class _Member:
    archive: _Archive
    parts: Parts

    @property
    def is_file(self) -> bool:
        return self.parts in self.archive.files

    @property
    def is_folder(self) -> bool:
        return self.parts in self.archive.folders

    def open(self) -> BinaryIO:
        # The buffer spares most short steps back, each of which would inflate from the start.
        stream: Any = self.archive.zip_file.open(self.archive.files[self.parts])
        return cast(BinaryIO, io.BufferedReader(stream, 2**14))


def is_zip(path: Path) -> bool:
    """Whether this is a zip file on disk, by its first bytes."""
    with suppress(OSError):
        if os.path.isfile(path):  # noqa: PTH113  Opening a pipe would hang.
            with Path(path).open("rb") as stream:
                return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    return False


def on_disk(path: Path) -> Path:
    """The zip that `path` leads into, or else `path`."""
    if os.path.lexists(path):
        return path
    nearest = next(filter(os.path.lexists, path.parents), None)
    return Path(nearest) if nearest and is_zip(nearest) else path


def find_in_zip(path: Path) -> _Member | None:
    """The member that `path` names inside a zip, existing or not. None for any other path."""
    container = on_disk(path)
    if container is path:
        return None
    return _Member(_archive(container), path.parts[len(container.parts) :])


def _archive(path: Path) -> _Archive:
    try:
        status = path.stat()
        return _listed(str(path.absolute()), (status.st_size, status.st_mtime_ns), status.st_ino)
    except ScanError as error:
        raise ScanError(path, error.reason) from None
    except Exception as error:  # zipfile meets bad bytes with several kinds of error.
        raise ScanError(path, _DAMAGED) from error


@lru_cache(maxsize=32)
def _listed(name: str, version: tuple[int, int], inode: int) -> _Archive:
    """A zip's index, cached for the slices of a series. `inode` only tells a replaced file."""
    file = _Reopened(name, version[0])
    zip_file = zipfile.ZipFile(cast(BinaryIO, file))
    file.most_at_once = limits.MAX_FILE_BYTES
    members = zip_file.infolist()
    if len(members) > limits.MAX_ZIP_MEMBERS:
        raise ScanError(name, limits.TOO_MANY_MEMBERS)
    if sum(member.file_size for member in members) > limits.MAX_FILE_BYTES:
        template = "the zip holds over the limit of {limit:g} GB; " + _UNPACK
        raise ScanError(
            name, Message("file_too_large", template, limit=limits.MAX_FILE_BYTES / 1e9)
        )
    files: dict[Parts, zipfile.ZipInfo] = {}
    folders: dict[Parts, set[str]] = defaultdict(set, {(): set()})
    for member in members:
        if member.filename.endswith(("/", "\\")):
            continue
        parts = _checked_parts(name, member)
        if files.setdefault(parts, member).CRC != member.CRC:
            raise ScanError(name, _CLASH)
        for depth, part in enumerate(parts):
            folders[parts[:depth]].add(part)
    return _Archive(zip_file, version, files, dict(folders))


def _checked_parts(name: str, member: zipfile.ZipInfo) -> Parts:
    if member.flag_bits & _ENCRYPTED:
        raise ScanError(name, _PASSWORD)
    # zipfile cannot bound how much the other methods inflate in one step.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ScanError(name, _UNUSUAL)
    # On Windows a colon would start a drive.
    spelled = member.filename.replace("\\", "/").replace(":", "_").split("/")
    parts = tuple(part for part in spelled if part not in ("", "."))
    if not parts or ".." in parts:
        raise ScanError(name, _ESCAPES)
    if len(parts) > limits.MAX_FOLDER_DEPTH + 1:
        raise ScanError(name, limits.TOO_DEEP)
    return parts


class _Reopened(Seekable):
    """A file that is open only during a read, since Windows cannot move or delete an open one."""

    def __init__(self, name: str, size: int) -> None:
        self._path, self.size = Path(name), size
        self.most_at_once = limits.MAX_ZIP_INDEX_BYTES  # zipfile reads the index in one piece.

    def read(self, size: int = -1) -> bytes:
        left = max(self.size - self.position, 0)
        size = left if size < 0 else min(size, left)
        if size > self.most_at_once:
            raise ScanError(self._path, limits.TOO_MANY_MEMBERS)
        with self._path.open("rb", buffering=0) as stream:
            stream.seek(self.position)
            data = stream.read(size)
        self.position += len(data)
        return data
