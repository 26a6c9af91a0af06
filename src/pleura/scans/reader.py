"""The one way from a file, a series or an array to a `Scan`."""

import hashlib
import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL.Image import Image

from pleura.errors import Message, ScanError, UsageError
from pleura.scans.archives import ZipPath, find_in_zip, is_zip
from pleura.scans.finding import Location, holds_scans, locate_scans, series_first_slice
from pleura.scans.picture_series import read_picture_series
from pleura.scans.scan import Modality, Scan
from pleura.scans.source import (
    STILL_SIGNATURES,
    VIDEO_SIGNATURES,
    VOLUME_FORMATS,
    Source,
    caching_headers,
    is_detached,
    naming_slice_in_errors,
)
from pleura.scans.stills import read_pixels, read_still

ScanLike = str | os.PathLike[str] | Location | Scan | np.ndarray | Image
"""Whatever `read` takes."""

_HELD_BYTES = 64 * 2**20
_FORMATS = "DICOM, NIfTI, PNG, JPEG, TIFF, BMP, WebP, MP4, MOV, AVI, MPEG or GIF"


@dataclass(frozen=True)
class OpenedScan:
    """A scan, with what can be told from its bytes."""

    scan: Scan
    sources: tuple[Source, ...] = field(default=(), repr=False)
    """Empty for a scan that came from memory."""

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the file, of the digests of a series' files, or else of the pixels."""
        scan, sources = self.scan, self.sources
        if len(sources) == 1:
            return sources[0].digest().hex()
        if sources:
            with naming_slice_in_errors(scan.name):
                return hashlib.sha256(b"".join(one.digest() for one in sources)).hexdigest()
        whole = hashlib.sha256(repr((scan.shape, scan.frame_rate, scan.pixel_spacing_mm)).encode())
        step = max(1, _HELD_BYTES // (4 * scan.shape[0] * scan.shape[1]))
        for start in range(0, scan.frame_count, step):
            whole.update(scan.frames(range(scan.frame_count)[start : start + step]).tobytes())
        return whole.hexdigest()

    @cached_property
    def file_type(self) -> str:
        """The format by its first bytes, such as `PNG` or `DICOM`. Empty if there is no file."""
        return (self.sources[0].format if self.sources else None) or ""


def read(path: ScanLike, *, modality: Modality | None = None) -> Scan:
    """Read a file of any extension, a folder or zip that holds one scan, or pixels in memory.

    `modality` is a hint for a scan that names none. With CT, a folder of numbered slices in JPEG
    or PNG is one scan. Pixels wait for `Scan.frames`. Any failure, now or then, is a `ScanError`.
    """
    return _open(path, modality, room=0).scan


def open_scan(location: ScanLike, *, modality: Modality | None = None) -> OpenedScan:
    """As `read`, but up to 64 MiB is held, so that header, digest and pixels take one disk read."""
    return _open(location, modality, room=_HELD_BYTES)


def _open(given: ScanLike, hint: Modality | None, room: int) -> OpenedScan:
    sources: list[Source] = []
    if isinstance(given, str | os.PathLike | Location):
        with caching_headers():
            name, sources = _sources(given, hint, room)
            if len(sources) > 1 and not is_detached(Path(sources[0].name)):
                scan = _read_series(name, sources, hint)
                scan = replace(scan, frames_are_files=scan.frame_count <= len(sources))
            else:
                scan, sources = _read_file(sources[0], hint), _with_voxels(sources[0])
        scan = replace(scan, name=name)
    elif isinstance(given, np.ndarray | Image):
        scan = read_pixels(given)
    elif isinstance(given, Scan):
        scan = given
    else:
        kinds = "a path, a Scan, a NumPy array or a PIL image"
        raise UsageError(f"A scan must be {kinds}, not {type(given).__name__}.")
    if hint and not scan.modality:
        scan = replace(scan, modality=hint)
    return OpenedScan(scan, tuple(sources))


def _sources(
    given: str | os.PathLike[str] | Location, hint: Modality | None, room: int
) -> tuple[str, list[Source]]:
    """The scan's name and files, of which those that fit in `room` bytes are held in memory."""
    name = str(given.path) if isinstance(given, Location) else os.fsdecode(given)
    files = [str(file) for file in given.files] if isinstance(given, Location) else [name]
    if len(files) == 1 and files[0] and holds_scans(Path(files[0])):
        files = _only_scan(name, Path(files[0]), hint)
    with naming_slice_in_errors(name) if len(files) > 1 else nullcontext():
        sources = [Source.from_file(file).loaded(room // len(files)) for file in files]
    if len(files) == 1 and sources[0].format == "ZIP" and not find_in_zip(Path(files[0])):
        found = _only_scan(name, Path(files[0]), hint)  # A zip under another extension.
        if found != files:
            return _sources(Location(Path(name), tuple(map(Path, found))), hint, room)
    return name, sources


def _only_scan(name: str, path: Path, hint: Modality | None) -> list[str]:
    found = locate_scans(path, hint)
    if len(found) == 1:
        return [str(file) for file in found[0].files]
    holds = f"this {'zip' if is_zip(path) else 'folder'} holds"
    if not ZipPath(path).is_dir():
        holds = "it names" if series_first_slice(path) else "this is not an image but an index of"
    if not found:
        raise ScanError(name, Message("no_scans", f"{holds} no scans; check the path"))
    template = holds + " {count:,} scans; name one of them"
    raise ScanError(name, Message("several_scans", template, count=len(found)))


def _with_voxels(source: Source) -> list[Source]:
    if not is_detached(Path(source.name)):
        return [source]
    from pleura.scans.volumes import files_of_volume

    return [Source.from_file(str(file)).loaded(0) for file in files_of_volume(Path(source.name))]


def _read_series(name: str, sources: list[Source], hint: Modality | None) -> Scan:
    with naming_slice_in_errors(name):
        kind = next(filter(None, (source.format for source in sources)), None)
    if kind in STILL_SIGNATURES:
        return read_picture_series(name, sources)
    from pleura.scans.dicom.reading import read_series

    return read_series(name, sources, hint)


def _read_file(source: Source, hint: Modality | None) -> Scan:
    kind = source.format
    if kind in STILL_SIGNATURES:
        return read_still(source)
    if kind in VIDEO_SIGNATURES:
        from pleura.scans.video import read_video

        return read_video(source)
    if kind == "DICOM":
        from pleura.scans.dicom.reading import read_dicom

        return read_dicom(source, hint)
    if kind in VOLUME_FORMATS:
        from pleura.scans.volumes import read_volume

        return read_volume(source, hint)
    if kind == "ZIP":
        reason = Message("unusable_zip", "this is a zip inside a zip; unpack the outer one first")
    elif kind:
        template = "{format} files cannot be read; export the scan as " + _FORMATS
        reason = Message("unsupported_format", template, format=kind)
    else:
        reason = Message(
            "not_a_scan", f"this is not a picture or a video; export the scan as {_FORMATS}"
        )
    raise ScanError(source.name, reason)
