"""The 2-D dual-tree complex wavelet transform, with Kingsbury's near_sym_a and qshift_a filters.

The kernels avoid fast-math: a fixed order of additions keeps equal neighbourhoods exactly equal,
which binary patterns depend on.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import Floats, as_image, check_levels
from pleura.imaging.jit import compiled

TAPS = 10
SHORT_TAPS = 7
"""The length of the first level's filters, which zeros fill out to `TAPS`."""

NEAR_SYMMETRIC_ANALYSIS = np.array([0, -1, 5, 12, 5, -1, 0]) / 20
NEAR_SYMMETRIC_SYNTHESIS = np.array([-3, -15, 73, 170, 73, -15, -3]) / 280
QUARTER_SHIFT = np.array([
    0.0511304053, -0.0139753702, -0.1098360517, 0.2638395611, 0.7666284678,
    0.5636557101, 0.0008736227, -0.1002312195, -0.0016896813, -0.0061818819,
])  # fmt: skip

ORIENTATIONS = (15, 45, 75, 105, 135, 165)
"""The stripes that each sub-band responds to, in degrees anticlockwise from horizontal."""
SUBBAND_PAIRS = ((1, 0, 0, 5), (1, 1, 1, 4), (0, 1, 2, 3))
"""(Vertical band, horizontal band, the two sub-bands that they give); band 1 is the high-pass."""

_VECTOR_WIDTH = 8
_REACH = 8
"""How many samples before its own step a coefficient may read."""
_KEPT_ROWS = 24
"""Regrouped rows take turns in a buffer that stays in the cache. One output row reads 20."""

_inner_kernel = njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_MARGIN = 2
"""How many coefficients beyond a border still reach the samples inside it."""


@dataclass(frozen=True, eq=False)
class Pyramid:
    """One low-pass image and six complex sub-bands for each level, finest level first."""

    lowpasses: tuple[Floats, ...]
    """Shape (2 * rows, 2 * columns) each: the four trees, interleaved."""
    highpasses: tuple[NDArray[np.complex64], ...]
    """Shape (6, rows, columns) each, in the order of `ORIENTATIONS`."""
    image_shape: tuple[int, int]


def dtcwt(image: ArrayLike, levels: int = 3) -> Pyramid:
    """Transform a 2-D image of any size, in float32, extending it symmetrically.

    >>> pyramid = dtcwt(np.zeros((500, 400)), levels=3)
    >>> [subbands.shape for subbands in pyramid.highpasses]
    [(6, 250, 200), (6, 125, 100), (6, 63, 50)]
    """
    source = as_image(image)
    lowpasses, subbands = zip(*_transform(source, levels, parts=2), strict=True)
    return Pyramid(lowpasses, tuple(one.view(np.complex64) for one in subbands), source.shape)


def dtcwt_magnitudes(image: ArrayLike, levels: int = 3) -> list[tuple[Floats, Floats]]:
    """Each level's low-pass image, and the magnitudes of its sub-bands, in half the memory.

    >>> dtcwt_magnitudes(np.zeros((500, 400)))[0][1].shape
    (6, 250, 200)
    """
    return _transform(as_image(image), levels, parts=1)


def _transform(source: Floats, levels: int, parts: int) -> list[tuple[Floats, Floats]]:
    """A coefficient has two `parts`, real and imaginary, or only its magnitude."""
    check_levels(levels)
    outputs = _empty_levels(source.shape, levels, parts)
    for level, (lowpass, subbands) in enumerate(outputs, start=1):
        bank = _filter_bank(level)
        _analyse(source, *_plan_reads(bank, *source.shape), bank.analysis, lowpass, subbands)
        source = lowpass
    return outputs


