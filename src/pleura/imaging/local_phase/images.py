"""The five pictures that the local-phase network is shown."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.checks import as_image
from pleura.imaging.local_phase.enhancement import enhance, transmission_map
from pleura.imaging.local_phase.fan import extend_fan, find_fan
from pleura.imaging.local_phase.monogenic import local_phase_energy, monogenic_signal
from pleura.imaging.radial_symmetry import radial_symmetry

PHASE_IMAGES = ("plain", "enhanced1", "enhanced2", "symmetry1", "symmetry2")
WAVELENGTHS = (0.08, 0.2)
ATTENUATION = 0.6
RADII = (0.016, 0.024, 0.032)

_BY_ECHOGENICITY = {0.6: ("enhanced1", "symmetry1"), 0.9: ("enhanced2", "symmetry2")}
# Keeps the noise of a nearly flat picture from being raised to full contrast.
_LEAST_PEAK = 0.01


def phase_images(
    frame: ArrayLike,
    *,
    wavelengths: Sequence[float] = WAVELENGTHS,
    attenuation: float = ATTENUATION,
    radii: Sequence[float] = RADII,
    wanted: Sequence[str] = PHASE_IMAGES,
) -> NDArray[np.float32]:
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


def _bright_lines(frame: NDArray[np.float32], wavelengths: list[float]) -> NDArray[np.float32]:
    """The root of the energy in the fan. The root lifts B-lines above what depth takes away."""
    fan = find_fan(frame)
    signal = monogenic_signal(extend_fan(frame, fan), wavelengths)
    return np.sqrt(local_phase_energy(signal, dark_lines=False) * fan)


def _spots(enhanced: NDArray[np.float32], radii: list[float]) -> NDArray[np.float32]:
    """The cube root of the bright symmetry, which grows with the cube of the votes."""
    # Without the blur, a large frame's gradients would follow speckle that a small one has lost.
    smooth = cv2.GaussianBlur(enhanced, (0, 0), min(radii) / 2)
    symmetry = radial_symmetry(smooth, [max(1, round(radius)) for radius in radii])
    return np.cbrt(_scaled(symmetry))


def _scaled(image: NDArray[np.float32]) -> NDArray[np.float32]:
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
