"""A DICOM frame's stored values to grey: modality transform, window, then one inversion."""

from functools import cached_property

import numpy as np
from pydicom import Dataset, uid

from pleura.scans.dicom.geometry import Layout
from pleura.scans.dicom.header import numbers, text, values
from pleura.scans.dicom.lookup_tables import LookupTable, as_signed, grey_palette
from pleura.scans.dicom.pixel_data import PixelData
from pleura.scans.grey import Grey, Pixels, infer_range, to_grey
from pleura.scans.hounsfield import AIR_AND_LUNG, looks_like_hounsfield, lung_window

_FRAMES_TO_INFER_DEPTH = 5
_EXACT_FUNCTIONS = ("LINEAR_EXACT", "SIGMOID")


class Display:
    """For the frames of one file."""

    def __init__(self, pixels: PixelData) -> None:
        self._pixels = pixels
        self._header, self._dataset = pixels.header, pixels.header.dataset
        self._photometric = pixels.options["photometric_interpretation"]
        self._bits = pixels.options["bits_stored"]
        self._signed = bool(pixels.options["pixel_representation"])
        self._little_endian = pixels.header.syntax != uid.ExplicitVRBigEndian

    def grey(self, stored: Pixels, frame: int, *, hounsfield: bool) -> Grey:
        """The whole stored frame, in [0, 1]."""
        if self._photometric == "PALETTE COLOR":
            return self._palette(stored)
        if stored.ndim == 3:
            return to_grey(stored, *self._stored_range(stored))
        measured = self._measured(stored, frame)
        grey = lung_window(measured) if hounsfield else self._windowed(stored, measured, frame)
        if self._padding:
            grey[self._is_padding(stored)] = 0
        return grey

    def is_hounsfield(self, frame: int) -> bool:
        """By the header where that is clear, else by the frame's values."""
        transform = self._transform(frame)
        unit = text(transform, "RescaleType").upper() or "HU"
        # Original CT slices are in Hounsfield units whatever Rescale Type says.
        original = text(self._dataset, "ImageType").startswith("ORIGINAL")
        if not self._photometric.startswith("MONO") or not (unit.startswith("H") or original):
            return False
        if self._rescale(frame)[1] <= AIR_AND_LUNG[1]:
            return True
        (stored,) = self._pixels.stored([frame])
        return looks_like_hounsfield(self._measured(stored, frame))

    def _transform(self, frame: int) -> Dataset:
        return self._header.group(frame, "PixelValueTransformationSequence")

    def _rescale(self, frame: int) -> tuple[float, float]:
        """Unlike an optional attribute, a damaged one here must not be passed over."""
        transform = self._transform(frame)
        slope = float(text(transform, "RescaleSlope") or 1) or 1
        intercept = float(text(transform, "RescaleIntercept") or 0)
        if not abs(slope) + abs(intercept) < 1e30:
            raise ValueError("the rescale is not finite")
        return slope, intercept

    def _measured(self, stored: Pixels, frame: int) -> Pixels:
        if self._modality_table:
            return self._modality_table(stored)
        slope, intercept = self._rescale(frame)
        if (slope, intercept) == (1, 0):
            return stored
        return stored.astype(np.float64) * slope + intercept

    def _measured_range(self, stored_range: tuple[float, float], frame: int) -> list[float]:
        if self._modality_table:
            return [0, self._modality_table.white]
        return sorted(self._measured(np.array(stored_range, np.float64), frame).tolist())

    def _windowed(self, stored: Pixels, measured: Pixels, frame: int) -> Grey:
        voi = self._header.group(frame, "FrameVOILUTSequence")
        tables = values(voi, "VOILUTSequence")
        centres, widths = numbers(voi, "WindowCenter"), numbers(voi, "WindowWidth")
        function = text(voi, "VOILUTFunction")
        possible = self._measured_range(self._possible_range, frame)
        if tables:
            table = LookupTable.of(tables[0], self._little_endian, signed=possible[0] < 0)
            measured, ends = table(measured), [0, table.white]
        elif not centres or not widths or widths[0] <= (0 if function in _EXACT_FUNCTIONS else 1):
            ends = self._measured_range(self._stored_range(stored), frame)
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
        """Bits Stored, unless that only repeats the size of a word. `stored` is any frame."""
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
        return [as_signed(end) if self._signed else end % 2**16 for end in ends]

    def _is_padding(self, stored: Pixels) -> Pixels:
        return (stored >= min(self._padding)) & (stored <= max(self._padding))

    @cached_property
    def _palette(self) -> LookupTable:
        return grey_palette(self._dataset, self._little_endian, signed=self._signed)

    @cached_property
    def _modality_table(self) -> LookupTable | None:
        items = values(self._dataset, "ModalityLUTSequence")
        return LookupTable.of(items[0], self._little_endian, signed=self._signed) if items else None