def inverse_dtcwt(pyramid: Pyramid) -> Floats:
    """Rebuild the image, at its original size, from the sub-bands and the last low-pass image.

    >>> np.allclose(inverse_dtcwt(dtcwt(np.eye(5))), np.eye(5), atol=1e-5)
    True
    """
    shapes = [pyramid.image_shape, *(lowpass.shape for lowpass in pyramid.lowpasses)]
    image = pyramid.lowpasses[-1]
    for level in range(len(pyramid.lowpasses), 0, -1):
        bank, subbands = _filter_bank(level), pyramid.highpasses[level - 1]
        rows, columns = shapes[level - 1]
        expected = (6, bank.coefficient_count(rows), bank.coefficient_count(columns))
        if subbands.shape != expected:
            raise ValueError(f"Level {level} must have shape {expected}, not {subbands.shape}.")
        bands = {(0, 0): image}
        for band, row_band, rising, falling in SUBBAND_PAIRS:
            bands[band, row_band] = _separate_trees(subbands[rising], subbands[falling])
        low = _synthesise(bank, bands[0, 0], bands[1, 0], rows)
        high = _synthesise(bank, bands[0, 1], bands[1, 1], rows)
        image = _synthesise(bank, low.T, high.T, columns).T
    return np.ascontiguousarray(image)


