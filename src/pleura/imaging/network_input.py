"""A picture as a network takes it, in training and in use alike."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.resizing import resize

# Keeps the noise of a nearly flat picture from being raised to full contrast.
_LEAST_SPREAD = 0.01


def standardised_square(frame: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Squeezed to `side` pixels each way, with mean 0 and standard deviation 1."""
    square = resize(frame, side, side)
    mean, spread = (np.float32(moment.item()) for moment in cv2.meanStdDev(square))
    return (square - mean) / max(spread, np.float32(_LEAST_SPREAD))
