"""Modality, VOI and palette look-up tables.

pydicom's own functions wrap indices past 255 in an 8-bit table, ignore a palette's byte order,
and expand a segmented palette without bound.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydicom import Dataset

from pleura.scans.dicom.header import values
from pleura.scans.grey import Pixels, infer_range, to_grey

_DISCRETE, _LINEAR, _INDIRECT = range(3)


@dataclass(frozen=True)
class LookupTable:
    entries: Pixels
    first: int
    """The value that maps to the first entry."""
    white: float

    @classmethod
    def of(cls, item: Dataset, little_endian: bool, *, signed: bool, colour: str = "") -> Self:
        """An item of a LUT sequence, or one `colour` of a palette."""
        stem = f"{colour}PaletteColorLookupTable" if colour else "LUT"
        count, first, bits = values(item, f"{stem}Descriptor")
        count = count % 2**16 or 2**16
        segmented = f"{stem}Data" not in item
        data = item[f"Segmented{stem}Data" if segmented else f"{stem}Data"].value
        if isinstance(data, bytes):
            data = np.frombuffer(data, "<u2" if little_endian else ">u2")
        entries = np.array(data, ndmin=1).astype("<u2")
        if bits == 8 and (segmented or len(entries) < count):  # Two entries to a word.
            entries = entries.view(np.uint8)
        entries = (_expanded(entries, count) if segmented else entries)[:count]
        if len(entries) < count:
            raise ValueError("the table is cut short")
        # Tables often claim 16 bits and use fewer, or the reverse.
        greatest = int(entries.max())
        white: float
        if colour:  # One colour of a palette may well be dim.
            white = 2**bits - 1 if bits < 16 and greatest < 2**bits else infer_range([entries])[1]
        else:
            white = 2 ** max(min(bits, 8), (greatest - 1).bit_length()) - 1
        return cls(entries, as_signed(first) if signed else first, white)

    def __call__(self, pixels: Pixels) -> Pixels:
        places = np.clip(pixels.astype(np.float64) - self.first, 0, len(self.entries) - 1)
        return self.entries[np.rint(places).astype(np.intp)]


def as_signed(word: int) -> int:
    """For a value that is signed as the pixels are, but which files store either way."""
    return word - 2**16 if word >= 2**15 else word


def grey_palette(dataset: Dataset, little_endian: bool, *, signed: bool) -> LookupTable:
    """From an index to the grey of its colour."""
    tables = [
        LookupTable.of(dataset, little_endian, signed=signed, colour=colour)
        for colour in ("Red", "Green", "Blue")
    ]
    colours = np.stack([table.entries for table in tables], axis=-1)
    white = max(table.white for table in tables)
    return LookupTable(to_grey(colours[None], 0, white)[0], tables[0].first, 1)


def _expanded(data: Pixels, count: int) -> Pixels:
    """A segmented table in full, as in PS3.3 C.7.9.2."""
    entries: list[int] = []

    def expand(at: int, *, may_refer: bool) -> int:
        """Add the segment at `at`, and give where the next starts."""
        kind, length = data[at : at + 2].tolist()
        if length and kind == _DISCRETE:
            entries.extend(data[at + 2 : at + 2 + length].tolist())
            return at + 2 + length
        if length and kind == _LINEAR:
            ramp = np.linspace(entries[-1], data[at + 2], length + 1)[1:]
            entries.extend(np.rint(ramp).astype(int).tolist())
            return at + 3
        if length and kind == _INDIRECT and may_refer:
            end = at + 2 + 4 // data.itemsize
            copied = int.from_bytes(data[at + 2 : end].tobytes(), "little") // data.itemsize
            for _ in range(length):
                if len(entries) < count:
                    copied = expand(copied, may_refer=False)
            return end
        raise ValueError("an unknown kind of segment")

    at = 0
    while len(entries) < count:
        at = expand(at, may_refer=True)
    return np.array(entries, np.uint16)
