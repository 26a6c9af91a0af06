"""From intensities to a few grey levels."""

import numpy as np
from numpy.typing import ArrayLike

from pleura.features.kernels import Levels, as_mask, check_grey_levels, kernel
from pleura.imaging.checks import LARGEST_VALUE, Floats, Mask, as_image

_LEAST_KEY, _GREATEST_KEY = np.int32(-(2**31)), np.int32(2**31 - 1)


def quantise(
    image: ArrayLike,
    grey_levels: int = 8,
    *,
    mask: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
) -> Levels:
    """Equal-width grey levels from 1 to `grey_levels`, and 0 outside the mask.

    The levels span `value_range`, by default the region's own minimum to its maximum. Values
    beyond the range take the nearest level. A flat region is all level 1.

    >>> quantise([[0.0, 0.3, 0.5, 1.0]], 4)
    array([[1, 2, 3, 4]], dtype=uint16)
    """
    check_grey_levels(grey_levels)
    pixels = as_image(image)
    inside = as_mask(mask, pixels.shape)
    if value_range is None:
        value_range = find_range(pixels, inside)
    elif not -LARGEST_VALUE <= value_range[0] < value_range[1] <= LARGEST_VALUE:
        raise ValueError(f"value_range must be a finite (lowest, highest), not {value_range}.")
    lowest, highest = value_range
    return assign_levels(pixels, inside, float(lowest), float(highest), int(grey_levels))


@kernel
def find_range(image: Floats, mask: Mask | None) -> tuple[float, float]:
    """The least and greatest value in the region; zeros if it is empty."""
    # The compiler vectorises the extremes of integers, but not those of floats.
    lowest, highest = _GREATEST_KEY, _LEAST_KEY
    for index in range(image.size):
        key = _flip_negative(np.float32(image.flat[index]).view(np.int32))
        inside = True if mask is None else mask.flat[index]
        lowest = min(lowest, key if inside else _GREATEST_KEY)
        highest = max(highest, key if inside else _LEAST_KEY)
    if lowest > highest:
        return 0.0, 0.0
    return (
        np.float64(np.int32(_flip_negative(lowest)).view(np.float32)),
        np.float64(np.int32(_flip_negative(highest)).view(np.float32)),
    )


@kernel
def _flip_negative(bits: np.int32) -> np.int32:
    """Make the bits of a float32 sort as its value does, or undo that."""
    return np.int32(bits ^ ((bits >> 31) & _GREATEST_KEY))


@kernel
def assign_levels(
    image: Floats, mask: Mask | None, lowest: float, highest: float, grey_levels: int
) -> Levels:
    """The kernel of `quantise`."""
    quantised = np.empty(image.shape, np.uint16)
    origin, count = np.float32(lowest), np.float32(grey_levels)
    span = np.float32(highest) - origin
    span = span if span > 0 else np.float32(1)
    bottom, top = np.float32(0), np.float32(grey_levels - 1)
    for index in range(image.size):
        # Dividing last keeps whole-number intensities exact at the edges between levels.
        position = (image.flat[index] - origin) * count / span
        position = position if position < top else top
        position = position if position > bottom else bottom
        inside = True if mask is None else mask.flat[index]
        quantised.flat[index] = np.int32(position) + 1 if inside else 0
    return quantised
