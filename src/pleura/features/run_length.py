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
    if max(pixels.shape) * (int(grey_levels) + 1) * _DIRECTION_COUNT >= 2**31:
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

    Every pixel is counted under its level and the length of its run so far, so no branch has to
    find where runs end. Runs of exactly a length are those that reach it less those that pass it.
    """
    rows, columns = quantised.shape
    # What one more pixel of length adds to a code.
    longer = (grey_levels + 1) * _DIRECTION_COUNT
    reached = new_counters((max(rows, columns) + 1) * longer)
    # Two rows take turns, each with its levels and three directions' codes between two zeros.
    lines = new_counters(2 * _DIRECTION_COUNT * (columns + 2)).reshape(2, _DIRECTION_COUNT, -1)
    for row in range(rows):
        line = lines[row % 2]
        _extend_runs(quantised[row], lines[1 - row % 2], line, longer)
        _tally_line(line, longer, reached)
    return _exact_lengths(reached, grey_levels)


@kernel
def _extend_runs(levels: Levels, above: Counters, line: Counters, longer: int) -> None:
    """Code each pixel by (length so far, level, direction) for the runs that come from above."""
    own = line[0, 1:]
    for column in range(levels.size):
        own[column] = levels[column] * _DIRECTION_COUNT
    # A loop for each direction: the compiler does not vectorise them merged.
    for direction in range(1, _DIRECTION_COUNT):
        source = _DIRECTION_COUNT - 1 - direction
        previous, previous_codes = above[0, source:], above[direction, source:]
        codes = line[direction, 1:]
        for column in range(levels.size):
            level, extended = own[column], np.uint32(previous_codes[column] + longer)
            goes_on = (level == previous[column]) & (level != 0)
            codes[column] = extended if goes_on else np.uint32(level + direction)


@kernel
def _tally_line(line: Counters, longer: int, reached: Counters) -> None:
    """Count one row's codes, following its horizontal runs on the way."""
    length = np.uint32(0)
    for column in range(line.shape[1] - 2):
        level = line[0, column + 1]
        length = np.uint32((length + longer) & -np.int64(level == line[0, column]))
        reached[length + level] += 1
        for direction in range(1, _DIRECTION_COUNT):
            reached[line[direction, column + 1]] += 1


@kernel
def _exact_lengths(reached: Counters, grey_levels: int) -> Counts:
    counts = reached.reshape(-1, grey_levels + 1, _DIRECTION_COUNT)
    longest = 0
    for direction in range(_DIRECTION_COUNT):
        for level in range(1, grey_levels + 1):
            while counts[longest, level, direction] > 0:
                longest += 1
    matrices = np.empty((_DIRECTION_COUNT, grey_levels, longest), np.int64)
    for direction in range(_DIRECTION_COUNT):
        for level in range(grey_levels):
            for length in range(longest):
                reach = counts[length, level + 1, direction]
                matrices[direction, level, length] = (
                    reach - counts[length + 1, level + 1, direction]
                )
    return matrices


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
