"""Local phase images of ultrasound, in which lines stand out from speckle.

They follow the prose of the paper behind `phase-cnn`. The paper gives the order of the steps,
alpha-scale-space filters at two scales, the Beer-Lambert law, the two echogenicities, and the
constants 0.85 and 0.0001. The form of each formula is unconfirmed, as are `ALPHA`,
`DERIVATIVE_ORDER` and the constants of the radial symmetry. The rest is Pleura's own: the fan is
extended, or its edge would pass for a line, and only bright lines count, or rib shadows would pass
for B-lines. Each picture is scaled by its own peak, so it does not show how strong its lines are.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pleura.imaging.checks import Floats, Mask, as_image
from pleura.imaging.radial_symmetry import radial_symmetry

ALPHA = 0.2
DERIVATIVE_ORDER = 1.83

TISSUE_EXPONENT = 0.85
LEAST_TRANSMISSION = 0.0001

_LIT_FROM = 0.02
_RIM_SHARE = 0.01

PHASE_IMAGES = ("plain", "enhanced1", "enhanced2", "symmetry1", "symmetry2")
WAVELENGTHS = (0.08, 0.2)
ATTENUATION = 0.6
RADII = (0.016, 0.024, 0.032)
_BY_ECHOGENICITY = {0.6: ("enhanced1", "symmetry1"), 0.9: ("enhanced2", "symmetry2")}
# Keeps the noise of a nearly flat picture from being raised to full contrast.
_LEAST_PEAK = 0.01


def quadrature_filter(frequency: ArrayLike, wavelength: float) -> Floats:
    """The gain of the alpha-scale-space derivative filter at `frequency` cycles a pixel.

    It is `w^a exp(-(s w)^(2 alpha))`, with s and the height such that it peaks at 1 for a wave of
    `wavelength` pixels.

    >>> quadrature_filter([0, 1 / 8], 8).tolist()
    [0.0, 1.0]
    """
    relative = np.abs(np.asarray(frequency, np.float64)) * wavelength
    decay = DERIVATIVE_ORDER / (2 * ALPHA) * (1 - relative ** (2 * ALPHA))
    return np.asarray(relative**DERIVATIVE_ORDER * np.exp(decay), np.float32)


def monogenic_signal(image: ArrayLike, wavelengths: Sequence[float]) -> Floats:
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


def local_phase_energy(signal: Floats, *, dark_lines: bool = True) -> Floats:
    """The sum over a `monogenic_signal`'s scales of `|even| - |odd|`, clipped at 0.

    It is high along lines and 0 along edges. Without `dark_lines` the even part keeps its sign, so
    that only bright lines count.
    """
    energy = np.zeros(signal.shape[2:], np.float32)
    for even, across, down in signal:
        energy += np.abs(even) if dark_lines else even
        energy -= np.sqrt(across * across + down * down)
    return np.maximum(energy, 0)


def transmission_map(shape: tuple[int, ...], attenuation: float) -> Floats:
    """Beer-Lambert's `exp(-attenuation depth)`, with depth from 0 (top row) to 1 (bottom row)."""
    if not 0 <= attenuation < math.inf:
        raise ValueError(f"attenuation must be 0 or more, not {attenuation!r}.")
    depth = np.linspace(0, 1, shape[0])[:, None]
    return np.broadcast_to(np.exp(-attenuation * depth), shape).astype(np.float32)


def enhance(energy: Floats, transmission: Floats, echogenicity: float) -> Floats:
    """`(energy - beta) / max(transmission, 0.0001)^0.85 + beta`, not clipped.

    Beta is the share `echogenicity` of the largest energy. With depth, whatever is above beta
    grows and whatever is below it sinks, far past zero if little is transmitted.
    """
    beta = np.float32(echogenicity) * energy.max()
    return (energy - beta) / np.maximum(transmission, LEAST_TRANSMISSION) ** TISSUE_EXPONENT + beta


def find_fan(frame: Floats) -> Mask:
    """Pixels clear of the black that reaches the frame's edge. Black within the tissue is kept."""
    black = (frame <= frame.min() + _LIT_FROM).view(np.uint8)
    framed = cv2.copyMakeBorder(black, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[1])
    cv2.floodFill(framed, None, (0, 0), [2])
    outside = (framed[1:-1, 1:-1] == 2).view(np.uint8)
    # Resizing and compression leave a dim rim, which is not tissue.
    width = 2 * max(1, round(_RIM_SHARE * min(frame.shape))) + 1
    return cv2.dilate(outside, np.ones((width, width), np.uint8)) == 0


