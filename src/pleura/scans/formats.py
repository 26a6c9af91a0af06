"""Telling a file's format from its first bytes."""

import re
from pathlib import Path
from typing import BinaryIO

from pleura.errors import ScanError
from pleura.scans.source import Source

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
DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr")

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


def identify(stream: BinaryIO) -> str | None:
    """A key of one of the tables above, from a stream that is at its start."""
    head = stream.read(1024)
    signatures = _LOOKALIKE_SIGNATURES | STILL_SIGNATURES | VIDEO_SIGNATURES
    return next((key for key, sign in signatures.items() if re.match(sign, head, re.DOTALL)), None)


def identify_file(path: Path) -> str | None:
    """As `identify`, and None for a file that cannot be opened."""
    try:
        with Source.from_file(str(path)).opened() as stream:
            return identify(stream)
    except ScanError:
        return None
