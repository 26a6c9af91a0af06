"""The five pictures that the local-phase network is shown."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.imaging.dtcwt.checks import as_image
from pleura.imaging.local_phase.enhancement import enhance, transmission_map
from pleura.imaging.local_phase.fan import extend_fan, find_fan
from pleura.imaging.local_phase.monogenic import local_phase_energy, monogenic_signal
from pleura.imaging.radial_symmetry import radial_symmetry

PHASE_IMAGES = ("plain", "enhanced1", "enhanced2", "symmetry1", "symmetry2")
WAVELENGTHS = (0.15, 0.3)
ATTENUATION = 0.4
RADII = (0.02, 0.03, 0.045)
ECHOGENICITIES = {"1": 0.6, "2": 0.9}

_FAINTEST_PEAK = 0.01


def phase_images(
    frame: ArrayLike,
    *,
    wavelengths: Sequence[float] = WAVELENGTHS,
    attenuation: float = ATTENUATION,
    radii: Sequence[float] = RADII,
    wanted: Sequence[str] = PHASE_IMAGES,
) -> NDArray[np.float32]:
    """The `wanted` pictures of a frame in [0, 1], as (len(wanted), rows, columns) in [0, 1]."""
    pixels = as_image(frame)
    side = math.sqrt(pixels.size)

    @cache
    def energy() -> NDArray[np.float32]:
        fan = find_fan(pixels)
        signal = monogenic_signal(extend_fan(pixels, fan), [share * side for share in wavelengths])
        return np.sqrt(local_phase_energy(signal, dark_lines=False) * fan)

    @cache
    def picture(name: str) -> NDArray[np.float32]:
        kind, number = name[:-1], name[-1]
        if kind == "enhanced":
            transmission = transmission_map(pixels.shape, attenuation)
            return _scaled(enhance(energy(), transmission, ECHOGENICITIES[number]))
        if kind == "symmetry":
            in_pixels = [max(1, round(share * side)) for share in radii]
            return np.sqrt(_scaled(radial_symmetry(picture(f"enhanced{number}"), in_pixels)))
        return pixels.clip(0, 1)

    return np.stack([picture(name) for name in wanted])


def _scaled(image: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.maximum(image, 0) / max(image.max(), np.float32(1e-6))
