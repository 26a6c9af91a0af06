"""From an image to its wavelet coefficients.

The kernels avoid fast-math: a fixed order of additions keeps equal neighbourhoods exactly equal,
which binary patterns depend on.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import as_image, check_levels
from pleura.imaging.dtcwt.filters import SHORT_TAPS, TAPS, FilterBank, filter_bank
from pleura.imaging.dtcwt.pyramid import SUBBAND_PAIRS, Pyramid
from pleura.imaging.jit import compiled

_VECTOR_WIDTH = 8
_REACH = 8
"""How many samples before its own step a coefficient may read."""


def dtcwt(image: ArrayLike, levels: int = 3) -> Pyramid:
    """Transform a 2-D image of any size, in float32, extending it symmetrically.

    >>> pyramid = dtcwt(np.zeros((500, 400)), levels=3)
    >>> [subbands.shape for subbands in pyramid.highpasses]
    [(6, 250, 200), (6, 125, 100), (6, 63, 50)]
    """
    check_levels(levels)
    source = as_image(image)
    pyramid = _empty_pyramid(source.shape, levels)
    outputs = zip(pyramid.lowpasses, pyramid.highpasses, strict=True)
    for level, (lowpass, subbands) in enumerate(outputs, start=1):
        bank = filter_bank(level)
        reads = _plan_reads(bank, *source.shape)
        _analyse(source, *reads, bank.analysis, lowpass, subbands.view(np.float32))
        source = lowpass
    return pyramid


def _empty_pyramid(image_shape: tuple[int, int], levels: int) -> Pyramid:
    shapes = []
    rows, columns = image_shape
    for level in range(1, levels + 1):
        bank = filter_bank(level)
        rows, columns = 2 * bank.coefficient_count(rows), 2 * bank.coefficient_count(columns)
        shapes += [(1, rows, columns), (6, rows // 2, columns)]
    # The allocator keeps one large block for the next frame. Several smaller ones go back to the
    # system, and faulting their pages in again costs more than the transform.
    bounds = [0]
    for shape in shapes:
        bounds.append(bounds[-1] + math.prod(shape))
    block = np.empty(bounds[-1], dtype=np.float32)
    parts = [
        block[start:stop].reshape(shape)
        for (start, stop), shape in zip(pairwise(bounds), shapes, strict=True)
    ]
    return Pyramid(
        lowpasses=tuple(part[0] for part in parts[::2]),
        highpasses=tuple(part.view(np.complex64) for part in parts[1::2]),
        image_shape=image_shape,
    )


@lru_cache(maxsize=64)
def _plan_reads(
    bank: FilterBank, rows: int, columns: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint64], NDArray[np.uint64]]:
    """Where each tap reads, with the padding and the mirrored borders resolved.

    Columns are regrouped by their remainder modulo the step, which turns strided filtering along
    a row into sums of contiguous slices. Returns the regrouped order of columns, the vertical
    starts by (output row, band, tree, tap) and the horizontal starts by (band, tree, tap).
    """
    vectors = -(-bank.coefficient_count(columns) // _VECTOR_WIDTH)
    group_length = vectors * _VECTOR_WIDTH + _REACH
    grouped = np.add.outer(np.arange(bank.step), bank.step * np.arange(group_length)) - _REACH
    column_order = _source_index(bank, grouped.ravel(), columns)
    row_positions = np.add.outer(
        bank.step * np.arange(bank.coefficient_count(rows)), bank.positions
    )
    vertical_starts = _source_index(bank, row_positions, rows) * column_order.size
    shift, group = np.divmod(bank.positions + _REACH, bank.step)
    return (
        column_order.astype(np.uint32),
        vertical_starts.astype(np.uint64),
        (group * group_length + shift).astype(np.uint64),
    )


def _source_index(bank: FilterBank, positions: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    period = 2 * bank.step * bank.coefficient_count(size)
    mirrored = np.minimum(positions % period, (-1 - positions) % period)
    return np.clip(mirrored - bank.leading_padding(size), 0, size - 1)


@compiled
def _analyse(
    image: NDArray[np.float32],
    column_order: NDArray[np.uint32],
    vertical_starts: NDArray[np.uint64],
    horizontal_starts: NDArray[np.uint64],
    taps: NDArray[np.float32],
    lowpass: NDArray[np.float32],
    subbands: NDArray[np.float32],
) -> None:
    """One level, an output row at a time so that the lines in between stay in the cache."""
    regrouped = np.empty(image.shape[0] * column_order.size, np.float32)
    _regroup_columns(image, column_order, regrouped)
    line = np.empty(column_order.size, np.float32)
    width = -(-lowpass.shape[1] // (2 * _VECTOR_WIDTH)) * _VECTOR_WIDTH
    # Axes: vertical band, horizontal band, vertical tree, horizontal tree, column.
    trees = np.empty(16 * width, np.float32).reshape(2, 2, 2, 2, width)
    for row in range(subbands.shape[1]):
        for vertical in range(4):
            band, tree = vertical // 2, vertical % 2
            _filter(regrouped, vertical_starts[row, band, tree], taps[band], line)
            for horizontal in range(4):
                row_band, row_tree = horizontal // 2, horizontal % 2
                starts = horizontal_starts[row_band, row_tree]
                _filter(line, starts, taps[row_band], trees[band, row_band, tree, row_tree])
        for tree in range(2):
            _interleave(trees[0, 0, tree], lowpass[2 * row + tree])
        for band, row_band, rising, falling in SUBBAND_PAIRS:
            _combine_trees(trees[band, row_band], subbands[rising, row], subbands[falling, row])


@njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _regroup_columns(
    image: NDArray[np.float32], column_order: NDArray[np.uint32], regrouped: NDArray[np.float32]
) -> None:
    for row in range(image.shape[0]):
        source, target = image[row], regrouped[row * column_order.size :]
        for column in range(column_order.size):
            target[column] = source[column_order[column]]


@njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _filter(
    signal: NDArray[np.float32],
    starts: NDArray[np.uint64],
    taps: NDArray[np.float32],
    filtered: NDArray[np.float32],
) -> None:
    # Copied to tuples, which no store can change, so that the loop below is vectorised.
    weights = (
        taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7], taps[8], taps[9],
    )  # fmt: skip
    offsets = (
        starts[0], starts[1], starts[2], starts[3], starts[4],
        starts[5], starts[6], starts[7], starts[8], starts[9],
    )  # fmt: skip
    is_long = weights[TAPS - 1] != 0
    for index in range(filtered.size):
        total = weights[0] * signal[offsets[0] + np.uint64(index)]
        for tap in range(1, SHORT_TAPS):
            total += weights[tap] * signal[offsets[tap] + np.uint64(index)]
        if is_long:
            for tap in range(SHORT_TAPS, TAPS):
                total += weights[tap] * signal[offsets[tap] + np.uint64(index)]
        filtered[index] = total


@njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _interleave(trees: NDArray[np.float32], line: NDArray[np.float32]) -> None:
    for column in range(line.size // 2):
        line[2 * column] = trees[0, column]
        line[2 * column + 1] = trees[1, column]


@njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _combine_trees(
    trees: NDArray[np.float32], rising: NDArray[np.float32], falling: NDArray[np.float32]
) -> None:
    """Sums and differences of four real trees are two complex sub-bands of mirrored slope."""
    scale = np.float32(0.5**0.5)
    for column in range(rising.size // 2):
        real_real, real_imaginary = trees[0, 0, column], trees[0, 1, column]
        imaginary_real, imaginary_imaginary = trees[1, 0, column], trees[1, 1, column]
        rising[2 * column] = scale * (real_real - imaginary_imaginary)
        rising[2 * column + 1] = scale * (real_imaginary + imaginary_real)
        falling[2 * column] = scale * (real_real + imaginary_imaginary)
        falling[2 * column + 1] = scale * (real_imaginary - imaginary_real)
