"""PNG, JPEG, TIFF, BMP, WebP and HEIC, through Pillow. Pages or an animation make a clip."""

import ctypes
import logging
import re
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence, _imaging
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.grey import MiddleColour, Pixels, infer_range, off_tint_share, to_grey
from pleura.scans.orientation import Orientation
from pleura.scans.scan import OUTSIDE_UNIT_RANGE, Frames, Picture, Scan
from pleura.scans.source import DAMAGED, STILL_SIGNATURES, Source

# What is wrong with a file is told once, by a `ScanError`. These are set for the whole process
# because setting them around a call is not safe among threads.
warnings.filterwarnings("ignore", module=r"PIL\.")
logging.getLogger("PIL").addHandler(logging.NullHandler())
with suppress(AttributeError, OSError):  # Where libtiff is linked statically it is out of reach.
    ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)

_THUMBNAIL_OR_MASK = 0b101  # Bits of a TIFF page's NewSubfileType.
_PIXELS_A_STRIP = 2**16


def read_still(source: Source) -> Scan:
    """Read a file in one of the formats of `STILL_SIGNATURES`."""
    if source.format not in STILL_SIGNATURES:
        raise ScanError(source.name, DAMAGED)
    with _opened(source) as image:
        # Pillow itself turns a TIFF.
        orientation = Orientation() if source.format == "TIFF" else _exif_orientation(image)
        pages = _pages(source.name, image)
        image.seek(pages[0])
        tags, (columns, rows) = _tiff_tags(image), image.size
        shape = orientation.upright_shape((rows, columns))
        stored_shape = tags.get(Tag.ImageLength, rows), tags.get(Tag.ImageWidth, columns)
        milliseconds = None
        if len(pages) > 1 and source.format != "TIFF":
            image.load()  # WebP tells a frame's duration only now.
            milliseconds = image.info.get("duration")

    @cache
    def clip_range() -> tuple[float, float]:
        return infer_range(pixels for pixels, _ in _load_pages(source, pages))

    def pictures(indices: Sequence[int]) -> Iterator[Picture]:
        loaded = _load_pages(source, [pages[index] for index in indices])
        for index, (pixels, page_tags) in zip(indices, loaded, strict=True):
            black, white = _stated_range(pixels, page_tags) or (
                clip_range() if len(pages) > 1 else infer_range([pixels])
            )
            colour.note(index, pixels.view, white)
            # Pillow inverts min-is-white only up to 8 bits.
            if page_tags.get(Tag.PhotometricInterpretation) == 0 and pixels.itemsize > 1:
                black, white = white, black
            yield orientation.upright(to_grey(pixels, black, white))

    def decode(indices: Sequence[int]) -> Frames:
        return limits.stack_frames(source.name, len(indices), shape, enumerate(pictures(indices)))

    colour = MiddleColour(len(pages), decode)
    return Scan(
        name=source.name,
        frame_count=len(pages),
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        frame_rate=1000 / milliseconds if milliseconds else None,
        colour=colour,
    )


