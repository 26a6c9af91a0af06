"""PNG, JPEG, TIFF, BMP, WebP and HEIC, through Pillow. Pages or an animation make a clip."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.colour import ColourNote
from pleura.scans.grey import Pixels, infer_range, to_grey
from pleura.scans.orientation import Orientation
from pleura.scans.scan import Frames, Scan
from pleura.scans.source import Source
from pleura.scans.still_pixels import load_pages, open_still, tiff_tags

_THUMBNAIL_OR_MASK = 0b101  # Bits of a TIFF page's NewSubfileType.


def read_still(source: Source, plugin: str) -> Scan:
    """Read a file for which `identify` gave `plugin`."""
    with open_still(source, plugin) as image:
        # Pillow itself turns a TIFF.
        orientation = Orientation() if plugin == "TIFF" else _exif_orientation(image)
        pages = _pages(source.name, image)
        image.seek(pages[0])
        shape = orientation.upright_shape((image.height, image.width))
        tags = tiff_tags(image)
        stored_shape = (
            tags.get(Tag.ImageLength, image.height),
            tags.get(Tag.ImageWidth, image.width),
        )
        frame_rate = _frame_rate(image) if len(pages) > 1 and plugin != "TIFF" else None

    note = ColourNote(len(pages))

    @cache
    def clip_range() -> tuple[float, float]:
        return infer_range(pixels for pixels, _ in load_pages(source, plugin, pages))

    def decode(indices: Sequence[int]) -> Frames:
        limits.check_pixels_at_once(source.name, len(indices), shape)
        frames = np.empty((len(indices), *shape), np.float32)
        loaded = load_pages(source, plugin, [pages[index] for index in indices])
        for index, frame, (pixels, page_tags) in zip(indices, frames, loaded, strict=True):
            black, white = _stated_range(pixels, page_tags) or (
                clip_range() if len(pages) > 1 else infer_range([pixels])
            )
            if note.wants(index):
                note.take(pixels, white)
            # Pillow inverts min-is-white only up to 8 bits.
            if page_tags.get(Tag.PhotometricInterpretation) == 0 and pixels.itemsize > 1:
                black, white = white, black
            grey = orientation.upright(to_grey(pixels, black, white))
            if len(indices) == 1 and grey.shape == shape:  # Spares a full-size film a copy.
                return np.ascontiguousarray(grey)[None]
            frame[:] = grey
        return frames

    return Scan(
        name=source.name,
        frame_count=len(pages),
        shape=shape,
        stored_shape=stored_shape,
        decode=decode,
        frame_rate=frame_rate,
        colour=note.reader(decode),
    )


def _exif_orientation(image: ImageFile) -> Orientation:
    """As stored if the EXIF cannot be read, which is how viewers show such a picture."""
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
        if not tiff_tags(image).get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
            sizes[number] = page.size
    if len(set(sizes.values())) > 1:
        raise ScanError(name, "its pages differ in size; save each page as a file of its own")
    return list(sizes) or [0]


def _frame_rate(animation: ImageFile) -> float | None:
    animation.load()  # WebP tells a frame's duration only now.
    milliseconds = animation.info.get("duration")
    return 1000 / milliseconds if milliseconds else None


def _stated_range(pixels: Pixels, tags: dict[int, Any]) -> tuple[float, float] | None:
    if pixels.dtype == np.uint8:
        return 0, 255
    return (0, 4095) if tags.get(Tag.BitsPerSample) == (12,) else None
