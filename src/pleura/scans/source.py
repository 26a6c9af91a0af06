"""A scan's bytes, on disk or in a zip, and the format that they start with."""

import hashlib
import io
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from pleura.errors import Message, ScanError, parts_of
from pleura.scans.archives import ZipPath, find_in_zip
from pleura.scans.limits import check_file_size

DAMAGED = Message(
    "damaged", "the file is damaged, cut short or of an unusual kind; copy or export it again"
)
_EMPTY = Message("empty_file", "the file is empty; copy or export it again")

HEADER_CACHE: ContextVar[dict[object, Any] | None] = ContextVar("headers", default=None)

STILL_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\x00{3}",
    "WEBP": rb"RIFF.{4}WEBP",
    "HEIF": rb".{4}ftyp(hei[cxms]|mif1)",
}
"""By the name of Pillow's plug-in."""

VIDEO_SIGNATURES = {
    "mov": rb".{4}(ftyp|moov|mdat|wide|free|skip|pnot)",
    "avi": rb"RIFF.{4}AVI",
    "gif": rb"GIF8[79]a",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "mpeg": rb"\x00{2,}\x01\xba",
    "mpegvideo": rb"\x00{2,}\x01\xb3",
    "h264": rb"\x00{2,}\x01[\x06\x09\x27\x47\x67]",
    "mpegts": rb"(G[\x00-\x1f\x40-\x7f].{186}){3}|(.{4}G[\x00-\x1f\x40-\x7f].{186}){3}",
}
"""By the name of FFmpeg's demuxer. None of these is a playlist."""

NIFTI1_SIGNATURE = rb"(\x5c\x01\x00\x00|\x00\x00\x01\x5c).{340}n\+1\x00"
NIFTI2_SIGNATURE = rb"(\x1c\x02\x00\x00|\x00\x00\x02\x1c)n\+2\x00"
VOLUME_FORMATS = ("NIFTI", "GZIP", "NRRD", "METAIMAGE")

# These come first: DICOM may start with a TIFF header, and AVIF and HEIF sequences start like
# an MP4, as which only one of their tiles would be read.
_LOOKALIKE_SIGNATURES = {
    # Without a preamble, the first attribute is an early one of group 2 or 8.
    "DICOM": rb".{128}DICM|[\x02\x08]\x00.\x00([A-Z]{2}|.\x00{3})|\x00\x08\x00.[A-Z]{2}",
    "NIFTI": NIFTI1_SIGNATURE + b"|" + NIFTI2_SIGNATURE,
    "GZIP": rb"\x1f\x8b\x08",
    "NRRD": rb"NRRD000\d",
    "METAIMAGE": rb"(\w+ *=[^\n]*\n\s*)*?NDims *=",
    "ZIP": rb"PK(\x03\x04|\x05\x06)",
    "AVIF": rb".{4}ftypavi[fs]",
    "Animated HEIF": rb".{4}ftyp(hev[cxms]|msf1)",
}


