"""Ranking features by a chi-square test of binned value against class, as MATLAB's `fscchi2`."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pleura.imaging.jit import compiled
from pleura.learning.samples import Codes

# So many columns at a time stay in the processor's cache while they are sorted and counted.
_BLOCK = 128


def chi_square_scores(
    values: NDArray[np.float32], labels: Codes, bins: int = 10
) -> NDArray[np.float64]:
    """-ln p for each column of `values` (rows, features): higher depends more on the class.

    Bins hold equal counts. Equal values share a bin, so a constant column scores 0.
    """
    _, codes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    last_of_bin = np.ceil(np.arange(1, bins) * len(values) / bins).astype(int) - 1
    statistic = np.empty(values.shape[1])
    filled_bins = np.empty(values.shape[1], np.intp)
    by_class = np.argsort(codes, kind="stable")
    for start in range(0, values.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        columns = np.ascontiguousarray(values[by_class, block].T, np.float32)
        edges = np.ascontiguousarray(np.sort(columns)[:, last_of_bin])
        _test_independence(columns, edges, class_sizes, statistic[block], filled_bins[block])
    return -_log_survival(statistic, (filled_bins - 1) * (len(class_sizes) - 1))


@compiled
def _test_independence(
    columns: NDArray[np.float32],
    edges: NDArray[np.float32],
    class_sizes: Codes,
    statistic: NDArray[np.float64],
    filled_bins: Codes,
) -> None:
    """Each of `columns` lists its values class by class. A bin ends at its edge, inclusive."""
    total = columns.shape[1]
    below = np.zeros(len(class_sizes), np.intp)
    observed = np.zeros(len(class_sizes), np.intp)
    for feature in range(len(columns)):
        below[:] = 0
        ratio_sum = 0.0
        filled_bins[feature] = 0
        for bin_index in range(edges.shape[1] + 1):
            edge = edges[feature, bin_index] if bin_index < edges.shape[1] else np.float32(np.inf)
            start = in_bin = 0
            for code in range(len(class_sizes)):
                members = columns[feature, start : start + class_sizes[code]]
                count = np.int32(0)
                for index in range(len(members)):
                    count = np.int32(count + np.int32(members[index] <= edge))
                observed[code] = count - below[code]
                below[code] = count
                in_bin += observed[code]
                start += class_sizes[code]
            if in_bin:
                filled_bins[feature] += 1
                for code in range(len(class_sizes)):
                    ratio_sum += observed[code] ** 2 / (in_bin * class_sizes[code])
        statistic[feature] = max(total * (ratio_sum - 1), 0.0)


def _log_survival(statistic: NDArray[np.float64], freedom: Codes) -> NDArray[np.float64]:
    shape, point = freedom / 2, statistic / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = np.log(special.gammaincc(shape, point))
        # Where p underflows, strong features would all tie. The tail's asymptote orders them.
        tail = shape * np.log(point) - point - special.gammaln(shape) - np.log(point - shape + 1)
    return np.where(freedom > 0, np.where(exact > -700, exact, tail), 0.0)
