"""Grey-level run lengths: how far one level goes on in a straight line."""

import numpy as np
from numpy.typing import ArrayLike

from pleura.features.kernels import (
    Counters,
    Counts,
    Levels,
    as_counts,
    as_quantised,
    kernel,
    new_counters,
    pad,
)
from pleura.imaging.checks import Floats

RUN_DIRECTIONS = (0, 45, 90, 135)
"""Degrees anticlockwise from horizontal."""

RUN_LENGTH_FEATURES = (
    "short_runs",
    "long_runs",
    "grey_nonuniformity",
    "length_nonuniformity",
    "run_percentage",
    "low_grey_runs",
    "high_grey_runs",
    "short_low_grey_runs",
    "short_high_grey_runs",
    "long_low_grey_runs",
    "long_high_grey_runs",
)

_DIRECTION_COUNT = len(RUN_DIRECTIONS)
_SLOTS = 2 * _DIRECTION_COUNT
_VECTOR_WIDTH = 8
_FEATURE_COUNT = len(RUN_LENGTH_FEATURES)


def run_length_matrices(
    quantised: ArrayLike, grey_levels: int = 8, *, mask: ArrayLike | None = None
) -> Counts:
    """Counts of runs in the four `RUN_DIRECTIONS`, shape (4, grey_levels, longest run).

    `quantised` is as `quantise` returns it. A run ends at the edge of the region.

    >>> run_length_matrices([[1, 1, 2]], 2)[0]
    array([[0, 1],
           [1, 0]])
    """
    pixels = as_quantised(quantised, grey_levels, mask)
    if max(pixels.shape) * (int(grey_levels) + 1) * _SLOTS >= 2**31:
        raise ValueError(f"An image of shape {pixels.shape} is too long to count runs in.")
    return count_runs(pixels, int(grey_levels))


def run_length_features(matrices: ArrayLike) -> Floats:
    """The `RUN_LENGTH_FEATURES` of each matrix of counts, shape (matrices, 11), as IBSI has them.

    A matrix without runs gives zeros.

    >>> run_length_features([[[0, 1], [1, 0]]])[0, :2]
    array([0.625, 2.5  ], dtype=float32)
    """
    return describe_runs(as_counts(matrices))


