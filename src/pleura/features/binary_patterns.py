"""Local binary patterns: which of a pixel's eight neighbours are at least as bright."""

import numpy as np
from numpy.typing import ArrayLike

from pleura.features.kernels import BANKS, as_mask, kernel, merge_banks, new_counters, tally
from pleura.imaging.checks import Floats, Mask, as_image

BINARY_PATTERNS = (*(f"uniform_{bright}" for bright in range(9)), "nonuniform")

_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_OUTSIDE = 2 ** len(_RING)
_PATTERN_COUNT = len(BINARY_PATTERNS)


def _pattern_of(bits: int) -> int:
    rotated = (bits >> 1) | (bits & 1) << 7
    return bits.bit_count() if (bits ^ rotated).bit_count() <= 2 else _PATTERN_COUNT - 1


_PATTERN_OF_BITS = np.array([_pattern_of(bits) for bits in range(_OUTSIDE)])


def binary_pattern_shares(image: ArrayLike, *, mask: ArrayLike | None = None) -> Floats:
    """The share of pixels with each of the ten rotation-invariant `BINARY_PATTERNS`.

    A pattern is uniform when the neighbours that are at least as bright as the centre form one
    arc, and is then named by their number. Only pixels whose whole 3 x 3 neighbourhood is in the
    region count. A flat region is all `uniform_8`; one with no such pixel gives zeros.

    >>> binary_pattern_shares([[9, 9, 9], [0, 5, 0], [0, 0, 0]])
    array([0., 0., 0., 1., 0., 0., 0., 0., 0., 0.], dtype=float32)
    """
    pixels = as_image(image)
    shares = np.empty(_PATTERN_COUNT, dtype=np.float32)
    describe_patterns(pixels, as_mask(mask, pixels.shape), shares)
    return shares


@kernel
def describe_patterns(image: Floats, mask: Mask | None, shares: Floats) -> None:
    """The kernel of `binary_pattern_shares`."""
    counters = new_counters((_OUTSIDE + 1) * BANKS)
    codes = np.empty(max(image.shape[1] - 2, 0), np.uint32)
    for row in range(image.shape[0] - 2):
        for column in range(codes.size):
            centre, bits, inside = image[row + 1, column + 1], 0, True
            for bit in range(len(_RING)):
                down, right = np.uint64(row + _RING[bit][0]), np.uint64(column + _RING[bit][1])
                bits |= (image[down, right] >= centre) << bit
                if mask is not None:
                    inside &= mask[down, right] & mask[row + 1, column + 1]
            codes[column] = bits if inside else _OUTSIDE
        tally(codes, counters)
    by_bits, by_pattern, pixels = merge_banks(counters), new_counters(shares.size), 0
    for bits in range(_OUTSIDE):
        by_pattern[_PATTERN_OF_BITS[bits]] += by_bits[bits]
        pixels += by_bits[bits]
    for pattern in range(shares.size):
        shares[pattern] = by_pattern[pattern] / max(pixels, 1)
