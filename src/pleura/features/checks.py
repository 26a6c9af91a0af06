"""What the texture functions accept. The kernels check no bounds, so all input passes here."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import KERNEL_LAYOUT

MOST_GREY_LEVELS = 256


def check_grey_levels(grey_levels: int) -> None:
    """Refuse a number of grey levels that the matrices cannot have."""
    if not isinstance(grey_levels, int | np.integer) or not 1 <= grey_levels <= MOST_GREY_LEVELS:
        raise ValueError(
            f"grey_levels must be a whole number from 1 to {MOST_GREY_LEVELS}, not {grey_levels!r}."
        )


def as_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
    """True wherever `mask` is not zero."""
    if mask is None:
        return None
    inside = np.require(np.asarray(mask), np.bool_, KERNEL_LAYOUT)
    if inside.shape != shape:
        raise ValueError(f"The mask has shape {inside.shape}, but the image has {shape}.")
    return inside


def as_quantised(
    quantised: ArrayLike, grey_levels: int, mask: ArrayLike | None
) -> NDArray[np.uint16]:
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


def as_counts(matrices: ArrayLike) -> NDArray[np.int64]:
    """A stack of count matrices."""
    counts = np.asarray(matrices)
    if counts.ndim != 3 or counts.dtype.kind not in "iu" or counts.min(initial=0) < 0:
        raise ValueError(
            "Expected a 3-D stack of matrices of counts, none negative, "
            f"not {counts.dtype} of shape {counts.shape}."
        )
    return np.require(counts, np.int64, KERNEL_LAYOUT)
