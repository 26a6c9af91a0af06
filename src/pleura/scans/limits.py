"""How large a scan may be. Each limit is checked before the work that it bounds."""

from pleura.errors import ScanError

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


def check_file_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ScanError(
            name,
            f"the file is over the limit of {MAX_FILE_BYTES / 1e9:g} GB; export a shorter clip",
        )


def too_many_members(name: str) -> ScanError:
    return ScanError(
        name,
        f"the zip is over the limit of {MAX_ZIP_MEMBERS:,} files; unpack it and give the folder",
    )


def too_deep(name: object) -> ScanError:
    return ScanError(
        name, f"this is over the limit of {MAX_FOLDER_DEPTH} folders deep; move it higher"
    )


def header_too_large(name: str) -> ScanError:
    return ScanError(name, "its header is damaged or over the limit of size; export it again")


def check_frame_count(name: str, count: int) -> None:
    if count > MAX_FRAMES:
        raise ScanError(
            name, f"the clip is over the limit of {MAX_FRAMES:,} frames; export a shorter one"
        )


def check_frame_shape(name: str, shape: tuple[int, int]) -> None:
    if shape[0] * shape[1] > MAX_FRAME_PIXELS:
        raise frame_too_large(name)


def frame_too_large(name: str) -> ScanError:
    return ScanError(
        name, f"a frame is over the limit of {MAX_FRAME_PIXELS:,} pixels; export a smaller size"
    )


def check_pixels_at_once(name: str, count: int, shape: tuple[int, int]) -> None:
    most = MAX_PIXELS_AT_ONCE // (shape[0] * shape[1])
    if count > most:
        raise ScanError(
            name,
            f"{count:,} frames are over the limit of {MAX_PIXELS_AT_ONCE:,} pixels at once; "
            f"ask for at most {most:,} frames at a time",
        )
