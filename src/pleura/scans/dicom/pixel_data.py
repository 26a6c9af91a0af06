"""The stored values of a DICOM file's frames. Only those that are asked for are decoded.

Decoders are named, never left to pydicom's choice: that would be GDCM where it is installed,
which ends the whole process on some damaged data.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO, Self

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space

from pleura.errors import Message, ScanError
from pleura.scans import limits
from pleura.scans.dicom.header import Header, text, values
from pleura.scans.grey import Pixels
from pleura.scans.source import DAMAGED, Source
from pleura.scans.streams import Joined, Span

_JPEG = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
SYNTAXES = (*_JPEG, uid.JPEG2000Lossless, uid.JPEG2000, uid.RLELossless)

_JPEG_2000_START = b"\xff\x4f\xff\x51"
_FRAME_STARTS = (b"\xff\xd8\xff", _JPEG_2000_START, b"\x00\x00\x00\x0cjP  ")
"""Of JPEG and JPEG-LS, of JPEG 2000, and of JPEG 2000 in a JP2 box."""

# The second bytes of JPEG's markers.
_DCT, _LOSSLESS, _JPEG_LS = (0xC0, 0xC1, 0xC2), 0xC3, 0xF7
_END_OF_IMAGE = b"\xff\xd9"
_MOST_RLE_GROWTH = 3  # Runs of one byte double a frame. The rest is for padding.
# Shares of a frame that are grey.
_HARDLY_GREY, _PLAINLY_GREY = 0.02, 0.2

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_SAMPLES = {
    **dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1),
    **dict.fromkeys(("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3),
}


@dataclass(frozen=True, repr=False)
class PixelData:
    """Where a file's frames lie, and how they are stored."""

    header: Header
    options: dict[str, Any]
    """How a frame is stored, in the words of pydicom's decoders."""
    count: int
    start: int
    fragments: Sequence[Sequence[Span]] = ()
    """Where each frame's fragments lie, if the frames are compressed."""

    @classmethod
    def of(cls, header: Header) -> Self:
        """Find a file's frames, and check that it is whole and within the limits."""
        name, dataset = header.source.name, header.dataset
        if header.syntax not in (*uid.UncompressedTransferSyntaxes, *SYNTAXES):
            known = header.syntax.name if header.syntax in uid.AllTransferSyntaxes else "unknown"
            template = "its compression ({compression}) cannot be read; export it uncompressed"
            raise ScanError(name, Message("unsupported_encoding", template, compression=known))
        stated = int(header.stated_frames)
        limits.check_frame_count(name, stated)
        limits.check_frame_shape(name, header.shape)
        with header.source.opened() as stream:
            vr, length = _seek_pixels(header, stream)
            start, options = stream.tell(), _options(header, vr)
            if header.syntax.is_compressed:
                fragments = _by_frame(header, stream, stated)
                count = len(fragments)
            else:
                fragments, count = [], _count_native(name, stream, length, stated, options)
        limits.check_frame_count(name, count)
        if not count or len(values(dataset, "PerFrameFunctionalGroupsSequence")) not in (0, count):
            raise ScanError(name, DAMAGED)
        return cls(header, options, count, start, fragments)

    def stored(self, indices: Sequence[int]) -> Iterator[Pixels]:
        """The frames' stored values, with YBR turned into RGB."""
        syntax = self.header.syntax
        with self.header.source.opened() as stream:
            for index in indices:
                if self.fragments:
                    data = b"".join(_read(stream, span) for span in self.fragments[index])
                    pixels = _decompress(data, syntax, self.options)
                else:
                    stream.seek(self.start)
                    options: dict[str, Any] = self.options | {"number_of_frames": self.count}
                    options["view_only"] = True  # Spares a copy.
                    samples, _ = get_decoder(syntax).as_array(stream, index=index, **options)
                    pixels = _as_rgb(samples, options)
                yield pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def embedded_video(header: Header) -> Source:
    """The MPEG stream that a file's fragments hold between them."""
    with header.source.opened() as stream:
        _seek_pixels(header, stream)
        spans = _fragments(header.source.name, stream)
    return header.source.through(Joined, spans)


def _decompress(data: bytes, syntax: uid.UID, options: dict[str, Any]) -> Pixels:
    """Decode a frame to grey or RGB, once its own size is known to match the header's."""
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
    return _as_rgb(pixels, options)


def _as_rgb(samples: Pixels, options: dict[str, Any]) -> Pixels:
    """Decoded samples, with YCbCr turned into RGB. Grey ones are returned as they are."""
    # A JPEG 2000 decoder undoes YBR_ICT and YBR_RCT itself.
    says_ybr = options["photometric_interpretation"].startswith("YBR_FULL")
    return _with_colour_space_checked(partial(_converted, samples), says_ybr)


def _converted(samples: Pixels, is_ybr: bool) -> Pixels:
    return convert_color_space(samples, "YBR_FULL", "RGB") if is_ybr else samples


def _with_colour_space_checked(decode: Callable[[bool], Pixels], is_ybr: bool) -> Pixels:
    """Decode in the stated colour space, or in the other if only that gives a mostly grey picture.

    Programs that recompress often leave the wrong colour space in the header. A scan is largely
    grey or black, and in the wrong colour space none of it is.
    """
    as_stated = decode(is_ybr)
    if as_stated.ndim == 2 or as_stated.dtype != np.uint8 or _grey_share(as_stated) > _HARDLY_GREY:
        return as_stated
    other = decode(not is_ybr)
    return other if _grey_share(other) > _PLAINLY_GREY else as_stated


