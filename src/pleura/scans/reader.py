"""The one way from a file or a series to a `Scan`."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from pleura.errors import ScanError
from pleura.scans.archives import ZipPath, is_zip
from pleura.scans.finding import Location, holds_scans, locate_scans
from pleura.scans.picture_series import read_picture_series
from pleura.scans.scan import Modality, Scan
from pleura.scans.source import (
    DETACHED_HEADER_SUFFIXES,
    STILL_SIGNATURES,
    VIDEO_SIGNATURES,
    VOLUME_FORMATS,
    Source,
    blaming_the_slice,
    check_zipped,
    identify,
    identify_file,
)


def read(path: str | os.PathLike[str] | Location, *, modality: Modality | None = None) -> Scan:
    """Read a file, whatever its extension, or a folder or zip that holds one scan.

    `modality` is a hint for a file whose header names none. With CT, a folder of numbered slices
    in JPEG or PNG is one scan. Pixels wait for `Scan.frames`. Any failure, now or then, is a
    `ScanError`.
    """
    if isinstance(path, Location):
        name, files = str(path.path), [str(file) for file in path.files]
    else:
        name = os.fspath(path)
        files = [name]
    if len(files) == 1 and files[0] and holds_scans(Path(files[0])):
        files = _only_scan(name, Path(files[0]), modality)
    with blaming_the_slice(name) if len(files) > 1 else nullcontext():
        for file in files:
            check_zipped(file)
    if len(files) > 1 and Path(files[0]).suffix.lower() not in DETACHED_HEADER_SUFFIXES:
        return _read_series(name, files, modality)
    scan = _read_file(Source.from_file(files[0]), modality)
    return replace(scan, name=name, modality=scan.modality or modality)


def _only_scan(name: str, path: Path, modality: Modality | None) -> list[str]:
    found = locate_scans(path, modality)
    if len(found) == 1:
        return [str(file) for file in found[0].files]
    kind = "zip" if is_zip(path) else "folder"
    holds = (
        f"this {kind} holds" if ZipPath(path).is_dir() else "this is not an image but an index of"
    )
    advice = f"{len(found):,} scans; name one of them" if found else "no scans; check the path"
    raise ScanError(name, f"{holds} {advice}")


def _read_series(name: str, files: list[str], hint: Modality | None) -> Scan:
    if next(filter(None, (identify_file(Path(file)) for file in files)), None) in STILL_SIGNATURES:
        return read_picture_series(name, files, hint)
    from pleura.scans.dicom.reading import read_series

    return read_series(name, files, hint)


def _read_file(source: Source, hint: Modality | None) -> Scan:
    with source.opened() as stream:
        kind = identify(stream)
    if kind in STILL_SIGNATURES:
        from pleura.scans.stills import read_still

        return read_still(source, kind)
    if kind in VIDEO_SIGNATURES:
        from pleura.scans.video import read_video

        return read_video(source, kind)
    if kind == "DICOM":
        from pleura.scans.dicom.reading import read_dicom

        return read_dicom(source, hint)
    if kind in VOLUME_FORMATS:
        from pleura.scans.volumes import read_volume

        return read_volume(source, kind, hint)
    if kind == "ZIP":
        raise ScanError(source.name, "this is a zip inside a zip; unpack the outer one first")
    problem = f"{kind} files cannot be read" if kind else "this is not a picture or a video"
    formats = "DICOM, NIfTI, PNG, JPEG, TIFF, BMP, WebP, MP4, MOV, AVI, MPEG or GIF"
    raise ScanError(source.name, f"{problem}; export the scan as {formats}")