@dataclass(frozen=True)
class Source:
    """Bytes that can be opened many times, so that a scan need hold nothing open."""

    name: str
    open_stream: Callable[[], BinaryIO]
    """Gives a new seekable stream at its start."""
    size: int = 0
    is_zipped: bool = False
    version: tuple[int, ...] = ()
    """A file's size and time of modification, which show whether it has changed."""

    @cached_property
    def format(self) -> str | None:
        """A key of one of the tables of signatures, from the first bytes."""
        with self.opened() as stream:
            head = stream.read(1024)
        signatures = _LOOKALIKE_SIGNATURES | STILL_SIGNATURES | VIDEO_SIGNATURES
        return next((key for key in signatures if re.match(signatures[key], head, re.DOTALL)), None)

    def through(self, view: Callable[..., io.RawIOBase], *arguments: object) -> "Source":
        """These bytes as seen through a view from `streams`, such as `Inflated`."""
        return Source(self.name, lambda: io.BufferedReader(view(self.open_stream(), *arguments)))

    def digest(self) -> bytes:
        """SHA-256 of all the bytes."""
        with self.opened() as stream:
            return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]

    def loaded(self, room: int) -> Self:
        """A copy in memory if it fits in `room` bytes. A zipped file's checksum is verified."""
        if self.size <= room:
            with self.opened() as stream:
                return replace(self, open_stream=partial(io.BytesIO, stream.read()))
        if self.is_zipped:
            self.digest()  # zipfile compares it on reaching the end.
        return self

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The stream, with any failure inside the block turned into a `ScanError`."""
        try:
            with self.open_stream() as stream:
                yield stream
        except ScanError:
            raise
        except MemoryError as error:
            why = "it is damaged or needs more memory; export it again, or use fewer jobs"
            raise ScanError(self.name, Message("out_of_memory", why)) from error
        except Exception as error:  # Decoders meet bad bytes with almost every kind of error.
            raise ScanError(self.name, DAMAGED) from error

    @classmethod
    def from_file(cls, name: str) -> Self:
        """A file on disk or in a zip."""
        with _access_reported(name):
            path = Path(name).absolute()
            if member := find_in_zip(path):
                path = ZipPath(path)
            version = _version(name, path)
        if not (size := version[0]):
            raise ScanError(name, _EMPTY)
        check_file_size(name, size)

        def open_stream() -> BinaryIO:
            with _access_reported(name):
                if _version(name, path) != version:
                    why = "the file changed while in use; read it again"
                    raise ScanError(name, Message("file_changed", why))
                return path.open("rb")

        return cls(name, open_stream, size, bool(member), version)


@contextmanager
def caching_headers() -> Iterator[None]:
    """Within this, the DICOM headers that were read to find a series also serve to open it."""
    token = HEADER_CACHE.set({})
    try:
        yield
    finally:
        HEADER_CACHE.reset(token)


@contextmanager
def naming_slice_in_errors(name: str) -> Iterator[None]:
    """Make errors name the scan, and then the file if that is one of several."""
    try:
        yield
    except ScanError as error:
        if error.name == name:
            raise
        reason = prefixed("slice {file}: ", error.reason, file=Path(error.name).name)
        raise ScanError(name, reason) from None


def prefixed(template: str, reason: str, /, **values: object) -> Message:
    """`reason` with words before it. It keeps its code, and gains the `values`."""
    inner = parts_of(reason)[0]
    message = Message(inner.code, template.format(**values) + reason)
    message.values = {**inner.values, **values}
    return message


def identify_file(path: Path) -> str | None:
    """As `Source.format`, and None for a file that cannot be opened."""
    try:
        return Source.from_file(str(path)).format
    except ScanError:
        return None


def is_detached(path: Path) -> bool:
    """Whether this is named as a volume's header whose voxels lie in another file."""
    return path.suffix.lower() in (".mhd", ".nhdr")


def _version(name: str, path: Path) -> tuple[int, ...]:
    """A regular file's size and time of modification. It is not opened, as a pipe would hang."""
    if isinstance(path, ZipPath) and (member := find_in_zip(path)):
        if not member.is_file:
            raise FileNotFoundError
        return member.archive.files[member.parts].file_size, *member.archive.version
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ScanError(name, Message("not_a_file", "this is a folder; name a scan inside it"))
    if not stat.S_ISREG(status.st_mode):
        text = "this is a pipe or a device; save the scan as a file first"
        raise ScanError(name, Message("not_a_file", text))
    return status.st_size, status.st_mtime_ns


@contextmanager
def _access_reported(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        why = "there is no such file; check the path"
        raise ScanError(name, Message("not_found", why)) from error
    except OSError as error:
        template = "the file cannot be opened ({cause}); check its path and permissions"
        raise ScanError(name, Message("cannot_open", template, cause=error.strerror)) from error
