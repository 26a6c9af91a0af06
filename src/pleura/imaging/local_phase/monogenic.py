"""Band-pass quadrature filters, the monogenic signal and its local phase energy."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import as_image

ALPHA = 0.2
DERIVATIVE_ORDER = 1.83


def quadrature_filter(frequency: ArrayLike, wavelength: float) -> NDArray[np.float32]:
    """The gain of the alpha-scale-space derivative filter at `frequency` cycles a pixel.

    It is `w^a exp(-(s w)^(2 alpha))`, with s and the height such that it peaks at 1 for a wave of
    `wavelength` pixels.

    >>> quadrature_filter([0, 1 / 8], 8).tolist()
    [0.0, 1.0]
    """
    relative = np.abs(np.asarray(frequency, np.float64)) * wavelength
    decay = DERIVATIVE_ORDER / (2 * ALPHA) * (1 - relative ** (2 * ALPHA))
    return np.asarray(relative**DERIVATIVE_ORDER * np.exp(decay), np.float32)


def monogenic_signal(image: ArrayLike, wavelengths: Sequence[float]) -> NDArray[np.float32]:
    """The even part, and the odd parts across and down, as (scales, 3, rows, columns).

    There is a scale for each of `wavelengths`, in pixels. The even part is the image through
    `quadrature_filter`, and the odd parts are its Riesz transform, `i wx / w` and `i wy / w`.
    The image is mirrored at its edges, so that one side does not leak into the other.
    """
    pixels = as_image(image)
    if len(wavelengths) == 0 or not all(0 < length < math.inf for length in wavelengths):
        raise ValueError(f"wavelengths must be one or more positive numbers, not {wavelengths!r}.")
    rows, columns = pixels.shape
    (top, bottom), (left, right) = (_margins(side, max(wavelengths)) for side in pixels.shape)
    mirrored = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REFLECT)
    # The filters ignore the level anyway. Without it, a flat image gives exactly zero.
    mirrored -= pixels[0, 0]
    spectrum = cv2.dft(mirrored)
    signal = np.empty((len(wavelengths), 3, rows, columns), np.float32)
    for scale, wavelength in zip(signal, wavelengths, strict=True):
        for part, gains in zip(scale, _packed_filters(spectrum.shape, wavelength), strict=True):
            filtered = cv2.mulSpectrums(spectrum, gains, 0, mirrored)
            filtered = cv2.idft(filtered, filtered, cv2.DFT_REAL_OUTPUT)
            part[:] = filtered[top : top + rows, left : left + columns]
    return signal


def local_phase_energy(
    signal: NDArray[np.float32], *, dark_lines: bool = True
) -> NDArray[np.float32]:
    """The sum over a `monogenic_signal`'s scales of `|even| - |odd|`, clipped at 0.

    It is high along lines and 0 along edges. Without `dark_lines` the even part keeps its sign, so
    that only bright lines count.
    """
    energy = np.zeros(signal.shape[2:], np.float32)
    for even, across, down in signal:
        energy += np.abs(even) if dark_lines else even
        energy -= np.sqrt(across * across + down * down)
    return np.maximum(energy, 0)


def _margins(side: int, wavelength: float) -> tuple[int, int]:
    """Half a wavelength or more at each end, making up a length that transforms quickly."""
    extra = 8 * cv2.getOptimalDFTSize(math.ceil((side + min(wavelength, side)) / 8)) - side
    return extra // 2, extra - extra // 2


@lru_cache(maxsize=8)
def _packed_filters(shape: tuple[int, int], wavelength: float) -> tuple[NDArray[np.float32], ...]:
    """One scale's three filters, in OpenCV's packed layout, with the inverse transform's 1 / n."""
    down, across = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    frequency = np.hypot(down, across)
    even = quadrature_filter(frequency, wavelength)
    odd = 1j * even / np.where(frequency > 0, frequency, 1)
    # The shortest wave has no direction, and so no odd part.
    across, down = (np.where(np.abs(axis) < 0.5, axis, 0) for axis in (across, down))
    kernels = (np.fft.irfft2(gains, shape) for gains in (even, odd * across, odd * down))
    return tuple(cv2.dft(kernel, flags=cv2.DFT_SCALE).astype(np.float32) for kernel in kernels)
