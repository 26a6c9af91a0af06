"""A DICOM file's attributes, read within limits and without its pixels."""

import math
import re
import zlib
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, BinaryIO, cast

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.source import DAMAGED, HEADER_CACHE, Source
from pleura.scans.streams import Inflated

_AFTER_META, _PIXEL_DATA = 0x00030000, 0x7FE00010
_MOST_CACHED_HEADERS = 2048
# Codes and numbers, whose meaning depends on no other attribute, such as the character set.
_CONTEXT_FREE_VRS = {"CS", "DS", "IS", "SS", "TM", "UI", "US"}
_LONGEST_CACHED_VALUE = 128
_tag, _standard_vr = cache(Tag), cache(dictionary_VR)


@dataclass(frozen=True, repr=False)
class Header:
    """A file's attributes, and what is needed to go on to its pixels."""

    source: Source
    """For a deflated file, the inflated bytes."""
    dataset: Dataset
    syntax: uid.UID
    sop_class: uid.UID
    pixels_at: int | None
    """Where the Pixel Data element starts."""

    @cached_property
    def stated_frames(self) -> float:
        """The Number of Frames attribute. The file may hold fewer."""
        return max([1, *numbers(self.dataset, "NumberOfFrames")])

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of a stored frame."""
        (rows,), (columns,) = values(self.dataset, "Rows"), values(self.dataset, "Columns")
        return rows, columns

    def group(self, frame: int, keyword: str) -> Dataset:
        """A frame's functional group, else the shared one, else the top-level attributes."""
        per_frame, shared = self._functional_groups
        for groups in [per_frame[frame], *shared] if per_frame else shared:
            if groups.get(keyword):
                return groups[keyword][0]
        return self.dataset

    @cached_property
    def _functional_groups(self) -> tuple[list[Dataset], list[Dataset]]:
        return (
            values(self.dataset, "PerFrameFunctionalGroupsSequence"),
            values(self.dataset, "SharedFunctionalGroupsSequence"),
        )


class _LimitedReader:
    """Keeps a damaged length, or endless nesting, from taking all memory or time."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self.name = name
        self._stream = stream
        self._reads = 0
        self._place = stream.tell()  # Asking a file is a system call, and pydicom asks often.

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = self._stream.seek(offset, whence)
        return self._place

    def read(self, size: int) -> bytes:
        self._reads += 1
        if self._reads > limits.MAX_HEADER_READS or self._place + size > limits.MAX_HEADER_BYTES:
            raise ScanError(self.name, limits.HEADER_TOO_LARGE)
        content = self._stream.read(size)
        self._place += len(content)
        return content


def read_header(source: Source, *, up_to: int = _PIXEL_DATA) -> Header:
    """The attributes before the tag `up_to`."""
    parsed, key = HEADER_CACHE.get(), (source.name, source.version, up_to)
    if parsed and key in parsed:
        return replace(parsed[key], source=source)
    header = _parse(source, up_to)
    is_plain_file = source.version and header.source is source
    if parsed is not None and is_plain_file and len(parsed) < _MOST_CACHED_HEADERS:
        parsed[key] = header
    return header


def _parse(source: Source, up_to: int) -> Header:
    with hiding_header_values(source.name):
        if source.format != "DICOM":
            raise ScanError(source.name, DAMAGED)
        with source.opened() as stream:
            read_preamble(stream, force=True)
            meta, _ = _read_attributes(source.name, stream, _AFTER_META, uid.ExplicitVRLittleEndian)
            start = stream.tell()
            syntax = uid.UID(text(meta, "TransferSyntaxUID") or _guess_syntax(stream.read(6)))
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            source = source.through(Inflated, start, -zlib.MAX_WBITS)
            start, syntax = 0, uid.ExplicitVRLittleEndian
        with source.opened() as stream:
            stream.seek(start)
            dataset, last = _read_attributes(source.name, stream, up_to, syntax)
            pixels_at = stream.tell() if last == _PIXEL_DATA else None
        sop_class = text(dataset, "SOPClassUID") or text(meta, "MediaStorageSOPClassUID")
        return Header(source, dataset, syntax, uid.UID(sop_class), pixels_at)


@contextmanager
def hiding_header_values(name: str) -> Iterator[None]:
    """Turn any failure into a `ScanError` without its cause, which may quote the header."""
    try:
        yield
    except ScanError as error:
        raise error from None
    except Exception:  # pydicom parses a value when it is first used, with any kind of error.
        raise ScanError(name, DAMAGED) from None


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute's values: none if it is absent or empty."""
    tag = _tag(keyword)
    try:
        if (element := dataset.get_item(tag)) is None:
            return []
        if isinstance(element, RawDataElement) and element.length <= _LONGEST_CACHED_VALUE:
            vr = element.VR or _standard_vr(keyword)
            if vr in _CONTEXT_FREE_VRS:
                return list(_converted(keyword, vr, element.value, element.is_little_endian))
        return _as_list(dataset[tag].value)
    except AttributeError:  # Its type depends on another attribute, which is absent.
        return []


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """An optional attribute's values as numbers: none unless all are finite."""
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as DICOM writes it, without its padding. Empty if it is absent."""
    return "\\".join(map(str, values(dataset, keyword))).strip(" \0")


@lru_cache(maxsize=4096)  # The slices of a series repeat most values, and converting one is slow.
def _converted(keyword: str, vr: str, data: bytes, little_endian: bool) -> list[Any]:
    raw = RawDataElement(_tag(keyword), vr, len(data), data, 0, False, little_endian)
    return _as_list(convert_raw_data_element(raw).value)


def _as_list(value: object) -> list[Any]:
    if isinstance(value, MutableSequence):
        return list(value)
    return [] if value is None or value == "" else [value]


def _guess_syntax(first_element: bytes) -> str:
    if not re.fullmatch(rb"[A-Z]{2}", first_element[4:]):
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if first_element[0] else uid.ExplicitVRBigEndian


def _read_attributes(
    name: str, stream: BinaryIO, up_to: int, syntax: uid.UID
) -> tuple[Dataset, int]:
    """The public attributes and the last tag met. pydicom corrects a wrong claim of implicit VR."""
    last = 0

    def is_past_the_end(tag: int, vr: str | None, length: int) -> bool:
        nonlocal last
        last = int(tag)  # pydicom's tags compare slowly.
        return last >= up_to or last == length == 0  # A failed copy leaves a run of zeros.

    implicit = syntax == uid.ImplicitVRLittleEndian
    little_endian = syntax != uid.ExplicitVRBigEndian
    limited = cast(BinaryIO, _LimitedReader(name, stream))
    parsed = read_dataset(limited, implicit, little_endian, stop_when=is_past_the_end)
    # Private attributes, which have odd group numbers, are most of a header and are never used.
    public = Dataset({tag: element for tag, element in parsed.items() if not tag & 0x00010000})
    public.set_original_encoding(
        parsed.original_encoding[0], little_endian, parsed.original_character_set
    )
    return public, last
