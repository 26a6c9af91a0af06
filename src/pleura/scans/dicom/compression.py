"""One compressed DICOM frame to its stored values.

Decoders are named, never left to pydicom's choice: that would be GDCM where it is installed,
which ends the whole process on some damaged data.
"""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space

from pleura.errors import ScanError
from pleura.scans import limits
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


def decompress(name: str, data: bytes, syntax: uid.UID, options: dict[str, Any]) -> Pixels:
    """The size in the frame's own header is checked first, as the limits saw only DICOM's."""
    if syntax in _JPEG:
        return _jpeg(name, data, options)
    if syntax == uid.RLELossless:
        samples = options["rows"] * options["columns"] * options["samples_per_pixel"]
        if len(data) > _MOST_RLE_GROWTH * samples * options["bits_allocated"] // 8 + 1024:
            raise ValueError("the frame is too long for its size")
        return _with_pydicom(data, syntax, "pydicom", options)
    data = data[data.index(_JPEG_2000_START) :]  # DICOM allows no JP2 box, but some files have one.
    with Image.open(BytesIO(data), formats=["JPEG2000"]) as image:
        _check_size((image.height, image.width), len(image.getbands()), options)
    return _with_pydicom(data, syntax, "pillow", options)


def _check_size(shape: tuple[int, ...], samples: int, options: dict[str, Any]) -> None:
    if shape != (options["rows"], options["columns"]) or samples != options["samples_per_pixel"]:
        raise ValueError("the frame is not of the stated size")


def _jpeg(name: str, data: bytes, options: dict[str, Any]) -> Pixels:
    """By the process that the data names, which is not always that of the transfer syntax."""
    at = 2
    while (process := data[at + 1]) not in (*_DCT, _LOSSLESS, _JPEG_LS):
        at += 1 if process == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    precision, samples = data[at + 4], data[at + 9]
    shape = tuple(int.from_bytes(data[start : start + 2]) for start in (at + 5, at + 7))
    _check_size(shape, samples, options)
    if process in _DCT and precision == 8:
        pixels = _with_pillow(data, options)
    elif _END_OF_IMAGE not in data[-16:]:  # FFmpeg would make up the rest.
        raise EOFError
    elif process == _JPEG_LS and samples == 3:
        return _colour_jpeg_ls(name, data, options)
    else:
        pixels = _with_ffmpeg(data, "jpegls" if process == _JPEG_LS else "mjpeg", precision)
        if options["photometric_interpretation"].startswith("YBR"):
            pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
    _check_size(pixels.shape[:2], samples, options)
    # JPEG has no signed values, so the sign is the highest of the stored bits.
    spare = 8 * pixels.itemsize - min(precision, options["bits_stored"])
    kind = "i" if options["pixel_representation"] else "u"
    return (pixels << spare).view(f"{kind}{pixels.itemsize}") >> spare


def _colour_jpeg_ls(name: str, data: bytes, options: dict[str, Any]) -> Pixels:
    """FFmpeg lacks its usual form, in which the three samples of a pixel are coded together."""
    if "pyjpegls" not in get_decoder(uid.JPEGLSLossless).available_plugins:
        reason = "colour JPEG-LS needs a plug-in; run `pip install pyjpegls`, or export it as JPEG"
        raise ScanError(name, reason)
    return _with_pydicom(data, uid.JPEGLSLossless, "pyjpegls", options)


def _with_pydicom(data: bytes, syntax: uid.UID, plugin: str, options: dict[str, Any]) -> Pixels:
    decoder = get_decoder(syntax)
    return decoder.as_array(encapsulate([data]), index=0, decoding_plugin=plugin, **options)[0]


def _with_pillow(data: bytes, options: dict[str, Any]) -> Pixels:
    """Gives RGB. Where no marker tells the colour space libjpeg assumes YBR, but DICOM knows."""
    with Image.open(BytesIO(data), formats=["JPEG"]) as image:
        names = bytes(layer[0] for layer in getattr(image, "layer", []))
        marked = "jfif" in image.info or "adobe_transform" in image.info or names == b"RGB"
        if options["photometric_interpretation"] == "RGB" and not marked:
            image.draft("YCbCr", image.size)  # That is, convert nothing.
        return np.asarray(image)


def _with_ffmpeg(data: bytes, codec: str, precision: int) -> Pixels:
    import av

    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.options = {
        "max_pixels": str(limits.MAX_FRAME_PIXELS),
        "threads": "1",
        "err_detect": "explode",
    }
    (frame,) = decoder.decode(av.Packet(data))
    if frame.format.name not in ("gray", "gray16le", "gray16be", "rgb24", "bgr24", "gbrp"):
        raise ValueError("an unusual layout of samples")
    pixels = frame.to_ndarray(format="rgb24" if frame.format.is_rgb else None)
    return pixels >> 8 * pixels.itemsize - precision  # FFmpeg fills a sample from its top bit.
