"""Local phase images of ultrasound, in which lines stand out from speckle."""

from pleura.imaging.local_phase.enhancement import enhance, transmission_map
from pleura.imaging.local_phase.fan import extend_fan, find_fan
from pleura.imaging.local_phase.images import (
    ATTENUATION,
    PHASE_IMAGES,
    RADII,
    WAVELENGTHS,
    phase_images,
)
from pleura.imaging.local_phase.monogenic import (
    local_phase_energy,
    monogenic_signal,
    quadrature_filter,
)

__all__ = [
    "ATTENUATION",
    "PHASE_IMAGES",
    "RADII",
    "WAVELENGTHS",
    "enhance",
    "extend_fan",
    "find_fan",
    "local_phase_energy",
    "monogenic_signal",
    "phase_images",
    "quadrature_filter",
    "transmission_map",
]
