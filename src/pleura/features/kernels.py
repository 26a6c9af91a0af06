"""What the texture kernels share: checks of their input, compiling, and counting."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import KERNEL_LAYOUT, Mask, check_levels
from pleura.imaging.jit import Function, compiled

Levels = NDArray[np.uint16]
Counters = NDArray[np.uint32]
Counts = NDArray[np.int64]

MOST_GREY_LEVELS = 256

_SOURCES_CHECKSUM = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)
BANKS = 4
"""Neighbouring pixels often share a code, and each increment of a counter waits for the last.
Taking turns among copies of the counter lets them overlap."""


def check_grey_levels(grey_levels: int) -> None:
    """Refuse a number of grey levels that the matrices cannot have."""
    check_levels(grey_levels, "grey_levels", MOST_GREY_LEVELS)


def as_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> Mask | None:
    """True wherever `mask` is not zero."""
    if mask is None:
        return None
    inside = np.require(np.asarray(mask), np.bool_, KERNEL_LAYOUT)
    if inside.shape != shape:
        raise ValueError(f"The mask has shape {inside.shape}, but the image has {shape}.")
    return inside


def as_quantised(quantised: ArrayLike, grey_levels: int, mask: ArrayLike | None) -> Levels:
    """Grey levels from 1, with 0 outside the region."""
    check_grey_levels(grey_levels)
    pixels = np.asarray(quantised)
    if pixels.ndim != 2 or pixels.size == 0 or pixels.dtype.kind not in "iu":
        raise ValueError(
            f"Expected a 2-D image of whole numbers, not {pixels.dtype} of shape {pixels.shape}. "
            "Call quantise first."
        )
    inside = as_mask(mask, pixels.shape)
    if inside is not None:
        pixels = pixels * inside
    if pixels.min() < 0 or pixels.max() > grey_levels:
        raise ValueError(
            f"Grey levels must be 1 to {grey_levels}, or 0 outside the region, but they run from "
            f"{pixels.min()} to {pixels.max()}. Call quantise with the same grey_levels."
        )
    return np.require(pixels, np.uint16, KERNEL_LAYOUT)


def as_counts(matrices: ArrayLike) -> Counts:
    """A stack of count matrices."""
    counts = np.asarray(matrices)
    if counts.ndim != 3 or counts.dtype.kind not in "iu" or counts.min(initial=0) < 0:
        raise ValueError(
            "Expected a 3-D stack of matrices of counts, none negative, "
            f"not {counts.dtype} of shape {counts.shape}."
        )
    return np.require(counts, np.int64, KERNEL_LAYOUT)


def kernel(function: Function, fastmath: bool | set[str] = False) -> Function:
    """`compiled`, with exact arithmetic unless `fastmath` names LLVM flags."""
    # Numba only notices edits to a kernel's own file, not to the kernels that it calls. Cache
    # files are named after the function, so this makes an edit anywhere in the folder count.
    function.__qualname__ += f"_{_SOURCES_CHECKSUM:08x}"
    return compiled(function, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True)


@kernel
def new_counters(count: int) -> Counters:
    """Zeros. `np.zeros` does the same, but takes longer to compile."""
    counters = np.empty(count, np.uint32)
    for index in range(count):
        counters[index] = 0
    return counters


@kernel
def pad(quantised: Levels, margin: int, stride: int) -> Levels:
    """The rows in one flat array, `stride` apart, with zeros between and `margin` at each end."""
    padded = np.empty(quantised.shape[0] * stride + 2 * margin, np.uint16)
    end = padded[padded.size - margin :]
    for index in range(margin):
        padded[index] = end[index] = 0
    for row in range(quantised.shape[0]):
        line = padded[margin + row * stride :]
        for column in range(quantised.shape[1]):
            line[column] = quantised[row, column]
        for column in range(quantised.shape[1], stride):
            line[column] = 0
    return padded


@kernel
def tally(codes: NDArray[np.uint16 | np.uint32], counters: Counters) -> None:
    """Add `codes` to counters that have room for `BANKS` copies of each code."""
    rounds = codes.size // BANKS
    for turn in range(rounds):
        for bank in range(BANKS):
            counters[codes[turn * BANKS + bank] * BANKS + bank] += 1
    for code in codes[rounds * BANKS :]:
        counters[code * BANKS] += 1


@kernel
def merge_banks(counters: Counters) -> Counters:
    """How often each code was tallied."""
    counts = np.empty(counters.size // BANKS, np.uint32)
    for code in range(counts.size):
        total = 0
        for bank in range(BANKS):
            total += counters[code * BANKS + bank]
        counts[code] = total
    return counts
