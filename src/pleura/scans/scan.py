"""The one shape that every reader gives a file."""

import copy
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import Message, ScanError

Picture = NDArray[np.float32]
Frames = NDArray[np.float32]
"""Grey pictures in [0, 1], shaped (n, rows, columns)."""
Cut = Callable[[Frames], Frames]
"""Gives a view of one rectangle in a picture, or in each of a stack."""
BLANK_WITHIN = 1 / 512
"""Under one step of an 8-bit picture."""
OUTSIDE_UNIT_RANGE = Message("bad_array", "values must lie in [0, 1]; divide 8-bit values by 255")

_CACHE_BYTES = 256 * 2**20
_CACHED_CT_SLICES = 8


class Modality(StrEnum):
    """How a scan was made."""

    ULTRASOUND = "ultrasound"
    XRAY = "xray"
    CT = "ct"
    OTHER = "other"
    """A header names something else, such as MR."""


@dataclass(frozen=True, kw_only=True)
class Scan:
    """A still, a clip or a series: grey, upright, with square pixels, and decoded on demand."""

    name: str
    frame_count: int
    shape: tuple[int, int]
    """Rows and columns of what `frames` returns."""
    stored_shape: tuple[int, int]
    """Rows and columns in the file, before any rotation, stretch or crop."""
    decode: Callable[[Sequence[int]], Frames] = field(repr=False)
    """Given rising, distinct, valid frame numbers, returns those frames or raises `ScanError`."""
    frames_are_files: bool = field(default=False, repr=False)
    """If so, decoding them one at a time costs no more than decoding them together."""
    frame_rate: float | None = None
    """Frames a second."""
    modality: Modality | None = None
    """From the header, else the caller's hint."""
    stored_modality: str | None = None
    """The header's own code, such as US or DX."""
    pixel_spacing_mm: tuple[float, float] | None = None
    """Between the rows, and between the columns, of what `frames` returns."""
    patient: str | None = None
    """A pseudonym for the header's patient id."""
    view: str | None = None
    """A radiograph's projection, if its header tells: "PA", "AP", "frontal" (one of those two),
    "lateral", "oblique", "decubitus" or "lordotic"."""
    age_years: float | None = None
    """The patient's age at the scan, if the header tells. A stated age is rounded down."""
    unfit: str = ""
    """Why no model may be given this scan, although it decodes: a `Message`, or empty."""
    colour: Callable[[], float] = field(default=lambda: 0.0, repr=False)
    """The share of the middle frame with colour beyond a tint. It is noted while decoding."""

    def frames(self, indices: Iterable[int] | None = None) -> Frames:
        """The frames at `indices`, in that order, or all of them. Negatives count from the end."""
        numbers = range(self.frame_count)
        wanted = list(numbers) if indices is None else [numbers[index] for index in indices]
        if not wanted:
            return np.empty((0, *self.shape), np.float32)
        distinct = sorted(set(wanted))
        decoded = self.decode(distinct)
        return decoded if wanted == distinct else decoded[np.searchsorted(distinct, wanted)]

    def _repr_png_(self) -> bytes:
        """The middle frame, small, which a notebook shows."""
        from PIL import Image

        image = Image.fromarray(np.rint(self.frames([self.frame_count // 2])[0] * 255).astype("u1"))
        image.thumbnail((384, 384))
        image.save(png := io.BytesIO(), "PNG")
        return png.getvalue()

    @classmethod
    def from_array(
        cls, pixels: ArrayLike, *, name: str = "array", frame_rate: float | None = None
    ) -> Self:
        """Wrap grey values in [0, 1], shaped (rows, columns) or (n, rows, columns)."""
        frames = np.array(pixels, np.float32, ndmin=3)
        if frames.ndim != 3 or frames.size == 0:
            template = "expected (n, rows, columns) of grey values, not {shape}"
            raise ScanError(name, Message("bad_array", template, shape=frames.shape))
        if not (frames.min() >= 0 and frames.max() <= 1):
            raise ScanError(name, OUTSIDE_UNIT_RANGE)
        return cls(
            name=name,
            frame_count=len(frames),
            shape=frames.shape[1:],
            stored_shape=frames.shape[1:],
            decode=lambda indices: frames[list(indices)],
            frame_rate=frame_rate,
        )


class _FrameCache:
    def __init__(self, scan: Scan) -> None:
        self.expected: set[int] = set()
        self._decode = scan.decode
        self._room = _CACHE_BYTES // (4 * scan.shape[0] * scan.shape[1])
        if scan.modality == Modality.CT and scan.frame_count > self._room:
            # A series is read from end to end, so keeping a part of it would only cost time.
            self._room = min(self._room, _CACHED_CT_SLICES)
        self._known: dict[int, Picture] = {}
        self.cuts: tuple[Cut, ...] = ()

    def __call__(self, numbers: Sequence[int]) -> Frames:
        if not self._known.keys() >= set(numbers):
            new = sorted({*numbers, *self.expected} - self._known.keys())
            if len(self._known) + len(new) > self._room:
                return np.ascontiguousarray(self._cut(self._decode(numbers)))
            self._known.update(zip(new, self._decode(new), strict=True))
        if len(numbers) == 1:  # Copying a film would take half as long as decoding it.
            lone = np.ascontiguousarray(self._cut(self._known[numbers[0]][None]))
            lone.flags.writeable = False
            return lone
        return np.stack([self._cut(self._known[number]) for number in numbers])

    def _cut(self, pixels: Frames) -> Frames:
        for cut in self.cuts:
            pixels = cut(pixels)
        return pixels


def with_frame_cache(scan: Scan, expected: Iterable[int] = ()) -> Scan:
    """The scan, keeping its frames as memory allows. One that is asked for alone is read-only.

    The `expected` frames are decoded along with the next that are asked for, since a video
    decoder starts from a key frame each time.
    """
    cache = _cache_of(scan)
    cache.expected.update(expected)
    return replace(scan, decode=cache)


def cropped(scan: Scan, shape: tuple[int, int], cut: Cut) -> Scan:
    """The part of a scan that `cut` leaves. It shares the scan's frame cache, or else has one."""
    cache = copy.copy(_cache_of(scan))
    cache.cuts += (cut,)
    return replace(scan, shape=shape, decode=cache)


def _cache_of(scan: Scan) -> _FrameCache:
    return scan.decode if isinstance(scan.decode, _FrameCache) else _FrameCache(scan)
