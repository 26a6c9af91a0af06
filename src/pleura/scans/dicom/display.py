"""A DICOM frame's stored values to grey: modality transform, window, then one inversion.

Look-up tables are applied here because pydicom's functions wrap indices past 255 in an 8-bit
table, ignore a palette's byte order, and expand a segmented palette without bound.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from pydicom import Dataset, uid

from pleura.scans import grey
from pleura.scans.dicom.geometry import Layout
from pleura.scans.dicom.header import numbers, text, values
from pleura.scans.dicom.pixel_data import PixelData
from pleura.scans.grey import Pixels, infer_range, to_grey
from pleura.scans.scan import Picture

_DISCRETE, _LINEAR, _INDIRECT = range(3)

_FRAMES_TO_INFER_DEPTH = 5
_EXACT_FUNCTIONS = ("LINEAR_EXACT", "SIGMOID")


@dataclass(frozen=True)
class _LookupTable:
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
        return cls(entries, _as_signed(first) if signed else first, white)

    def __call__(self, pixels: Pixels) -> Pixels:
        places = np.clip(pixels.astype(np.float64) - self.first, 0, len(self.entries) - 1)
        return self.entries[np.rint(places).astype(np.intp)]


class Display:
    """How the frames of one file are shown."""

    def __init__(self, pixels: PixelData) -> None:
        self._pixels = pixels
        self._header, self._dataset = pixels.header, pixels.header.dataset
        self._photometric = pixels.options["photometric_interpretation"]
        self._bits = pixels.options["bits_stored"]
        self._signed = bool(pixels.options["pixel_representation"])
        little_endian = pixels.header.syntax != uid.ExplicitVRBigEndian
        self._table = partial(_LookupTable.of, little_endian=little_endian)

    def grey(self, stored: Pixels, frame: int, *, hounsfield: bool) -> Picture:
        """The whole stored frame, in [0, 1]."""
        if self._photometric == "PALETTE COLOR":
            return self._palette(stored)
        if stored.ndim == 3:
            return to_grey(stored, *self._stored_range(stored))
        shown = self._lung_window(stored, frame) if hounsfield else self._window(stored, frame)
        if self._padding:
            shown[self._is_padding(stored)] = 0
        return shown

    def is_hounsfield(self, frame: int) -> bool:
        """Whether a frame is in Hounsfield units: by the header if that is clear, else by value."""
        transform = self._transform(frame)
        unit = text(transform, "RescaleType").upper() or "HU"
        # Original CT slices are in Hounsfield units whatever Rescale Type says.
        original = text(self._dataset, "ImageType").startswith("ORIGINAL")
        if not self._photometric.startswith("MONO") or not (unit.startswith("H") or original):
            return False
        if self._rescale(frame)[1] <= grey.AIR_AND_LUNG[1]:
            return True
        (stored,) = self._pixels.stored([frame])
        return grey.looks_like_hounsfield(self._modality_values(stored, frame))

    def _transform(self, frame: int) -> Dataset:
        return self._header.group(frame, "PixelValueTransformationSequence")

    def _rescale(self, frame: int) -> tuple[float, float]:
        """The rescale slope and intercept. A damaged one raises, as the greys would be wrong."""
        transform = self._transform(frame)
        slope = float(text(transform, "RescaleSlope") or 1) or 1
        intercept = float(text(transform, "RescaleIntercept") or 0)
        if not abs(slope) + abs(intercept) < 1e30:
            raise ValueError("the rescale is not finite")
        return slope, intercept

    def _modality_values(self, stored: Pixels, frame: int) -> Pixels:
        if self._modality_table:
            return self._modality_table(stored)
        slope, intercept = self._rescale(frame)
        if (slope, intercept) == (1, 0):
            return stored
        return stored.astype(np.float64) * slope + intercept

    def _modality_range(self, stored_range: tuple[float, float], frame: int) -> list[float]:
        if self._modality_table:
            return [0, self._modality_table.white]
        return sorted(self._modality_values(np.array(stored_range, np.float64), frame).tolist())

    def _lung_window(self, stored: Pixels, frame: int) -> Picture:
        if not self._modality_table:
            slope, intercept = self._rescale(frame)
            if slope == 1 and abs(intercept) < 2**16:  # Moving the window spares a float64 copy.
                return grey.lung_window(stored, intercept)
        return grey.lung_window(self._modality_values(stored, frame))

    def _window(self, stored: Pixels, frame: int) -> Picture:
        measured = self._modality_values(stored, frame)
        voi = self._header.group(frame, "FrameVOILUTSequence")
        tables = values(voi, "VOILUTSequence")
        centres, widths = numbers(voi, "WindowCenter"), numbers(voi, "WindowWidth")
        function = text(voi, "VOILUTFunction")
        possible = self._modality_range(self._possible_range, frame)
        if tables:
            table = self._table(tables[0], signed=possible[0] < 0)
            measured, ends = table(measured), [0, table.white]
        elif not centres or not widths or widths[0] <= (0 if function in _EXACT_FUNCTIONS else 1):
            ends = self._modality_range(self._stored_range(stored), frame)
        elif function == "SIGMOID":
            measured, ends = np.tanh(2 * (measured - centres[0]) / widths[0]), [-1, 1]
        else:  # PS3.3 C.11.2.1.2: a plain LINEAR window ends one short of its width.
            ends = [centres[0] - widths[0] / 2, centres[0] + widths[0] / 2]
            ends[1] -= function != "LINEAR_EXACT"
            # Programs differ by a level in how they write the full range.
            if np.abs(np.subtract(ends, possible)).max() <= min(1, widths[0] / 128):
                ends = possible
        black, white = ends[::-1] if self._photometric == "MONOCHROME1" else ends
        if black == white:
            raise ValueError("the window is empty")
        return to_grey(measured, black, white)

    @property
    def _possible_range(self) -> tuple[float, float]:
        lowest = -(2 ** (self._bits - 1)) if self._signed else 0
        return lowest, lowest + 2**self._bits - 1

    def _stored_range(self, stored: Pixels) -> tuple[float, float]:
        """The range by Bits Stored, or by the values if they are signed or have 16 bits or more."""
        if self._bits < 16 and not self._signed:
            return self._possible_range
        return self._inferred_range([stored]) if self._pixels.count == 1 else self._clip_range

    @cached_property
    def _clip_range(self) -> tuple[float, float]:
        spread = np.linspace(0, self._pixels.count - 1, _FRAMES_TO_INFER_DEPTH).astype(int)
        return self._inferred_range(list(self._pixels.stored(sorted(set(spread.tolist())))))

    def _inferred_range(self, frames: list[Pixels]) -> tuple[float, float]:
        if self._padding:
            frames = [np.where(self._is_padding(stored), 0, stored) for stored in frames]
        opening = Layout.of(self._header, 0, lambda: frames[0]).opening
        return infer_range(
            [stored[opening.inside][None] for stored in frames] if opening else frames
        )

    @cached_property
    def _padding(self) -> list[int]:
        keywords = ("PixelPaddingValue", "PixelPaddingRangeLimit")
        ends = [int(end) for keyword in keywords for end in numbers(self._dataset, keyword)]
        return [_as_signed(end) if self._signed else end % 2**16 for end in ends]

    def _is_padding(self, stored: Pixels) -> Pixels:
        return (stored >= min(self._padding)) & (stored <= max(self._padding))

    @cached_property
    def _palette(self) -> _LookupTable:
        """The table from a palette index to the grey of its colour."""
        table_of = partial(self._table, self._dataset, signed=self._signed)
        tables = [table_of(colour=colour) for colour in ("Red", "Green", "Blue")]
        colours = np.stack([table.entries for table in tables], axis=-1)
        white = max(table.white for table in tables)
        return _LookupTable(to_grey(colours[None], 0, white)[0], tables[0].first, 1)

    @cached_property
    def _modality_table(self) -> _LookupTable | None:
        items = values(self._dataset, "ModalityLUTSequence")
        return self._table(items[0], signed=self._signed) if items else None


def _as_signed(word: int) -> int:
    """Read a 16-bit value as signed. Files store such attributes with either VR."""
    return word - 2**16 if word >= 2**15 else word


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
