"""The first level of the redundant (stationary) wavelet transform."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pleura.imaging.checks import Floats, as_image

STATIONARY_BANDS = ("LL", "LH", "HL", "HH")
"""PyWavelets' cA, cH, cV and cD. The first letter is the filter across, the second that down."""


def stationary_wavelet(image: ArrayLike, wavelet: str = "db2") -> Floats:
    """The `STATIONARY_BANDS` as (4, rows, columns), equal to level 1 of `pywt.swt2`.

    The image is periodic, as there. An odd side repeats its end, and is cropped back.

    >>> stationary_wavelet([[1, 1], [0, 0]], "haar")[:, 0, 0].round(3).tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    pixels = as_image(image)
    filters = _taps(check_wavelet(wavelet))
    rows, columns = pixels.shape
    if rows % 2 or columns % 2:
        pixels = np.pad(pixels, [(0, rows % 2), (0, columns % 2)], "edge")
    after = filters.shape[1] // 2
    before = filters.shape[1] - 1 - after
    wrapped = cv2.copyMakeBorder(pixels, before, after, before, after, cv2.BORDER_WRAP)
    bands = np.empty((2, 2, rows, columns), np.float32)
    for pair, across in zip(bands, filters, strict=True):
        halfway = cv2.filter2D(wrapped, -1, across[None], anchor=(0, 0))[:, :columns]
        for band, down in zip(pair, filters, strict=True):
            band[:] = cv2.filter2D(halfway, -1, down[:, None], anchor=(0, 0))[:rows]
    return bands.reshape(len(STATIONARY_BANDS), rows, columns)


@cache
def check_wavelet(name: str) -> str:
    """`name`, if it is one of PyWavelets' discrete wavelets. Otherwise a `ValueError`."""
    import pywt  # type: ignore[import-untyped, unused-ignore]

    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError(
            f"{name!r} is not a discrete wavelet. Use one such as haar, db2, sym4, coif1 or "
            "bior2.2; pywt.wavelist(kind='discrete') lists them all."
        )
    return name


@cache
def _taps(wavelet: str) -> Floats:
    """The low-pass and high-pass filters, reversed because OpenCV correlates."""
    import pywt

    return np.array([taps[::-1] for taps in pywt.Wavelet(wavelet).filter_bank[:2]], np.float32)
