"""The one way from a file or a series to a `Scan`."""

import os
from dataclasses import replace
from pathlib import Path

from pleura.errors import ScanError
from pleura.scans.finding import Location, is_collection, locate_scans
from pleura.scans.formats import STILL_SIGNATURES, VIDEO_SIGNATURES, identify
from pleura.scans.scan import Modality, Scan
from pleura.scans.source import Source


def read(path: str | os.PathLike[str] | Location, *, modality: Modality | None = None) -> Scan:
    """Read a file, whatever its extension, or a folder that holds one scan.

    `modality` is a hint for a file whose header names none. Pixels wait for `Scan.frames`.
    Any failure, now or then, is a `ScanError`.
    """
    if isinstance(path, Location):
        name, files = str(path.path), [str(file) for file in path.files]
    else:
        name = os.fspath(path)
        files = _only_scan(name) if name and is_collection(Path(name)) else [name]
    if len(files) > 1:
        from pleura.scans.dicom.reading import read_series

        return read_series(name, files, modality)
    scan = _read_file(Source.from_file(files[0]), modality)
    return replace(scan, name=name, modality=scan.modality or modality)


def _only_scan(name: str) -> list[str]:
    found = locate_scans(Path(name))
    if len(found) == 1:
        return [str(file) for file in found[0].files]
    holds = "this folder holds" if Path(name).is_dir() else "this is not an image but an index of"
    advice = f"{len(found):,} scans; name one of them" if found else "no scans; check the path"
    raise ScanError(name, f"{holds} {advice}")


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
    if kind in ("NIFTI", "GZIP"):
        from pleura.scans.nifti import read_nifti

        return read_nifti(source, gzipped=kind == "GZIP")
    problem = f"{kind} files cannot be read" if kind else "this is not a picture or a video"
    formats = "DICOM, NIfTI, PNG, JPEG, TIFF, BMP, WebP, MP4, MOV, AVI, MPEG or GIF"
    raise ScanError(source.name, f"{problem}; export the scan as {formats}")
