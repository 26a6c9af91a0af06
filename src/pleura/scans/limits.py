"""How large a scan may be. Each limit is checked before the work that it bounds."""

from collections.abc import Iterable

import numpy as np

from pleura.errors import Message, ScanError
from pleura.scans.scan import Frames, Picture

MAX_FILE_BYTES = 8_000_000_000
MAX_FRAMES = 50_000
"""About half an hour of video."""
MAX_FRAME_PIXELS = 80_000_000
"""A chest film has about 10 million, and a phone's photograph up to 50 million."""
MAX_PIXELS_AT_ONCE = 1_000_000_000
"""For one call of `Scan.frames`, whose result takes 4 bytes a pixel."""
MAX_FOLDER_DEPTH = 16
MAX_ZIP_MEMBERS = 100_000
MAX_ZIP_INDEX_BYTES = 32_000_000
"""A member takes 46 bytes and its name."""
MAX_TEXT_HEADER_BYTES = 1_000_000
"""For NRRD and MetaImage."""
MAX_HEADER_BYTES = 256_000_000
"""For all that comes before the pixels of a DICOM or NIfTI file."""
MAX_HEADER_READS = 5_000_000
"""A DICOM attribute takes about two, and an enhanced file has up to 200 attributes a frame."""
MAX_FRAGMENTS = 2_000_000
"""The pieces in which a DICOM file holds its compressed frames."""

FRAME_TOO_LARGE = Message(
    "frame_too_large",
    "a frame is over the limit of {limit:,} pixels; export a smaller size",
    limit=MAX_FRAME_PIXELS,
)
TOO_MANY_MEMBERS = Message(
    "too_many_files",
    "the zip is over the limit of {limit:,} files; unpack it and give the folder",
    limit=MAX_ZIP_MEMBERS,
)
TOO_DEEP = Message(
    "too_deep",
    "this is over the limit of {limit} folders deep; move it higher",
    limit=MAX_FOLDER_DEPTH,
)
HEADER_TOO_LARGE = Message(
    "damaged", "its header is damaged or over the limit of size; export it again"
)


def check_file_size(name: str, size: int) -> None:
    """Raise `ScanError` for a file of too many bytes."""
    if size > MAX_FILE_BYTES:
        template = "the file is over the limit of {limit:g} GB; export a shorter clip"
        raise ScanError(name, Message("file_too_large", template, limit=MAX_FILE_BYTES / 1e9))


def check_frame_count(name: str, count: int) -> None:
    """Raise `ScanError` for a scan of too many frames."""
    if count > MAX_FRAMES:
        template = "the clip is over the limit of {limit:,} frames; export a shorter one"
        raise ScanError(name, Message("too_many_frames", template, limit=MAX_FRAMES))


def check_frame_shape(name: str, shape: tuple[int, int]) -> None:
    """Raise `ScanError` for a frame of too many pixels."""
    if shape[0] * shape[1] > MAX_FRAME_PIXELS:
        raise ScanError(name, FRAME_TOO_LARGE)


def empty_frames(name: str, count: int, shape: tuple[int, int]) -> Frames:
    """Room for `count` frames, or a `ScanError` if they are too many for one call."""
    most = MAX_PIXELS_AT_ONCE // (shape[0] * shape[1])
    if count > most:
        template = (
            "{count:,} frames are over the limit of {limit:,} pixels at once; "
            "ask for at most {most:,} frames at a time"
        )
        values = {"count": count, "limit": MAX_PIXELS_AT_ONCE, "most": most}
        raise ScanError(name, Message("too_many_pixels", template, **values))
    return np.empty((count, *shape), np.float32)


def stack_frames(
    name: str, count: int, shape: tuple[int, int], pictures: Iterable[tuple[int, Picture]]
) -> Frames:
    """Stack `count` pictures, each given with its place. None is decoded if they are too many."""
    if count == 1:  # Spares a film or a slice a copy.
        ((_, picture),) = pictures
        return np.ascontiguousarray(picture).reshape(1, *shape)
    frames = empty_frames(name, count, shape)
    for place, picture in pictures:
        frames[place] = picture
    return frames
