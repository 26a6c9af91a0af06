"""Making up for the sound that is lost with depth."""

import math

import numpy as np
from numpy.typing import NDArray

TISSUE_EXPONENT = 0.85
LEAST_TRANSMISSION = 0.0001


def transmission_map(shape: tuple[int, ...], attenuation: float) -> NDArray[np.float32]:
    """Beer-Lambert's `exp(-attenuation depth)`, with depth from 0 (top row) to 1 (bottom row)."""
    if not 0 <= attenuation < math.inf:
        raise ValueError(f"attenuation must be 0 or more, not {attenuation!r}.")
    depth = np.linspace(0, 1, shape[0])[:, None]
    return np.broadcast_to(np.exp(-attenuation * depth), shape).astype(np.float32)


def enhance(
    energy: NDArray[np.float32], transmission: NDArray[np.float32], echogenicity: float
) -> NDArray[np.float32]:
    """`(energy - beta) / max(transmission, 0.0001)^0.85 + beta`, not clipped.

    Beta is the share `echogenicity` of the largest energy. With depth, whatever is above beta
    grows and whatever is below it sinks, far past zero if little is transmitted.
    """
    beta = np.float32(echogenicity) * energy.max()
    return (energy - beta) / np.maximum(transmission, LEAST_TRANSMISSION) ** TISSUE_EXPONENT + beta