@kernel
def count_runs(quantised: Levels, grey_levels: int) -> Counts:
    """The kernel of `run_length_matrices`.

    A pixel is counted under its level and the length of its run so far, so no branch has to find
    where runs end. Runs of exactly a length are those that reach it less those that pass it.
    Except along rows, only every other row is counted, with a flag for a run that goes on. That
    misses only pixels which start a run, and those are what is left of their level's total.
    """
    rows, columns = quantised.shape
    # A code is (length so far, level, direction, flag). This is what one more pixel adds.
    longer = (grey_levels + 1) * _SLOTS
    counters = new_counters((max(rows, columns) + 3) * longer)
    stride = (columns // _VECTOR_WIDTH + 1) * _VECTOR_WIDTH
    margin = 2 * stride + 2
    padded = pad(quantised, margin, stride)
    # Two rows of codes take turns, each with three directions that have two zeros at either end.
    lines = new_counters(2 * 3 * (stride + 4)).reshape(2, 3, -1)
    for row in range(0, rows, 2):
        start, line = margin + row * stride, lines[row // 2 % 2]
        _extend_runs(padded, start, lines[1 - row // 2 % 2], line, np.uint32(longer))
        for column in range(columns):
            for direction in range(3):
                counters[line[direction, column + 2]] += 1
        _follow_rows(padded, np.uint64(start), np.uint64(start + stride), columns, longer, counters)
    return _exact_lengths(counters, grey_levels)


@kernel
def _extend_runs(
    padded: Levels, start: int, earlier: Counters, line: Counters, longer: np.uint32
) -> None:
    """Code the row at `start` for the runs that come from above, by the codes two rows earlier."""
    stride = line.shape[1] - 4
    for direction in range(3):
        # Unsigned places and narrow sums let the compiler use whole vectors.
        step, slot = stride + direction - 1, np.uint32(2 * direction + 2)
        own, below = np.uint64(start), np.uint64(start + step)
        above, two_above = np.uint64(start - step), np.uint64(start - 2 * step)
        source = np.uint64(4 - 2 * direction)
        for column in range(stride):
            at = np.uint64(column)
            level = padded[own + at]
            first = np.uint32(np.uint32(level * _SLOTS) | slot)
            second = np.uint32(first + longer)
            later = np.uint32(np.uint32(earlier[direction, source + at] & ~1) + longer + longer)
            continued = later if padded[two_above + at] == level else second
            code = continued if padded[above + at] == level else first
            line[direction, column + 2] = code | (padded[below + at] == level)


@kernel
def _follow_rows(
    padded: Levels, upper: np.uint64, lower: np.uint64, columns: int, longer: int, counts: Counters
) -> None:
    """Count the horizontal runs of two rows at once, since each pixel waits for the last."""
    upper_length = lower_length = upper_last = lower_last = np.uint64(0)
    step, slots = np.uint64(longer), np.uint64(_SLOTS)
    for column in range(columns):
        at = np.uint64(column)
        high, low = np.uint64(padded[upper + at]), np.uint64(padded[lower + at])
        upper_length = (upper_length + step) & np.uint64(-np.int64(high == upper_last))
        lower_length = (lower_length + step) & np.uint64(-np.int64(low == lower_last))
        upper_last, lower_last = high, low
        counts[upper_length + high * slots] += 1
        counts[lower_length + low * slots + np.uint64(1)] += 1


@kernel
def _exact_lengths(counters: Counters, grey_levels: int) -> Counts:
    counts = counters.reshape(-1, grey_levels + 1, _DIRECTION_COUNT, 2)
    longest = 0
    for direction in range(_DIRECTION_COUNT):
        for level in range(1, grey_levels + 1):
            while _reaching(counts, longest, level, direction) > 0:
                longest += 1
    matrices = np.empty((_DIRECTION_COUNT, grey_levels, longest), np.int64)
    for level in range(grey_levels):
        pixels = 0
        for length in range(longest):
            pixels += _reaching(counts, length, level + 1, 0)
        for direction in range(_DIRECTION_COUNT):
            passing = 0
            starts = pixels
            for length in range(longest - 1, -1, -1):
                reaching = _reaching(counts, length, level + 1, direction) if length else starts
                matrices[direction, level, length] = reaching - passing
                passing, starts = reaching, starts - reaching
    return matrices


@kernel
def _reaching(counts: Counters, length: int, level: int, direction: int) -> int:
    """The runs of more than `length` pixels. For 0, it is whole only along rows."""
    total = np.int64(counts[length, level, direction, 0] + counts[length, level, direction, 1])
    if direction and length:
        total += counts[length - 1, level, direction, 1]
    return int(total)


@kernel
def describe_runs(matrices: Counts) -> Floats:
    """The kernel of `run_length_features`."""
    features = np.empty((len(matrices), _FEATURE_COUNT), np.float32)
    for index in range(len(matrices)):
        matrix = matrices[index]
        runs = pixels = short = long = grey_squares = length_squares = 0.0
        low = high = short_low = short_high = long_low = long_high = 0.0
        for level in range(matrix.shape[0]):
            level_runs = level_short = level_long = 0.0
            for column in range(matrix.shape[1]):
                count, length = matrix[level, column], column + 1.0
                if count:
                    level_runs += count
                    pixels += count * length
                    level_short += count / (length * length)
                    level_long += count * length * length
            square = (level + 1.0) * (level + 1.0)
            runs += level_runs
            grey_squares += level_runs * level_runs
            short, long = short + level_short, long + level_long
            low, high = low + level_runs / square, high + level_runs * square
            short_low, short_high = (
                short_low + level_short / square,
                short_high + level_short * square,
            )
            long_low, long_high = long_low + level_long / square, long_high + level_long * square
        for column in range(matrix.shape[1]):
            length_runs = 0.0
            for level in range(matrix.shape[0]):
                length_runs += matrix[level, column]
            length_squares += length_runs * length_runs
        sums = (
            short, long, grey_squares, length_squares, runs * runs / pixels if runs else 0.0,
            low, high, short_low, short_high, long_low, long_high,
        )  # fmt: skip
        for column in range(_FEATURE_COUNT):
            features[index, column] = sums[column] / runs if runs else 0.0
    return features