def _grey_share(colours: Pixels) -> float:
    """The share of grey pixels. Middle grey is not counted, being alike in both colour spaces."""
    down, across = (max(1, side // 32) for side in colours.shape[:2])
    red, green, blue = colours[::down, ::across].astype(np.int16).transpose(2, 0, 1)
    return float(np.mean((abs(red - green) + abs(blue - green) <= 6) & (abs(green - 128) > 16)))


def _check_size(shape: tuple[int, ...], samples: int, options: dict[str, Any]) -> None:
    if shape != (options["rows"], options["columns"]) or samples != options["samples_per_pixel"]:
        raise ValueError("the frame is not of the stated size")


def _jpeg(data: bytes, options: dict[str, Any]) -> Pixels:
    """Decode by the JPEG process that the data names, which may not be the transfer syntax's."""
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

        pixels = _as_rgb(imagecodecs.jpegls_decode(data), options)
    else:
        pixels = _as_rgb(_with_libjpeg(data, precision, samples), options)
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
    """Decode 8-bit JPEG. Its own markers give the colour space, or else the DICOM header does."""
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
    return _with_colour_space_checked(decode, is_ybr and not marked_rgb)


def _seek_pixels(header: Header, stream: BinaryIO) -> tuple[str, int]:
    """Move to the value of Pixel Data, and give its VR and length."""
    stream.seek((header.pixels_at or 0) + 4)
    implicit, little_endian = header.dataset.original_encoding
    vr = "OW" if implicit else stream.read(4)[:2].decode()
    return vr, struct.unpack("<L" if little_endian else ">L", stream.read(4))[0]


def _options(header: Header, vr: str) -> dict[str, Any]:
    """The Image Pixel attributes as options for pydicom's decoders, with the usual defaults."""

    def stated(keyword: str, default: int) -> int:
        (value,) = values(header.dataset, keyword) or [0]
        return value or default

    bits = stated("BitsAllocated", 0)
    options: dict[str, Any] = {
        "rows": header.shape[0],
        "columns": header.shape[1],
        "bits_allocated": bits,
        "bits_stored": stated("BitsStored", bits),
        "samples_per_pixel": stated("SamplesPerPixel", 1),
        "planar_configuration": stated("PlanarConfiguration", 0),
        "pixel_representation": stated("PixelRepresentation", 0),
        "photometric_interpretation": text(header.dataset, "PhotometricInterpretation"),
        "number_of_frames": 1,
        "pixel_keyword": "PixelData",
        "pixel_vr": vr,
        "as_rgb": False,  # `_as_rgb` converts, since the header may be wrong.
    }
    if not (
        0 < options["bits_stored"] <= options["bits_allocated"] <= 32
        and options["samples_per_pixel"] == _SAMPLES.get(options["photometric_interpretation"])
        and options["rows"] * options["columns"]
    ):
        raise ScanError(header.source.name, DAMAGED)
    return options


def _count_native(
    name: str, stream: BinaryIO, length: int, stated: int, options: dict[str, Any]
) -> int:
    """The stated count, or less if the element is whole and holds exactly that many frames."""
    sample_bits = options["rows"] * options["columns"] * options["bits_allocated"]
    samples = options["samples_per_pixel"]
    if options["photometric_interpretation"] == "YBR_FULL_422":
        if 8 * length < 3 * sample_bits * stated:
            samples = 2
        else:  # Decompressed by a program that left the attribute as it was.
            options["photometric_interpretation"] = "YBR_FULL"
    held, spare_bits = divmod(8 * length, samples * sample_bits)
    count = min(stated, held)
    if not count or (held < stated and spare_bits > 8):
        raise ScanError(name, DAMAGED)
    _read(stream, (stream.tell() + count * samples * sample_bits // 8 - 1, 1))
    return count


def _fragments(name: str, stream: BinaryIO) -> list[Span]:
    """The items after the offset table. That is often empty or wrong, so it is not used."""
    spans: list[Span] = []
    while (item := stream.read(8)).startswith(_ITEM) and len(spans) <= limits.MAX_FRAGMENTS:
        spans.append((stream.tell(), int.from_bytes(item[4:], "little")))
        stream.seek(sum(spans[-1]))
    if not item.startswith(_END_OF_ITEMS) or len(spans) < 2:
        raise ScanError(name, DAMAGED)
    return spans[1:]


def _by_frame(header: Header, stream: BinaryIO, stated: int) -> list[list[Span]]:
    spans = _fragments(header.source.name, stream)
    if len(spans) == stated or header.syntax == uid.RLELossless:
        return [[span] for span in spans]
    frames: list[list[Span]] = []
    for span in spans:
        if not frames or _read(stream, (span[0], min(span[1], 8))).startswith(_FRAME_STARTS):
            frames.append([])
        frames[-1].append(span)
    return frames


def _read(stream: BinaryIO, span: Span) -> bytes:
    stream.seek(span[0])
    data = stream.read(span[1])
    if len(data) < span[1]:
        raise EOFError
    return data
