"""Where each frame's bytes are in a DICOM file, so that only those wanted are read."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.dicom.compression import FRAME_STARTS, SYNTAXES, as_rgb, decompress
from pleura.scans.dicom.header import Header, numbers, text, values
from pleura.scans.dicom.streams import Span, joined
from pleura.scans.grey import Pixels
from pleura.scans.source import DAMAGED, Source

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_SAMPLES = {
    **dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1),
    **dict.fromkeys(("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3),
}


@dataclass(frozen=True, repr=False)
class PixelData:
    header: Header
    options: dict[str, Any]
    """How a frame is stored, in the words of pydicom's decoders."""
    count: int
    start: int
    fragments: Sequence[Sequence[Span]] = ()
    """Of each frame, if they are compressed."""

    @classmethod
    def of(cls, header: Header) -> Self:
        """Check the limits, and that the file is whole."""
        name, dataset = header.source.name, header.dataset
        if header.syntax not in (*uid.UncompressedTransferSyntaxes, *SYNTAXES):
            known = header.syntax.name if header.syntax in uid.AllTransferSyntaxes else "unknown"
            reason = f"its compression ({known}) cannot be read; export it uncompressed"
            raise ScanError(name, reason)
        stated = int(max([1, *numbers(dataset, "NumberOfFrames")]))
        limits.check_frame_count(name, stated)
        limits.check_frame_shape(name, (dataset.Rows, dataset.Columns))
        with header.source.opened() as stream:
            vr, length = _enter(header, stream)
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
                    pixels = decompress(data, syntax, self.options)
                else:
                    stream.seek(self.start)
                    options: dict[str, Any] = self.options | {"number_of_frames": self.count}
                    decoder = get_decoder(syntax)
                    samples, _ = decoder.as_array(stream, index=index, **options)
                    pixels = as_rgb(samples, options)
                yield pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def embedded_video(header: Header) -> Source:
    """The MPEG stream that a file's fragments hold between them."""
    with header.source.opened() as stream:
        _enter(header, stream)
        spans = _fragments(header.source.name, stream)
    return Source(header.source.name, lambda: joined(header.source.open_stream(), spans))


def _enter(header: Header, stream: BinaryIO) -> tuple[str, int]:
    """Move to the value of Pixel Data, and give its VR and length."""
    stream.seek((header.pixels_at or 0) + 4)
    implicit, little_endian = header.dataset.original_encoding
    vr = "OW" if implicit else stream.read(4)[:2].decode()
    return vr, struct.unpack("<L" if little_endian else ">L", stream.read(4))[0]


def _options(header: Header, vr: str) -> dict[str, Any]:
    options = as_pixel_options(
        header.dataset, number_of_frames=1, pixel_keyword="PixelData", pixel_vr=vr
    )
    options.pop("extended_offsets", None)
    options["as_rgb"] = False  # Left to us, since the header may be wrong.
    options["photometric_interpretation"] = text(header.dataset, "PhotometricInterpretation")
    defaults = {"samples_per_pixel": 1, "planar_configuration": 0, "pixel_representation": 0}
    for key, default in (defaults | {"bits_stored": options["bits_allocated"]}).items():
        options[key] = options.get(key) or default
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
        if not frames or _read(stream, (span[0], min(span[1], 8))).startswith(FRAME_STARTS):
            frames.append([])
        frames[-1].append(span)
    return frames


def _read(stream: BinaryIO, span: Span) -> bytes:
    stream.seek(span[0])
    data = stream.read(span[1])
    if len(data) < span[1]:
        raise EOFError
    return data
