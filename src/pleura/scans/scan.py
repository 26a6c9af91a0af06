"""The one shape that every reader gives a file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import ScanError

Picture = NDArray[np.float32]
Frames = NDArray[np.float32]
"""Grey pictures in [0, 1], shaped (n, rows, columns)."""
BLANK_WITHIN = 1 / 512
"""Under one step of an 8-bit picture."""


class Modality(StrEnum):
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
    """Why no model may be given this scan, although it decodes."""
    colour: Callable[[], float] = field(default=lambda: 0.0, repr=False)
    """The share of the middle frame that had colour beyond a tint. Free once that is decoded."""

    def frames(self, indices: Iterable[int] | None = None) -> Frames:
        """The frames at `indices`, in that order, or all of them. Negatives count from the end."""
        numbers = range(self.frame_count)
        wanted = list(numbers) if indices is None else [numbers[index] for index in indices]
        if not wanted:
            return np.empty((0, *self.shape), np.float32)
        distinct = sorted(set(wanted))
        decoded = self.decode(distinct)
        return decoded if wanted == distinct else decoded[np.searchsorted(distinct, wanted)]

    @classmethod
    def from_array(
        cls, pixels: ArrayLike, *, name: str = "array", frame_rate: float | None = None
    ) -> Self:
        """Wrap grey values in [0, 1], shaped (rows, columns) or (n, rows, columns)."""
        frames = np.array(pixels, np.float32, ndmin=3)
        if frames.ndim != 3 or frames.size == 0:
            raise ScanError(name, f"expected (n, rows, columns) of grey values, not {frames.shape}")
        if not (frames.min() >= 0 and frames.max() <= 1):
            raise ScanError(name, "values must lie in [0, 1]; divide 8-bit values by 255")
        return cls(
            name=name,
            frame_count=len(frames),
            shape=frames.shape[1:],
            stored_shape=frames.shape[1:],
            decode=lambda indices: frames[list(indices)],
            frame_rate=frame_rate,
        )