@dataclass(frozen=True, eq=False)
class _FilterBank:
    """A low-pass (band 0) and a high-pass (band 1) filter for each of two trees.

    Coefficient `k` of a band and tree is
    `sum(analysis[band] * signal[step * k + positions[band, tree]])`, and goes back to the same
    positions weighted by `synthesis[band]`.
    """

    step: int
    positions: NDArray[np.int64]
    analysis: Floats
    synthesis: Floats

    def coefficient_count(self, samples: int) -> int:
        """How many coefficients each band and tree has for a signal of this length."""
        return -(-samples // self.step)

    def leading_padding(self, samples: int) -> int:
        """How many of the edge samples, repeated to fill a whole step, come before the signal."""
        return (-samples % self.step) // 2


def _near_symmetric_bank() -> _FilterBank:
    # Both trees use the same odd-length filters, one sample apart.
    alternating = np.array([-1, 1, -1, 1, -1, 1, -1])
    unused_taps = (0, TAPS - SHORT_TAPS)
    centred = np.pad(np.arange(-3, 4), unused_taps)

    def both_bands(lowpass: NDArray[np.float64], dual: NDArray[np.float64]) -> Floats:
        return np.pad([lowpass, alternating * dual], ((0, 0), unused_taps)).astype(np.float32)

    return _FilterBank(
        step=2,
        positions=np.array([[centred, centred + 1]] * 2, dtype=np.int64),
        analysis=both_bands(NEAR_SYMMETRIC_ANALYSIS, NEAR_SYMMETRIC_SYNTHESIS),
        synthesis=both_bands(NEAR_SYMMETRIC_SYNTHESIS, NEAR_SYMMETRIC_ANALYSIS),
    )


def _quarter_shift_bank() -> _FilterBank:
    # One tree owns the even samples and the other the odd. Reversing the second tree's positions
    # rather than its taps makes both round alike, so that a flat image stays exactly flat.
    even = np.arange(-8, 12, 2)
    odd_reversed = 3 - even
    highpass = QUARTER_SHIFT[::-1] * np.resize([1, -1], TAPS)
    taps = np.array([QUARTER_SHIFT, highpass], dtype=np.float32)
    return _FilterBank(
        step=4,
        positions=np.array([[even, odd_reversed], [odd_reversed, even]], dtype=np.int64),
        analysis=taps,
        synthesis=taps,
    )


@cache
def _filter_bank(level: int) -> _FilterBank:
    """The filters of a level, counted from 1."""
    return _near_symmetric_bank() if level == 1 else _quarter_shift_bank()


def _empty_levels(shape: tuple[int, ...], levels: int, parts: int) -> list[tuple[Floats, Floats]]:
    shapes: list[tuple[int, ...]] = []
    rows, columns = shape
    for level in range(1, levels + 1):
        bank = _filter_bank(level)
        rows, columns = 2 * bank.coefficient_count(rows), 2 * bank.coefficient_count(columns)
        shapes += [(rows, columns), (6, rows // 2, columns // 2 * parts)]
    # The allocator keeps one large block for the next frame. Several smaller ones go back to the
    # system, and faulting their pages in again costs more than the transform.
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    blocks = np.split(np.empty(ends[-1], dtype=np.float32), ends[:-1])
    arrays = [block.reshape(shape) for block, shape in zip(blocks, shapes, strict=True)]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


@lru_cache(maxsize=64)
def _plan_reads(
    bank: _FilterBank, rows: int, columns: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint64], NDArray[np.uint64], NDArray[np.int64]]:
    """Where each tap reads, with the padding and the mirrored borders resolved.

    Columns are regrouped by their remainder modulo the step, which turns strided filtering along
    a row into sums of contiguous slices. Returns the regrouped order of columns, the vertical
    starts by (output row, tree, tap), the horizontal starts by (tree, tap), and the last row that
    each output row reads.
    """
    vectors = -(-bank.coefficient_count(columns) // _VECTOR_WIDTH)
    group_length = vectors * _VECTOR_WIDTH + _REACH
    grouped = np.add.outer(np.arange(bank.step), bank.step * np.arange(group_length)) - _REACH
    column_order = _source_index(bank, grouped.ravel(), columns)
    row_positions = np.add.outer(
        bank.step * np.arange(bank.coefficient_count(rows)), bank.positions[0]
    )
    source_rows = _source_index(bank, row_positions, rows)
    vertical_starts = source_rows % _KEPT_ROWS * column_order.size
    shift, group = np.divmod(bank.positions[0] + _REACH, bank.step)
    return (
        column_order.astype(np.uint32),
        vertical_starts.astype(np.uint64),
        (group * group_length + shift).astype(np.uint64),
        source_rows.max(axis=(1, 2)),
    )


def _source_index(bank: _FilterBank, positions: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    period = 2 * bank.step * bank.coefficient_count(size)
    mirrored = np.minimum(positions % period, (-1 - positions) % period)
    return np.clip(mirrored - bank.leading_padding(size), 0, size - 1)


@compiled
def _analyse(
    image: Floats,
    column_order: NDArray[np.uint32],
    vertical_starts: NDArray[np.uint64],
    horizontal_starts: NDArray[np.uint64],
    last_rows: NDArray[np.int64],
    taps: Floats,
    lowpass: Floats,
    subbands: Floats,
) -> None:
    """One level, an output row at a time so that the lines in between stay in the cache."""
    regrouped, ready = np.empty(_KEPT_ROWS * column_order.size, np.float32), 0
    lines = np.empty(2 * column_order.size, np.float32).reshape(2, -1)
    # Beyond the first level, a tree's high-pass reads the samples of the other tree's low-pass.
    crossed = int(taps[0, TAPS - 1] != 0)
    count = lowpass.shape[1] // 2
    width = -(-count // _VECTOR_WIDTH) * _VECTOR_WIDTH
    # Axes: vertical band, horizontal band, vertical tree, horizontal tree, column.
    trees = np.empty(16 * width, np.float32).reshape(2, 2, 2, 2, width)
    for row in range(subbands.shape[1]):
        while ready <= last_rows[row]:
            _regroup_columns(
                image[ready], column_order, regrouped[ready % _KEPT_ROWS * column_order.size :]
            )
            ready += 1
        for tree in range(2):
            starts = vertical_starts[row, tree]
            _filter(regrouped, starts, taps, lines[0], lines[1])
            for band in range(2):
                own = tree ^ crossed if band else tree
                for row_tree in range(2):
                    low, high = (
                        trees[band, 0, own, row_tree],
                        trees[band, 1, own, row_tree ^ crossed],
                    )
                    _filter(lines[band], horizontal_starts[row_tree], taps, low, high)
        for tree in range(2):
            _interleave(trees[0, 0, tree], lowpass[2 * row + tree])
        for band, row_band, rising, falling in SUBBAND_PAIRS:
            for subband, sign in ((rising, np.float32(1)), (falling, np.float32(-1))):
                _combine_trees(trees[band, row_band], sign, subbands[subband, row], count)


@_inner_kernel
def _regroup_columns(row: Floats, column_order: NDArray[np.uint32], regrouped: Floats) -> None:
    for column in range(column_order.size):
        regrouped[column] = row[column_order[column]]


@_inner_kernel
def _filter(
    signal: Floats, starts: NDArray[np.uint64], taps: Floats, low: Floats, high: Floats
) -> None:
    """Both bands at once, since they read the same samples."""
    # Copied to tuples, which no store can change, so that the loop below is vectorised.
    lows, highs, offsets = _as_tuple(taps[0]), _as_tuple(taps[1]), _as_tuple(starts)
    is_long = lows[TAPS - 1] != 0
    for index in range(low.size):
        sample = signal[offsets[0] + np.uint64(index)]
        smooth, detail = lows[0] * sample, highs[0] * sample
        for tap in range(1, SHORT_TAPS):
            sample = signal[offsets[tap] + np.uint64(index)]
            smooth, detail = smooth + lows[tap] * sample, detail + highs[tap] * sample
        if is_long:
            for tap in range(SHORT_TAPS, TAPS):
                sample = signal[offsets[tap] + np.uint64(index)]
                smooth, detail = smooth + lows[tap] * sample, detail + highs[tap] * sample
        low[index], high[index] = smooth, detail


@_inner_kernel
def _as_tuple(ten: NDArray[Any]) -> tuple[Any, ...]:
    return ten[0], ten[1], ten[2], ten[3], ten[4], ten[5], ten[6], ten[7], ten[8], ten[9]


@_inner_kernel
def _interleave(trees: Floats, line: Floats) -> None:
    for column in range(line.size // 2):
        line[2 * column] = trees[0, column]
        line[2 * column + 1] = trees[1, column]


@_inner_kernel
def _combine_trees(trees: Floats, sign: np.float32, subband: Floats, count: int) -> None:
    """Sums and differences of four real trees are two complex sub-bands of mirrored slope.

    A row with room for only `count` numbers gets their magnitudes.
    """
    if subband.size == count:
        for column in range(count):
            real, imaginary = _coefficient(trees, sign, column)
            subband[column] = math.sqrt(real * real + imaginary * imaginary)
    else:
        for column in range(count):
            subband[2 * column], subband[2 * column + 1] = _coefficient(trees, sign, column)


@_inner_kernel
def _coefficient(trees: Floats, sign: np.float32, column: int) -> tuple[np.float32, np.float32]:
    scale = np.float32(0.5**0.5)
    return (
        scale * (trees[0, 0, column] - sign * trees[1, 1, column]),
        scale * (trees[0, 1, column] + sign * trees[1, 0, column]),
    )


def _separate_trees(rising: NDArray[np.complex64], falling: NDArray[np.complex64]) -> Floats:
    total, difference = rising + falling, rising - falling
    trees = np.empty((2 * rising.shape[0], 2 * rising.shape[1]), dtype=np.float32)
    trees[0::2, 0::2], trees[0::2, 1::2] = total.real, total.imag
    trees[1::2, 0::2], trees[1::2, 1::2] = difference.imag, -difference.real
    return trees * np.float32(0.5**0.5)


def _synthesise(bank: _FilterBank, low: Floats, high: Floats, rows: int) -> Floats:
    """Undo the vertical filtering of two bands whose trees are interleaved."""
    span = bank.step * (low.shape[0] // 2 + 2 * _MARGIN)
    positions = bank.positions - bank.positions.min()
    signal = np.zeros((span + positions.max(), low.shape[1]), dtype=np.float32)
    for band, coefficients in enumerate((low, high)):
        extended = np.pad(coefficients, ((2 * _MARGIN, 2 * _MARGIN), (0, 0)), mode="symmetric")
        for tree in range(2):
            for start, weight in zip(positions[band, tree], bank.synthesis[band], strict=True):
                signal[start : start + span : bank.step] += weight * extended[tree::2]
    first = bank.step * _MARGIN - bank.positions.min() + bank.leading_padding(rows)
    return signal[first : first + rows]
