"""Grey-level co-occurrence: which levels lie at a given offset from each other."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.features.kernels import (
    BANKS,
    Counters,
    Counts,
    Levels,
    as_counts,
    as_quantised,
    kernel,
    merge_banks,
    new_counters,
    pad,
    tally,
)
from pleura.imaging.checks import Floats

COOCCURRENCE_FEATURES = (
    "contrast",
    "correlation",
    "energy",
    "homogeneity",
    "entropy",
    "variance",
    "dissimilarity",
)
FOUR_DIRECTIONS = ((0, 1), (-1, 1), (-1, 0), (-1, -1))
"""The (row, column) offsets at 0, 45, 90 and 135 degrees anticlockwise from horizontal."""

_FEATURE_COUNT = len(COOCCURRENCE_FEATURES)
_MOST_LEVELS_FOR_TRIPLES = 12
_CHUNK = 2048


def cooccurrence_matrices(
    quantised: ArrayLike,
    grey_levels: int = 8,
    *,
    offsets: ArrayLike = FOUR_DIRECTIONS,
    mask: ArrayLike | None = None,
) -> Counts:
    """Symmetric counts of pixel pairs, shape (offsets, grey_levels, grey_levels).

    `quantised` is as `quantise` returns it. Offsets are whole (row, column) steps of either
    sign. A pair counts, once each way, when both of its pixels are in the region.

    >>> cooccurrence_matrices([[1, 1, 2]], 2, offsets=[(0, 1)])
    array([[[2, 1],
            [1, 0]]])
    """
    pixels = as_quantised(quantised, grey_levels, mask)
    steps = np.asarray(offsets)
    if steps.ndim != 2 or steps.shape[1] != 2 or steps.dtype.kind not in "iu":
        raise ValueError(f"offsets must be (row, column) pairs of whole numbers, not {offsets!r}.")
    # An offset longer than the image has no pairs, however long it is.
    steps = np.clip(steps.astype(np.int64, order="C"), np.negative(pixels.shape), pixels.shape)
    return count_pairs(pixels, int(grey_levels), steps)


def cooccurrence_features(matrices: ArrayLike) -> Floats:
    """The `COOCCURRENCE_FEATURES` of each symmetric matrix of counts, shape (matrices, 7).

    Matrices are normalised here. Energy is the sum of squared shares and entropy is in bits.
    A flat region, or a matrix without pairs, has correlation, energy and homogeneity 1 and the
    rest 0.

    >>> cooccurrence_features([[[0, 1], [1, 0]]])
    array([[ 1.  , -1.  ,  0.5 ,  0.5 ,  1.  ,  0.25,  1.  ]], dtype=float32)
    """
    counts = as_counts(matrices)
    if not np.array_equal(counts, counts.transpose(0, 2, 1)):
        raise ValueError("Co-occurrence matrices must be symmetric. Add each to its transpose.")
    return describe_pairs(counts)


@kernel
def count_pairs(quantised: Levels, grey_levels: int, offsets: NDArray[np.int64]) -> Counts:
    """The kernel of `cooccurrence_matrices`.

    With few levels, one code holds a pixel, its neighbour one offset ahead and its neighbour
    another offset behind. One increment then counts both offsets, and their sum as well.
    """
    matrices = np.empty((len(offsets), grey_levels, grey_levels), np.int64)
    row_margin = column_margin = 0
    for index in range(len(offsets)):
        row_margin = max(row_margin, abs(offsets[index, 0]))
        column_margin = max(column_margin, abs(offsets[index, 1]))
    # With zeros between the rows, each offset is one shift along a flat array.
    stride = quantised.shape[1] + column_margin
    margin = row_margin * stride + column_margin
    padded = pad(quantised, 2 * margin, stride)
    pixels = padded[margin : padded.size - margin]
    symbols = grey_levels + 1
    counted = new_counters(len(offsets))
    for first in range(len(offsets)):
        if counted[first]:
            continue
        triple = grey_levels <= _MOST_LEVELS_FOR_TRIPLES and first + 1 < len(offsets)
        second, behind_symbols = (first + 1, symbols) if triple else (first, 1)
        forwards = offsets[first, 0] * stride + offsets[first, 1]
        backwards = offsets[second, 0] * stride + offsets[second, 1]
        ahead, behind = padded[margin + forwards :], padded[margin - backwards :]
        counts = _count_triples(pixels, ahead, behind, symbols, behind_symbols)
        for index in range(first, len(offsets)):
            shift = offsets[index, 0] * stride + offsets[index, 1]
            if shift == forwards:
                steps = (symbols * behind_symbols, behind_symbols, 1)
            elif triple and shift == backwards:
                steps = (symbols * symbols, 1, symbols)
            elif triple and shift == forwards + backwards:
                steps = (symbols, 1, symbols * symbols)
            else:
                continue
            _sum_out(counts, steps, behind_symbols, matrices[index])
            counted[index] = 1
    return matrices


@kernel
def _count_triples(
    pixels: Levels, ahead: Levels, behind: Levels, symbols: int, behind_symbols: int
) -> Counters:
    """Counts by (pixel, ahead, behind), flattened. One symbol for behind leaves it out."""
    counters = new_counters(symbols * symbols * behind_symbols * BANKS)
    codes = np.empty(_CHUNK, np.uint32)
    # Without the casts, the compiler would widen every number to 64 bits.
    pixel_step, ahead_step = np.uint16(symbols * behind_symbols), np.uint16(behind_symbols)
    behind_step = np.uint16(behind_symbols > 1)
    for start in range(0, pixels.size, _CHUNK):
        own, front, back = pixels[start : start + _CHUNK], ahead[start:], behind[start:]
        for index in range(own.size):
            rest = np.uint16(front[index] * ahead_step + back[index] * behind_step)
            codes[index] = np.uint32(own[index] * pixel_step) + rest
        tally(codes[: own.size], counters)
    return merge_banks(counters)


@kernel
def _sum_out(
    counts: Counters, steps: tuple[int, int, int], summed_symbols: int, matrix: Counts
) -> None:
    """The symmetric matrix of two axes of the counts, without symbol 0, summed over the third."""
    row_step, column_step, summed_step = steps
    for level in range(1, len(matrix) + 1):
        for other in range(1, level + 1):
            total = 0
            there = counts[level * row_step + other * column_step :]
            back = counts[other * row_step + level * column_step :]
            for summed in range(summed_symbols):
                position = np.uint64(summed * summed_step)
                total += there[position] + back[position]
            matrix[level - 1, other - 1] = matrix[other - 1, level - 1] = total


@kernel
def describe_pairs(matrices: Counts) -> Floats:
    """The kernel of `cooccurrence_features`."""
    features = np.empty((len(matrices), _FEATURE_COUNT), np.float32)
    for index in range(len(matrices)):
        matrix = matrices[index]
        pairs = level_sum = 0
        for level in range(len(matrix)):
            for other in range(len(matrix)):
                pairs += matrix[level, other]
                level_sum += level * matrix[level, other]
        mean = level_sum / max(pairs, 1)
        contrast = entropy = variance = dissimilarity = 0.0
        energy = homogeneity = 0.0 if pairs else 1.0
        for level in range(len(matrix)):
            for other in range(level + 1):
                if matrix[level, other] == 0:
                    continue
                share = matrix[level, other] / pairs
                both_ways = share if other == level else 2 * share
                gap = level - other
                contrast += both_ways * gap * gap
                energy += both_ways * share
                homogeneity += both_ways / (1 + gap * gap)
                entropy -= both_ways * math.log2(share)
                spread = (level - mean) * (level - mean) + (other - mean) * (other - mean)
                variance += both_ways * spread / 2
                dissimilarity += both_ways * gap
        # For a symmetric matrix, contrast = 2 * (variance - covariance).
        correlation = 1 - contrast / (2 * variance) if variance > 0 else 1.0
        values = (contrast, correlation, energy, homogeneity, entropy, variance, dissimilarity)
        for column in range(_FEATURE_COUNT):
            features[index, column] = values[column]
    return features
