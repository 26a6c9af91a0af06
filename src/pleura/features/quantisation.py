"""From intensities to a few grey levels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.features.checks import as_mask, check_grey_levels
from pleura.features.compilation import kernel, reduction_kernel
from pleura.imaging.dtcwt.checks import LARGEST_VALUE, as_image


def quantise(
    image: ArrayLike,
    grey_levels: int = 8,
    *,
    mask: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
) -> NDArray[np.uint16]:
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


@reduction_kernel
def find_range(image: NDArray[np.float32], mask: NDArray[np.bool_] | None) -> tuple[float, float]:
    """The least and greatest value in the region; zeros if it is empty."""
    beyond = np.float32(1e30)
    lowest, highest = beyond, -beyond
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            value = image[row, column]
            inside = True if mask is None else mask[row, column]
            lowest = min(lowest, value if inside else beyond)
            highest = max(highest, value if inside else -beyond)
    if lowest > highest:
        return 0.0, 0.0
    return np.float64(lowest), np.float64(highest)


@kernel
def assign_levels(
    image: NDArray[np.float32],
    mask: NDArray[np.bool_] | None,
    lowest: float,
    highest: float,
    grey_levels: int,
) -> NDArray[np.uint16]:
    """The kernel of `quantise`."""
    quantised = np.empty(image.shape, np.uint16)
    origin, count = np.float32(lowest), np.float32(grey_levels)
    span = np.float32(highest) - origin
    span = span if span > 0 else np.float32(1)
    bottom, top = np.float32(0), np.float32(grey_levels - 1)
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            # Dividing last keeps whole-number intensities exact at the edges between levels.
            position = (image[row, column] - origin) * count / span
            position = position if position < top else top
            position = position if position > bottom else bottom
            inside = True if mask is None else mask[row, column]
            quantised[row, column] = np.int32(position) + 1 if inside else 0
    return quantised
