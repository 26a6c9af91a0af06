"""The one way from a file to a `Scan`."""

import os

from pleura.errors import ScanError
from pleura.scans.formats import STILL_SIGNATURES, VIDEO_SIGNATURES, identify
from pleura.scans.scan import Scan
from pleura.scans.source import Source


def read(path: str | os.PathLike[str]) -> Scan:
    """Read a still or a clip, whatever its extension. Pixels wait for `Scan.frames`.

    Any failure, now or in `Scan.frames`, is a `ScanError`.
    """
    source = Source.from_file(os.fspath(path))
    with source.opened() as stream:
        kind = identify(stream)
    if kind in STILL_SIGNATURES:
        from pleura.scans.stills import read_still

        return read_still(source, kind)
    if kind in VIDEO_SIGNATURES:
        from pleura.scans.video import read_video

        return read_video(source, kind)
    problem = f"{kind} files cannot be read" if kind else "this is not a picture or a video"
    raise ScanError(
        source.name,
        f"{problem}; export the scan as PNG, JPEG, TIFF, BMP, WebP, MP4, MOV, AVI, MPEG or GIF",
    )