def read_pixels(given: Pixels | Image.Image) -> Scan:
    """An array or a PIL image, with the greys that it would have as a PNG file."""
    name, pixels = "array", given
    if isinstance(pixels, Image.Image):
        name = str(getattr(pixels, "filename", "") or "image")
        try:
            image = ImageOps.exif_transpose(pixels)
        except Exception as error:  # Pillow decodes only now, and the file may be closed or bad.
            raise ScanError(name, DAMAGED) from error
        pixels = np.asarray(image) if image.mode.startswith(("I", "F")) else _eight_bits(image)
    pixels = np.asarray(pixels, pixels.dtype.newbyteorder("="))
    stack = pixels[..., 0] if pixels.ndim > 2 and pixels.shape[-1] == 1 else pixels
    is_colour = pixels.ndim > 2 and pixels.shape[-1] in (3, 4)
    if stack.ndim == 2 + is_colour:
        stack = stack[None]
    is_float = stack.dtype.kind == "f"
    if not (is_float or stack.dtype in (np.uint8, np.uint16)):
        template = "its values are {dtype}; give uint8, uint16, or floats in [0, 1]"
        raise ScanError(name, Message("bad_array", template, dtype=str(stack.dtype)))
    if stack.ndim != 3 + is_colour or not stack.size:
        template = (
            "its shape is {shape}; give (rows, columns) or (n, rows, columns), and colour last"
        )
        raise ScanError(name, Message("bad_array", template, shape=pixels.shape))
    if is_float and not (stack.min() >= 0 and stack.max() <= 1):
        raise ScanError(name, OUTSIDE_UNIT_RANGE)
    white = 1 if is_float else 255 if stack.dtype == np.uint8 else infer_range(stack)[1]
    share = off_tint_share(stack[len(stack) // 2], white)
    scan = Scan.from_array([to_grey(frame, 0, white) for frame in stack], name=name)
    return replace(scan, colour=lambda: share)


@contextmanager
def _opened(source: Source) -> Iterator[ImageFile]:
    if source.format == "HEIF":
        _register_heif(source.name)
    with source.opened() as stream:
        try:
            with Image.open(stream, formats=[str(source.format)]) as image:
                limits.check_frame_shape(source.name, (image.height, image.width))
                yield image
        except Image.DecompressionBombError as error:
            raise ScanError(source.name, limits.FRAME_TOO_LARGE) from error


def _register_heif(name: str) -> None:
    try:
        import pi_heif
    except ImportError as error:  # It has no wheels for the newest Pythons.
        why = "HEIC needs pi-heif, which is not installed; export the picture as JPEG or PNG"
        raise ScanError(name, Message("missing_library", why)) from error
    if "HEIF" not in Image.OPEN:
        pi_heif.register_heif_opener()


def _tiff_tags(image: ImageFile) -> dict[int, Any]:
    return dict(getattr(image, "tag_v2", {}))


def _load_pages(source: Source, pages: Sequence[int]) -> Iterator[tuple[Pixels, dict[int, Any]]]:
    """Each page's values at their own depth, with its TIFF tags."""
    with _opened(source) as image:
        for page in pages:
            image.seek(page)
            tags = _tiff_tags(image)
            if image.mode.startswith(("I", "F")):
                pixels = _deep_grey(source.name, image, tags)
            elif _has_deep_colour(image, tags):
                pixels = _deep_colour(source, page)
            elif tags.get(Tag.SampleFormat) == (2,):
                pixels = np.asarray(image).view(np.int8)
            else:
                pixels = _eight_bits(image)
            yield pixels, tags


def _eight_bits(image: Image.Image) -> Pixels:
    """The pixels as grey, RGB or RGBA. RGB whose channels are all equal is given as grey."""
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    if mode == "RGB" and (grey := _equal_channels(image)) is not None:
        return grey
    channels = () if mode == "L" else (len(mode),)
    pixels = np.empty((image.height, image.width, *channels), np.uint8)
    for rows, strip in _strips(image):
        pixels[rows] = strip
    return pixels


def _equal_channels(image: Image.Image) -> Pixels | None:
    """One channel of an RGB picture, or None if they differ. Many films are saved in this way."""
    grey = np.empty((image.height, image.width), np.uint8)
    for rows, strip in _strips(image):
        words = np.frombuffer(strip.tobytes("raw", "RGBX"), "<u4").reshape(strip.size[::-1])
        if np.bitwise_or.reduce(words ^ (words >> 8), axis=None) & 0xFFFF:
            return None
        grey[rows] = words  # The cast keeps the lowest byte.
    return grey


def _strips(image: Image.Image) -> Iterator[tuple[slice, Image.Image]]:
    """Pillow copies its pixels twice to hand them over, so a large picture is taken in strips."""
    step = _PIXELS_A_STRIP // (image.width or 1) + 1
    for top in range(0, image.height, step):
        bottom = min(top + step, image.height)
        yield slice(top, bottom), image.crop((0, top, image.width, bottom))


def _deep_grey(name: str, image: ImageFile, tags: dict[int, Any]) -> Pixels:
    pixels = np.asarray(image)
    if image.mode == "F" and not np.isfinite(pixels).all():
        why = "some pixels are not finite numbers; export it as a 16-bit picture"
        raise ScanError(name, Message("not_finite", why))
    if image.mode == "I" and tags.get(Tag.SampleFormat, (1,)) == (1,):
        return pixels.view(np.uint32)  # Pillow has only signed 32-bit pictures.
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _raw_mode(arguments: Any) -> str:
    """How a tile's bytes are laid out, such as `RGB;16B`: its first argument, or its only one."""
    return arguments if isinstance(arguments, str) else arguments[0]


def _has_deep_colour(image: ImageFile, tags: dict[int, Any]) -> bool:
    if image.format == "PNG":
        return _raw_mode(image.tile[0].args).endswith(";16B")
    return 16 in tags.get(Tag.BitsPerSample, ())


def _deep_colour(source: Source, page: int) -> Pixels:
    """Pillow keeps one byte of each 16-bit colour sample, so ask for each byte in turn."""

    def load_as(raw_mode: str) -> Pixels:
        with _opened(source) as image:
            image.seek(page)
            is_tiff = image.format == "TIFF"
            image.tile = [
                tile._replace(args=(raw_mode, *tile.args[1:]) if is_tiff else raw_mode)  # type: ignore[index]
                for tile in image.tile
            ]
            return np.asarray(image)

    with _opened(source) as image:
        image.seek(page)
        layout = re.fullmatch(r"(RGB[AX]?|LA);16([BLN])", _raw_mode(image.tile[0].args))
        in_planes = _tiff_tags(image).get(Tag.PlanarConfiguration) == 2
        is_apng = image.format == "PNG" and getattr(image, "is_animated", False)
        if not layout or in_planes or is_apng:
            why = "this layout of 16-bit colour cannot be read; save it as grey or plain RGB"
            raise ScanError(source.name, Message("unsupported_encoding", why))
    channels, byte_order = layout.groups()
    if channels == "LA":  # Its four bytes a pixel fit one 8-bit RGBA pixel.
        return load_as("RGBA").view(">u2")[..., [0, 0, 0, 1]].astype(np.uint16)
    stored = np.stack([load_as(f"{channels};16B"), load_as(f"{channels};16L")], axis=-1)
    return stored.view({"B": ">u2", "L": "<u2", "N": "=u2"}[byte_order])[..., 0].astype(np.uint16)


def _exif_orientation(image: ImageFile) -> Orientation:
    """The EXIF orientation. If that cannot be read the picture stays as stored, as in viewers."""
    try:
        # The method of Pillow's PNG class would decode all pixels to look for EXIF.
        return Orientation.from_exif(Image.Image.getexif(image).get(Tag.Orientation))
    except (SyntaxError, ValueError, struct.error):
        return Orientation()


def _pages(name: str, image: ImageFile) -> Sequence[int]:
    """Pillow's numbers for the pictures that are frames of the scan."""
    if image.format in ("PNG", "WEBP"):
        count = getattr(image, "n_frames", 1)
        limits.check_frame_count(name, count)
        # An animated PNG may start with a stand-in for viewers that cannot animate.
        return range(1 if image.info.get("default_image") else 0, count)
    if image.format != "TIFF":
        return [image.tell()]  # A HEIC file opens at its primary picture.
    sizes = {}
    for number, page in enumerate(ImageSequence.Iterator(image)):
        limits.check_frame_count(name, number + 1)
        limits.check_frame_shape(name, (page.height, page.width))
        if not _tiff_tags(image).get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
            sizes[number] = page.size
    if len(set(sizes.values())) > 1:
        why = "its pages differ in size; save each page as a file of its own"
        raise ScanError(name, Message("mixed_sizes", why))
    return list(sizes) or [0]


def _stated_range(pixels: Pixels, tags: dict[int, Any]) -> tuple[float, float] | None:
    if pixels.dtype == np.uint8:
        return 0, 255
    return (0, 4095) if tags.get(Tag.BitsPerSample) == (12,) else None
