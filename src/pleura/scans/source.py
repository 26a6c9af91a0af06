"""Where a scan's bytes come from, and how a failure to get or decode them is told."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from pleura.errors import ScanError
from pleura.scans.archives import ZipPath, find_in_zip
from pleura.scans.limits import check_file_size

DAMAGED = "the file is damaged, cut short or of an unusual kind; copy or export it again"
_EMPTY = "the file is empty; copy or export it again"


@dataclass(frozen=True)
class Source:
    """Bytes that can be opened many times, so that a scan need hold nothing open."""

    name: str
    open_stream: Callable[[], BinaryIO]
    """Gives a new seekable stream at its start."""

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The stream, with any failure inside the block turned into a `ScanError`."""
        try:
            with self.open_stream() as stream:
                yield stream
        except ScanError:
            raise
        except MemoryError as error:
            reason = "it is damaged or needs more memory; export it again, or use fewer jobs"
            raise ScanError(self.name, reason) from error
        except Exception as error:  # Decoders meet bad bytes with almost every kind of error.
            raise ScanError(self.name, DAMAGED) from error

    @classmethod
    def from_file(cls, name: str) -> Self:
        """A file on disk or in a zip."""
        with _access_reported(name):
            path = Path(name).absolute()
            if find_in_zip(path):
                path = ZipPath(path)
            version = _check_file(name, path)

        def open_stream() -> BinaryIO:
            with _access_reported(name):
                if _check_file(name, path) != version:
                    raise ScanError(name, "the file changed while in use; read it again")
                return path.open("rb")

        return cls(name, open_stream)


def check_zipped(name: str) -> None:
    """If the file is in a zip, compare its checksum, which takes reading it to its end."""
    with _access_reported(name):
        member = find_in_zip(Path(name))
    if member:
        with Source.from_file(name).opened() as stream:
            while stream.read(2**20):
                pass


@contextmanager
def blaming_the_slice(name: str) -> Iterator[None]:
    """Errors name the scan, and then the file if that is one of several."""
    try:
        yield
    except ScanError as error:
        if error.name == name:
            raise
        raise ScanError(name, f"slice {Path(error.name).name}: {error.reason}") from None


def _check_file(name: str, path: Path) -> tuple[int, int]:
    """The size and time of a usable file. Opening comes later, as opening a pipe would hang."""
    if isinstance(path, ZipPath) and (member := find_in_zip(path)):
        if not member.is_file:
            raise FileNotFoundError
        if member.size == 0:
            raise ScanError(name, _EMPTY)
        return member.archive.version
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ScanError(name, "this is a folder; name a scan inside it")
    if not stat.S_ISREG(status.st_mode):
        raise ScanError(name, "this is a pipe or a device; save the scan as a file first")
    if status.st_size == 0:
        raise ScanError(name, _EMPTY)
    check_file_size(name, status.st_size)
    return status.st_size, status.st_mtime_ns


@contextmanager
def _access_reported(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise ScanError(name, "there is no such file; check the path") from error
    except OSError as error:
        reason = f"the file cannot be opened ({error.strerror}); check its path and permissions"
        raise ScanError(name, reason) from error
