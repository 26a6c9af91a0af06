"""Four families of texture features on both halves of every wavelet sub-image."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.features.binary_patterns import BINARY_PATTERNS, describe_patterns
from pleura.features.cooccurrence import COOCCURRENCE_FEATURES, count_pairs, describe_pairs
from pleura.features.kernels import check_grey_levels, kernel
from pleura.features.quantisation import assign_levels, find_range
from pleura.features.run_length import (
    RUN_DIRECTIONS,
    RUN_LENGTH_FEATURES,
    count_runs,
    describe_runs,
)
from pleura.features.statistics import ENTROPY_LEVELS, STATISTICS, describe_intensities
from pleura.imaging.checks import Floats, check_levels
from pleura.imaging.dtcwt import ORIENTATIONS, dtcwt_magnitudes

OFFSETS = ((0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (2, 2))

_OFFSET_ARRAY = np.array(OFFSETS, dtype=np.int64)
_PAIR_FEATURE_COUNT = 5
_SUBIMAGES = ("lowpass", *(f"{angle}deg" for angle in ORIENTATIONS))
_HALVES = ("top", "bottom")
_FAMILIES = {
    "stats": "statistics",
    "glcm": "co-occurrence",
    "glrlm": "run length",
    "lbp": "binary patterns",
}
_REGION_FEATURES = (
    *(f"stats.{name}" for name in STATISTICS),
    *(
        f"glcm.{name}_{down}_{right}"
        for down, right in OFFSETS
        for name in COOCCURRENCE_FEATURES[:_PAIR_FEATURE_COUNT]
    ),
    *(f"glrlm.{name}_{angle}deg" for angle in RUN_DIRECTIONS for name in RUN_LENGTH_FEATURES),
    *(f"lbp.{name}" for name in BINARY_PATTERNS),
)
_STATISTIC_COUNT = len(STATISTICS)


def subband_texture(frame: ArrayLike, levels: int = 3, *, grey_levels: int = 8) -> Floats:
    """1,246 features for each wavelet level of a 2-D frame, named by `subband_feature_names`.

    `grey_levels` is for the co-occurrence and run-length matrices. Threads may call this at once.

    >>> subband_texture(np.zeros((500, 400))).shape
    (3738,)
    """
    check_levels(levels)
    check_grey_levels(grey_levels)
    pyramid, shape = dtcwt_magnitudes(frame, levels), np.shape(frame)
    # Both halves of the coarsest sub-bands need a pixel.
    if min(shape) < (smallest := 2 ** (int(levels) + 1)):
        raise ValueError(
            f"A frame of shape {shape} is too small for {levels} levels: each side "
            f"needs at least {smallest} pixels. Use larger frames or fewer levels."
        )
    features = np.empty((levels, len(_SUBIMAGES), 2, len(_REGION_FEATURES)), dtype=np.float32)
    for (lowpass, subbands), level_features in zip(pyramid, features, strict=True):
        _describe_level(lowpass, subbands, int(grey_levels), _OFFSET_ARRAY, level_features)
    return features.ravel()


@lru_cache(maxsize=8, typed=True)
def subband_feature_names(levels: int = 3, *, grey_levels: int = 8) -> tuple[str, ...]:
    """Names as `level.sub-image.half.family.feature`; the same for any `grey_levels`.

    >>> subband_feature_names()[5]
    'level1.lowpass.top.glcm.contrast_0_1'
    """
    check_levels(levels)
    check_grey_levels(grey_levels)
    return tuple(
        f"level{level}.{subimage}.{half}.{feature}"
        for level in range(1, levels + 1)
        for subimage in _SUBIMAGES
        for half in _HALVES
        for feature in _REGION_FEATURES
    )


def feature_family(name: str) -> str:
    """The family of a feature, in plain words.

    >>> feature_family("level1.15deg.top.glcm.contrast_0_1")
    'co-occurrence'
    """
    parts = name.split(".")
    if len(parts) != 5 or parts[3] not in _FAMILIES:
        raise ValueError(f"{name!r} is not the name of a sub-band texture feature.")
    return _FAMILIES[parts[3]]


@kernel
def _describe_level(
    lowpass: Floats,
    subbands: Floats,
    grey_levels: int,
    offsets: NDArray[np.int64],
    features: Floats,
) -> None:
    """A whole level in one call, so that threads seldom wait for the GIL."""
    for index in range(len(features)):
        subimage = lowpass if index == 0 else subbands[index - 1]
        middle = len(subimage) // 2
        for half in range(2):
            region = subimage[:middle] if half == 0 else subimage[middle:]
            values = features[index, half]
            lowest, highest = find_range(region, None)
            describe_intensities(region, None, lowest, highest, ENTROPY_LEVELS, values)
            quantised = assign_levels(region, None, lowest, highest, grey_levels)
            pairs = describe_pairs(count_pairs(quantised, grey_levels, offsets))
            values = _append(pairs, _PAIR_FEATURE_COUNT, values[_STATISTIC_COUNT:])
            runs = describe_runs(count_runs(quantised, grey_levels))
            describe_patterns(region, None, _append(runs, runs.shape[1], values))


@kernel
def _append(table: Floats, columns: int, values: Floats) -> Floats:
    """Copy the table's first columns to the start of `values`, and return the rest of those."""
    for row in range(len(table)):
        for column in range(columns):
            values[row * columns + column] = table[row, column]
    return values[len(table) * columns :]
