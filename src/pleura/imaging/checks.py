"""The arrays that the transforms and the texture kernels accept."""

from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

LARGEST_VALUE = 1e12
"""Squared coefficients of anything much larger would overflow float32."""

MOST_LEVELS = 16

KERNEL_LAYOUT: Final = ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE")
"""Numba would compile every kernel again for any other layout."""


def as_image(image: ArrayLike) -> Floats:
    """A finite 2-D float32 image, copied only if it must be."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"An image must hold real numbers, not {pixels.dtype}.")
    if pixels.ndim != 2 or pixels.size == 0:
        raise ValueError(
            f"An image must have shape (rows, columns) and at least one pixel, not {pixels.shape}. "
            "Pass one grey frame at a time."
        )
    lowest, highest = float(pixels.min()), float(pixels.max())
    if not -np.inf < lowest <= highest < np.inf:
        raise ValueError("The image holds NaN or infinite values. Replace them first.")
    if max(-lowest, highest) > LARGEST_VALUE:
        raise ValueError(f"The image holds values beyond {LARGEST_VALUE:g}. Scale it down first.")
    return np.require(pixels, np.float32, KERNEL_LAYOUT)


def check_levels(levels: int, name: str = "levels", most: int = MOST_LEVELS) -> None:
    """Raise `ValueError` unless the setting called `name` is a whole number from 1 to `most`."""
    if not isinstance(levels, int | np.integer) or not 1 <= levels <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most}, not {levels!r}.")
