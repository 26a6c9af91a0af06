"""First-order statistics: the distribution of intensities, wherever they lie."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pleura.features.kernels import (
    BANKS,
    as_mask,
    check_grey_levels,
    kernel,
    merge_banks,
    new_counters,
    tally,
)
from pleura.features.quantisation import assign_levels, find_range
from pleura.imaging.checks import Floats, Mask, as_image

STATISTICS = ("mean", "sd", "skewness", "kurtosis", "entropy")
ENTROPY_LEVELS = 256


def first_order_statistics(
    image: ArrayLike, grey_levels: int = ENTROPY_LEVELS, *, mask: ArrayLike | None = None
) -> Floats:
    """The five `STATISTICS` of a region.

    Moments divide by the number of pixels and kurtosis is excess kurtosis. Entropy is in bits,
    over `grey_levels` bins from the minimum to the maximum. A flat region has its mean and four
    zeros; an empty one has five zeros.

    >>> first_order_statistics([[1, 1, 3, 3]])
    array([ 2.,  1.,  0., -2.,  1.], dtype=float32)
    """
    check_grey_levels(grey_levels)
    pixels = as_image(image)
    inside = as_mask(mask, pixels.shape)
    features = np.empty(len(STATISTICS), dtype=np.float32)
    describe_intensities(pixels, inside, *find_range(pixels, inside), int(grey_levels), features)
    return features


@kernel
def describe_intensities(
    image: Floats,
    mask: Mask | None,
    lowest: float,
    highest: float,
    grey_levels: int,
    features: Floats,
) -> None:
    """Write the `STATISTICS` of a region whose range is known."""
    features[0] = lowest
    features[1] = features[2] = features[3] = features[4] = 0
    if lowest == highest:
        return
    counters = new_counters((grey_levels + 1) * BANKS)
    tally(assign_levels(image, mask, lowest, highest, grey_levels).reshape(image.size), counters)
    counts = merge_banks(counters)
    pixels = image.size - counts[0]
    entropy = rough_level = 0.0
    for level in range(grey_levels):
        share = counts[level + 1] / pixels
        if share > 0:
            entropy -= share * math.log2(share)
            rough_level += share * level
    # The histogram already places the mean well enough for one pass about it to be accurate.
    centre = lowest + (rough_level + 0.5) * (highest - lowest) / grey_levels
    first, second, third, fourth = _sum_powers(image, mask, centre)
    shift, second, third, fourth = first / pixels, second / pixels, third / pixels, fourth / pixels
    square = shift * shift
    variance = second - square
    deviation = math.sqrt(variance)
    fourth += square * (6 * second - 3 * square) - 4 * shift * third
    third += shift * (2 * square - 3 * second)
    features[0] = centre + shift
    features[1] = deviation
    features[2] = third / (variance * deviation)
    features[3] = fourth / (variance * variance) - 3
    features[4] = entropy


@partial(kernel, fastmath={"reassoc", "contract"})  # Reordered sums can use vectors.
def _sum_powers(
    image: Floats, mask: Mask | None, centre: float
) -> tuple[float, float, float, float]:
    first = second = third = fourth = 0.0
    for index in range(image.size):
        inside = True if mask is None else mask.flat[index]
        distance = (np.float64(image.flat[index]) - centre) * inside
        square = distance * distance
        first += distance
        second += square
        third += square * distance
        fourth += square * square
    return first, second, third, fourth
