"""Kingsbury's filters, laid out so that every level of the transform is the same computation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TAPS = 10
SHORT_TAPS = 7
"""The length of the first level's filters, which zeros fill out to `TAPS`."""

NEAR_SYMMETRIC_ANALYSIS = np.array([0, -1, 5, 12, 5, -1, 0]) / 20
NEAR_SYMMETRIC_SYNTHESIS = np.array([-3, -15, 73, 170, 73, -15, -3]) / 280
QUARTER_SHIFT = np.array(
    [
        0.0511304053,
        -0.0139753702,
        -0.1098360517,
        0.2638395611,
        0.7666284678,
        0.5636557101,
        0.0008736227,
        -0.1002312195,
        -0.0016896813,
        -0.0061818819,
    ]
)


@dataclass(frozen=True, eq=False)
class FilterBank:
    """A low-pass (band 0) and a high-pass (band 1) filter for each of two trees.

    Coefficient `k` of a band and tree is
    `sum(analysis[band] * signal[step * k + positions[band, tree]])`, and goes back to the same
    positions weighted by `synthesis[band]`.
    """

    step: int
    positions: NDArray[np.int64]
    analysis: NDArray[np.float32]
    synthesis: NDArray[np.float32]

    def coefficient_count(self, samples: int) -> int:
        """How many coefficients each band and tree has for a signal of this length."""
        return -(-samples // self.step)

    def leading_padding(self, samples: int) -> int:
        """How many of the edge samples, repeated to fill a whole step, come before the signal."""
        return (-samples % self.step) // 2


def _near_symmetric_bank() -> FilterBank:
    # Both trees use the same odd-length filters, one sample apart.
    alternating = np.array([-1, 1, -1, 1, -1, 1, -1])
    unused_taps = (0, TAPS - SHORT_TAPS)
    centred = np.pad(np.arange(-3, 4), unused_taps)

    def both_bands(lowpass: NDArray[np.float64], dual: NDArray[np.float64]) -> NDArray[np.float32]:
        return np.pad([lowpass, alternating * dual], ((0, 0), unused_taps)).astype(np.float32)

    return FilterBank(
        step=2,
        positions=np.array([[centred, centred + 1]] * 2, dtype=np.int64),
        analysis=both_bands(NEAR_SYMMETRIC_ANALYSIS, NEAR_SYMMETRIC_SYNTHESIS),
        synthesis=both_bands(NEAR_SYMMETRIC_SYNTHESIS, NEAR_SYMMETRIC_ANALYSIS),
    )


def _quarter_shift_bank() -> FilterBank:
    # One tree owns the even samples and the other the odd. Reversing the second tree's positions
    # rather than its taps makes both round alike, so that a flat image stays exactly flat.
    even = np.arange(-8, 12, 2)
    odd_reversed = 3 - even
    highpass = QUARTER_SHIFT[::-1] * np.resize([1, -1], TAPS)
    taps = np.array([QUARTER_SHIFT, highpass], dtype=np.float32)
    return FilterBank(
        step=4,
        positions=np.array([[even, odd_reversed], [odd_reversed, even]], dtype=np.int64),
        analysis=taps,
        synthesis=taps,
    )


_FIRST_LEVEL = _near_symmetric_bank()
_LATER_LEVELS = _quarter_shift_bank()


def filter_bank(level: int) -> FilterBank:
    """The filters of a level, counted from 1."""
    return _FIRST_LEVEL if level == 1 else _LATER_LEVELS
