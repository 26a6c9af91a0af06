"""The first level of the redundant (stationary) wavelet transform."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.dtcwt.checks import as_image

STATIONARY_BANDS = ("LL", "LH", "HL", "HH")
"""PyWavelets' cA, cH, cV and cD. The first letter is the filter across, the second that down."""


def stationary_wavelet(image: ArrayLike, wavelet: str = "db2") -> NDArray[np.float32]:
    """The `STATIONARY_BANDS` as (4, rows, columns), equal to level 1 of `pywt.swt2`.

    The image is periodic, as there. An odd side repeats its end, and is cropped back.

    >>> stationary_wavelet([[1, 1], [0, 0]], "haar")[:, 0, 0].round(3).tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    pixels = as_image(image)
    low, high = _taps(check_wavelet(wavelet))
    rows, columns = pixels.shape
    if rows % 2 or columns % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
    after = len(low) // 2
    before = len(low) - 1 - after
    wrapped = cv2.copyMakeBorder(pixels, before, after, before, after, cv2.BORDER_WRAP)
    bands = np.empty((len(STATIONARY_BANDS), rows, columns), np.float32)
    filters = ((low, low), (low, high), (high, low), (high, high))
    for band, (across, down) in zip(bands, filters, strict=True):
        band[:] = cv2.sepFilter2D(wrapped, -1, across, down, anchor=(0, 0))[:rows, :columns]
    return bands


def check_wavelet(name: str) -> str:
    """`name`, if it is one of PyWavelets' discrete wavelets. Otherwise a `ValueError`."""
    if name not in _discrete_wavelets():
        raise ValueError(
            f"{name!r} is not a discrete wavelet. Use one such as haar, db2, sym4, coif1 or "
            "bior2.2; pywt.wavelist(kind='discrete') lists them all."
        )
    return name


@cache
def _discrete_wavelets() -> tuple[str, ...]:
    import pywt

    return tuple(pywt.wavelist(kind="discrete"))


@cache
def _taps(wavelet: str) -> NDArray[np.float32]:
    """The low-pass and high-pass filters, reversed because OpenCV correlates."""
    import pywt

    return np.array([taps[::-1] for taps in pywt.Wavelet(wavelet).filter_bank[:2]], np.float32)
