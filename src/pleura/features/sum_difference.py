"""Unser's sum and difference histograms."""

import numpy as np
from numpy.typing import ArrayLike

from pleura.features.kernels import as_quantised


def sum_difference_entropy(
    quantised: ArrayLike, grey_levels: int = 256, *, offset: tuple[int, int] = (0, 1)
) -> float:
    """The entropy of the sums of pixel pairs plus that of their signed differences, in bits.

    `quantised` is as `quantise` returns it, and `offset` is in (rows, columns). Both pixels of a
    pair must be in the region. No pairs give 0.

    >>> sum_difference_entropy([[1, 2, 1, 2, 1]], 2)
    1.0
    """
    pixels = as_quantised(quantised, grey_levels, None)
    overlap = [
        (slice(max(0, -step), max(0, side - step)), slice(max(0, step), max(0, side + step)))
        for step, side in zip(offset, pixels.shape, strict=True)
    ]
    first, second = (pixels[part].view(np.int16) for part in zip(*overlap, strict=True))
    inside = (first > 0) & (second > 0)
    entropy = 0.0
    for values in (first + second, first - second + grey_levels):
        counts = np.bincount((values * inside).ravel(), minlength=1)[1:]
        shares = counts[counts > 0] / max(counts.sum(), 1)
        entropy -= shares @ np.log2(shares)
    return float(entropy)
