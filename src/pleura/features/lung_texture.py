"""Haralick and wavelet features of each lung."""

from functools import cache

import cv2
import numpy as np

from pleura.features.cooccurrence import (
    COOCCURRENCE_FEATURES,
    cooccurrence_features,
    cooccurrence_matrices,
)
from pleura.features.kernels import kernel, new_counters
from pleura.features.quantisation import find_range, quantise
from pleura.features.statistics import ENTROPY_LEVELS, STATISTICS, describe_intensities
from pleura.imaging.checks import Floats, Mask, as_image
from pleura.imaging.haar import HAAR_BANDS, haar_details
from pleura.imaging.lung_masks import LUNGS, LungMask

HARALICK = ("energy", "entropy", "variance", "homogeneity", "dissimilarity", "correlation")
ANGLES = ("0deg", "45deg", "90deg", "135deg")
SIGNIFICANCE = ("significant_share", "significant_mean", "significant_clustering")
_HARALICK_COLUMNS = [COOCCURRENCE_FEATURES.index(name) for name in HARALICK]
_STATISTIC_COUNT, _SIGNIFICANCE_COUNT = len(STATISTICS), len(SIGNIFICANCE)
_DEVIATION = STATISTICS.index("sd")


@kernel
def subband_features(band: Floats, region: Mask) -> Floats:
    """`STATISTICS` of the coefficients, then `SIGNIFICANCE`. With none significant, three zeros.

    A coefficient is significant if its size is over the region's standard deviation. Clustering
    is the share of a significant coefficient's right and lower neighbours that are so too.
    """
    features = np.empty(_STATISTIC_COUNT + _SIGNIFICANCE_COUNT, np.float32)
    lowest, highest = find_range(band, region)
    describe_intensities(band, region, lowest, highest, ENTROPY_LEVELS, features)
    deviation, pixels, count, pairs, total = features[_DEVIATION], 0, 0, 0, 0.0
    above = new_counters(band.shape[1])
    for row in range(band.shape[0]):
        left = 0
        for column in range(band.shape[1]):
            size = abs(band[row, column])
            significant = int((size > deviation) & region[row, column])
            pixels, count = pixels + region[row, column], count + significant
            pairs += significant * (left + above[column])
            total += significant * size
            left = above[column] = significant
    features[-3] = count / max(pixels, 1)
    features[-2] = total / max(count, 1)
    features[-1] = pairs / max(2 * count, 1)
    return features


def lung_texture(
    image: Floats, mask: LungMask, *, grey_levels: int = 100, levels: int = 3
) -> Floats:
    """The features of `lung_feature_names`, for an image in [0, 1] and a mask of its size."""
    features: list[Floats] = []
    for value in LUNGS.values():
        lung = mask == value
        left, top, width, height = cv2.boundingRect(lung.view(np.uint8))
        # The box keeps to the pyramid's grid, so that cropping changes no coefficient.
        grid = 2**levels
        box = np.s_[
            top // grid * grid : -(-(top + max(height, 1)) // grid) * grid,
            left // grid * grid : -(-(left + max(width, 1)) // grid) * grid,
        ]
        picture, region = as_image(image[box]), np.ascontiguousarray(lung[box])
        quantised = quantise(picture, grey_levels, mask=region, value_range=(0, 1))
        haralick = cooccurrence_features(cooccurrence_matrices(quantised, grey_levels))
        features.append(haralick[:, _HARALICK_COLUMNS])
        for bands in haar_details(picture, levels):
            region = _wholly_inside(region)
            features += [subband_features(band, region) for band in bands]
    return np.concatenate(features, axis=None)


@cache
def lung_feature_names(levels: int = 3) -> tuple[str, ...]:
    """Names as `side.family.feature`, in the order of `lung_texture`."""
    haralick = [f"haralick.{name}_{angle}" for angle in ANGLES for name in HARALICK]
    wavelet = [
        f"wavelet.level{level}.{band}.{name}"
        for level in range(1, levels + 1)
        for band in HAAR_BANDS
        for name in (*STATISTICS, *SIGNIFICANCE)
    ]
    return tuple(f"{side}.{name}" for side in LUNGS for name in (*haralick, *wavelet))


def _wholly_inside(region: Mask) -> Mask:
    """The next level's coefficients whose four pixels all lie in the region."""
    rows = region[::2].copy()
    rows[: len(region) // 2] &= region[1::2]
    halved = rows[:, ::2].copy()
    halved[:, : rows.shape[1] // 2] &= rows[:, 1::2]
    return halved
