"""From wavelet coefficients back to the image."""

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.dtcwt.filters import FilterBank, filter_bank
from pleura.imaging.dtcwt.pyramid import SUBBAND_PAIRS, Pyramid

_MARGIN = 2
"""How many coefficients beyond a border still reach the samples inside it."""


def inverse_dtcwt(pyramid: Pyramid) -> NDArray[np.float32]:
    """Rebuild the image, at its original size, from the sub-bands and the last low-pass image.

    >>> from pleura.imaging.dtcwt import dtcwt
    >>> np.allclose(inverse_dtcwt(dtcwt(np.eye(5))), np.eye(5), atol=1e-5)
    True
    """
    shapes = [pyramid.image_shape, *(lowpass.shape for lowpass in pyramid.lowpasses)]
    image = pyramid.lowpasses[-1]
    for level in range(len(pyramid.lowpasses), 0, -1):
        bank, subbands = filter_bank(level), pyramid.highpasses[level - 1]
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


def _separate_trees(
    rising: NDArray[np.complex64], falling: NDArray[np.complex64]
) -> NDArray[np.float32]:
    total, difference = rising + falling, rising - falling
    trees = np.empty((2 * rising.shape[0], 2 * rising.shape[1]), dtype=np.float32)
    trees[0::2, 0::2], trees[0::2, 1::2] = total.real, total.imag
    trees[1::2, 0::2], trees[1::2, 1::2] = difference.imag, -difference.real
    return trees * np.float32(0.5**0.5)


def _synthesise(
    bank: FilterBank, low: NDArray[np.float32], high: NDArray[np.float32], rows: int
) -> NDArray[np.float32]:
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