def extend_fan(frame: Floats, fan: Mask) -> Floats:
    """The frame, with all that is outside `fan` filled smoothly from the nearest tissue."""
    if fan.all() or not fan.any():
        return frame
    weight = fan.astype(np.float32)
    return _filled(frame * weight, weight)


def phase_images(
    frame: ArrayLike,
    *,
    wavelengths: Sequence[float] = WAVELENGTHS,
    attenuation: float = ATTENUATION,
    radii: Sequence[float] = RADII,
    wanted: Sequence[str] = PHASE_IMAGES,
) -> Floats:
    """The `wanted` pictures of a frame in [0, 1], as (len(wanted), rows, columns) in [0, 1].

    The probe is at the top. `wavelengths` and `radii` are shares of the frame's side,
    `sqrt(rows * columns)`, and `attenuation` is over its whole height.
    """
    pixels = as_image(frame)
    _check_settings(wavelengths, radii, wanted)
    transmission = transmission_map(pixels.shape, attenuation)
    side = math.sqrt(pixels.size)
    pictures = {"plain": pixels.clip(0, 1)}
    if set(wanted) != {"plain"}:
        lines = _bright_lines(pictures["plain"], [share * side for share in wavelengths])
        for echogenicity, (enhanced, symmetry) in _BY_ECHOGENICITY.items():
            if enhanced in wanted or symmetry in wanted:
                pictures[enhanced] = _scaled(enhance(lines, transmission, echogenicity))
            if symmetry in wanted:
                pictures[symmetry] = _spots(pictures[enhanced], [share * side for share in radii])
    return np.stack([pictures[name] for name in wanted])


def _bright_lines(frame: Floats, wavelengths: list[float]) -> Floats:
    """The root of the energy in the fan. The root lifts B-lines above what depth takes away."""
    fan = find_fan(frame)
    signal = monogenic_signal(extend_fan(frame, fan), wavelengths)
    return np.sqrt(local_phase_energy(signal, dark_lines=False) * fan)


def _spots(enhanced: Floats, radii: list[float]) -> Floats:
    """The cube root of the bright symmetry, which grows with the cube of the votes."""
    # Without the blur, a large frame's gradients would follow speckle that a small one has lost.
    smooth = cv2.GaussianBlur(enhanced, (0, 0), min(radii) / 2)
    symmetry = radial_symmetry(smooth, [max(1, round(radius)) for radius in radii])
    return np.cbrt(_scaled(symmetry))


def _scaled(image: Floats) -> Floats:
    return np.divide(np.maximum(image, 0), max(float(image.max()), _LEAST_PEAK))


def _check_settings(
    wavelengths: Sequence[float], radii: Sequence[float], wanted: Sequence[str]
) -> None:
    if len(wanted) == 0 or not set(wanted) <= set(PHASE_IMAGES):
        raise ValueError(f"wanted must list some of {', '.join(PHASE_IMAGES)}, not {wanted!r}.")
    for name, shares in (("wavelengths", wavelengths), ("radii", radii)):
        if len(shares) == 0 or not all(0 < share <= 1 for share in shares):
            raise ValueError(
                f"{name} must be shares of the frame's side, above 0 and up to 1, not {shares!r}."
            )


def _margins(side: int, wavelength: float) -> tuple[int, int]:
    """Half a wavelength or more at each end, making up a length that transforms quickly."""
    extra = 8 * cv2.getOptimalDFTSize(math.ceil((side + min(wavelength, side)) / 8)) - side
    return extra // 2, extra - extra // 2


@lru_cache(maxsize=8)
def _packed_filters(shape: tuple[int, int], wavelength: float) -> tuple[Floats, ...]:
    """One scale's three filters, in OpenCV's packed layout, with the inverse transform's 1 / n."""
    down, across = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    frequency = np.hypot(down, across)
    even = quadrature_filter(frequency, wavelength)
    odd = 1j * even / np.where(frequency > 0, frequency, 1)
    # The shortest wave has no direction, and so no odd part.
    across, down = (np.where(np.abs(axis) < 0.5, axis, 0) for axis in (across, down))
    kernels = (np.fft.irfft2(gains, shape) for gains in (even, odd * across, odd * down))
    return tuple(cv2.dft(kernel, flags=cv2.DFT_SCALE).astype(np.float32) for kernel in kernels)


def _filled(weighted: Floats, weight: Floats) -> Floats:
    """Make up each pixel's missing weight from the same picture at half the size."""
    if weight.size == 1:
        return weighted / weight
    coarse = _filled(np.asarray(cv2.pyrDown(weighted)), np.asarray(cv2.pyrDown(weight)))
    return weighted + (1 - weight) * cv2.pyrUp(coarse, dstsize=weight.shape[::-1])
