"""Counting small whole numbers, the inner loop of most texture features."""

import numpy as np
from numpy.typing import NDArray

from pleura.features.compilation import kernel

BANKS = 4
"""Neighbouring pixels often share a code, and each increment of a counter waits for the last.
Taking turns among copies of the counter lets them overlap."""


@kernel
def new_counters(count: int) -> NDArray[np.uint32]:
    """Zeros. `np.zeros` does the same, but takes longer to compile."""
    counters = np.empty(count, np.uint32)
    for index in range(count):
        counters[index] = 0
    return counters


@kernel
def tally(codes: NDArray[np.uint16 | np.uint32], counters: NDArray[np.uint32]) -> None:
    """Add `codes` to counters that have room for `BANKS` copies of each code."""
    rounds = codes.size // BANKS
    for turn in range(rounds):
        for bank in range(BANKS):
            counters[codes[turn * BANKS + bank] * BANKS + bank] += 1
    for code in codes[rounds * BANKS :]:
        counters[code * BANKS] += 1


@kernel
def merge_banks(counters: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """How often each code was tallied."""
    counts = np.empty(counters.size // BANKS, np.uint32)
    for code in range(counts.size):
        total = 0
        for bank in range(BANKS):
            total += counters[code * BANKS + bank]
        counts[code] = total
    return counts
