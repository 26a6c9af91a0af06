"""The coefficients of one transformed image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ORIENTATIONS = (15, 45, 75, 105, 135, 165)
"""The stripes that each sub-band responds to, in degrees anticlockwise from horizontal."""

SUBBAND_PAIRS = ((1, 0, 0, 5), (1, 1, 1, 4), (0, 1, 2, 3))
"""(Vertical band, horizontal band, the two sub-bands that they give); band 1 is the high-pass."""


@dataclass(frozen=True, eq=False)
class Pyramid:
    """One low-pass image and six complex sub-bands for each level, finest level first."""

    lowpasses: tuple[NDArray[np.float32], ...]
    """Shape (2 * rows, 2 * columns) each: the four trees, interleaved."""
    highpasses: tuple[NDArray[np.complex64], ...]
    """Shape (6, rows, columns) each, in the order of `ORIENTATIONS`."""
    image_shape: tuple[int, int]
