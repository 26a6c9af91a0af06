"""One compressed DICOM frame to its stored values, and colour samples to RGB.

Decoders are named, never left to pydicom's choice: that would be GDCM where it is installed,
which ends the whole process on some damaged data.
"""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space

from pleura.scans.grey import Pixels

_JPEG = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
SYNTAXES = (*_JPEG, uid.JPEG2000Lossless, uid.JPEG2000, uid.RLELossless)

_JPEG_2000_START = b"\xff\x4f\xff\x51"
FRAME_STARTS = (b"\xff\xd8\xff", _JPEG_2000_START, b"\x00\x00\x00\x0cjP  ")
"""Of JPEG and JPEG-LS, of JPEG 2000, and of JPEG 2000 in a JP2 box."""

# The second bytes of JPEG's markers.
_DCT, _LOSSLESS, _JPEG_LS = (0xC0, 0xC1, 0xC2), 0xC3, 0xF7
_END_OF_IMAGE = b"\xff\xd9"
_MOST_RLE_GROWTH = 3  # Runs of one byte double a frame. The rest is for padding.
# Shares of a frame that are grey.
_HARDLY_GREY, _PLAINLY_GREY = 0.02, 0.2


def decompress(data: bytes, syntax: uid.UID, options: dict[str, Any]) -> Pixels:
    """Grey or RGB. The frame's own size is checked first, as the limits saw only DICOM's."""
    if syntax in _JPEG:
        return _jpeg(data, options)
    if syntax == uid.RLELossless:
        plugin, samples = "pydicom", options["rows"] * options["columns"]
        bits = samples * options["samples_per_pixel"] * options["bits_allocated"]
        if len(data) > _MOST_RLE_GROWTH * bits // 8 + 1024:
            raise ValueError("the frame is too long for its size")
    else:  # DICOM allows no JP2 box, but some files have one.
        plugin, data = "pillow", data[data.index(_JPEG_2000_START) :]
        with Image.open(BytesIO(data), formats=["JPEG2000"]) as image:
            _check_size((image.height, image.width), len(image.getbands()), options)
    pixels, _ = get_decoder(syntax).as_array(
        encapsulate([data]), index=0, decoding_plugin=plugin, **options
    )
    return as_rgb(pixels, options)


def as_rgb(samples: Pixels, options: dict[str, Any]) -> Pixels:
    """Decoded samples, with YCbCr turned into RGB. Grey ones are returned as they are."""
    return _in_true_colours(lambda is_ybr: _converted(samples, is_ybr), _says_ybr(options))


def _says_ybr(options: dict[str, Any]) -> bool:
    """A JPEG 2000 decoder undoes YBR_ICT and YBR_RCT itself."""
    return bool(options["photometric_interpretation"].startswith("YBR_FULL"))


def _converted(samples: Pixels, is_ybr: bool) -> Pixels:
    return convert_color_space(samples, "YBR_FULL", "RGB") if is_ybr else samples


def _in_true_colours(decode: Callable[[bool], Pixels], is_ybr: bool) -> Pixels:
    """Programs that recompress often leave the wrong colour space in the header.

    A scan is largely grey or black, and in the wrong colour space none of it is.
    """
    told = decode(is_ybr)
    if told.ndim == 2 or told.dtype != np.uint8 or _grey_share(told) > _HARDLY_GREY:
        return told
    other = decode(not is_ybr)
    return other if _grey_share(other) > _PLAINLY_GREY else told


def _grey_share(colours: Pixels) -> float:
    """Middle grey is left out, since it is the same in both colour spaces."""
    down, across = (max(1, side // 32) for side in colours.shape[:2])
    red, green, blue = colours[::down, ::across].astype(np.int16).transpose(2, 0, 1)
    return float(np.mean((abs(red - green) + abs(blue - green) <= 6) & (abs(green - 128) > 16)))


def _check_size(shape: tuple[int, ...], samples: int, options: dict[str, Any]) -> None:
    if shape != (options["rows"], options["columns"]) or samples != options["samples_per_pixel"]:
        raise ValueError("the frame is not of the stated size")


def _jpeg(data: bytes, options: dict[str, Any]) -> Pixels:
    """By the process that the data names, which is not always that of the transfer syntax."""
    at = 2
    while (process := data[at + 1]) not in (*_DCT, _LOSSLESS, _JPEG_LS):
        at += 1 if process == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    precision, samples = data[at + 4], data[at + 9]
    shape = tuple(int.from_bytes(data[start : start + 2]) for start in (at + 5, at + 7))
    _check_size(shape, samples, options)
    if process in _DCT and precision == 8:
        pixels = _with_pillow(data, options)
    elif process == _JPEG_LS:
        import imagecodecs

        pixels = as_rgb(imagecodecs.jpegls_decode(data), options)
    else:
        pixels = as_rgb(_with_libjpeg(data, precision, samples), options)
    _check_size(pixels.shape[:2], samples, options)
    # JPEG has no signed values, so the sign is the highest of the stored bits.
    spare = 8 * pixels.itemsize - min(precision, options["bits_stored"])
    kind = "i" if options["pixel_representation"] else "u"
    return (pixels << spare).view(f"{kind}{pixels.itemsize}") >> spare


def _with_libjpeg(data: bytes, precision: int, samples: int) -> Pixels:
    """Lossless and 12-bit JPEG."""
    # Not `jpeg_decode`, which passes damaged data on to a decoder that can end the process.
    from imagecodecs import jpeg8_decode

    space = "RGB" if samples == 3 else "GRAYSCALE"  # The same in and out converts nothing.
    decode = partial(jpeg8_decode, colorspace=space, outcolorspace=space)
    pixels: Pixels = decode(data)
    # Where the data runs out, libjpeg silently fills in middle grey. More data would change that.
    if (pixels[-1, -1] == 2 ** (precision - 1)).all():
        longer = data[: data.rindex(_END_OF_IMAGE)] + b"\x55" * len(data) + _END_OF_IMAGE
        if not np.array_equal(decode(longer), pixels):
            raise EOFError
    return pixels


def _with_pillow(data: bytes, options: dict[str, Any]) -> Pixels:
    """The JPEG's own markers tell its colour space, else DICOM does."""
    with Image.open(BytesIO(data), formats=["JPEG"]) as image:
        if image.mode == "L":
            return np.asarray(image)
        names = bytes(layer[0] for layer in getattr(image, "layer", []))
        transform = 1 if "jfif" in image.info else image.info.get("adobe_transform")
    marked_rgb = transform == 0 or (transform is None and names == b"RGB")

    def decode(is_ybr: bool) -> Pixels:
        with Image.open(BytesIO(data), formats=["JPEG"]) as image:
            if not is_ybr and not marked_rgb:
                image.draft("YCbCr", image.size)  # That is, convert nothing.
            return _converted(np.asarray(image), is_ybr and marked_rgb)

    is_ybr = bool(transform) or options["photometric_interpretation"] != "RGB"
    return _in_true_colours(decode, is_ybr and not marked_rgb)
