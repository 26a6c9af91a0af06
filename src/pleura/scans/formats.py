"""Telling a file's format from its first bytes."""

import re
from typing import BinaryIO

STILL_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\x00{3}",
    "WEBP": rb"RIFF.{4}WEBP",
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

# These come first: DICOM may start with a TIFF header, and a HEIF photograph, which starts
# like an MP4, would be read as one of its tiles.
_LOOKALIKE_SIGNATURES = {
    "DICOM": rb".{128}DICM",
    "HEIF": rb".{4}ftyp(hei[cxms]|hev[cxms]|mif1|msf1|avi[fs])",
}


def identify(stream: BinaryIO) -> str | None:
    """A key of one of the tables above, from a stream that is at its start."""
    head = stream.read(1024)
    signatures = _LOOKALIKE_SIGNATURES | STILL_SIGNATURES | VIDEO_SIGNATURES
    return next((key for key, sign in signatures.items() if re.match(sign, head, re.DOTALL)), None)
