"""Sharpening a film and evening out its grey levels."""

import cv2
import numpy as np
from numpy.typing import NDArray

# Far more than the grey levels counted afterwards, so that equalising leaves none of them empty.
_EQUALISING_BINS = 4096


def emphasise_high_frequencies(
    image: NDArray[np.float32], offset: float = 0.5, gain: float = 0.75, cutoff: float = 40
) -> NDArray[np.float32]:
    """Filter by `offset + gain (1 - exp(-D² / (2 cutoff²)))`, with D in cycles across the image.

    That equals `(offset + gain) I - gain blur(I)`, with sigma `side / (2 pi cutoff)`.
    """
    down, across = (side / (2 * np.pi * cutoff) for side in image.shape)
    blurred = cv2.GaussianBlur(image, (0, 0), across, sigmaY=down, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.addWeighted(image, offset + gain, blurred, -gain, 0))


def equalise(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each pixel becomes the share of pixels that are no brighter."""
    lowest, highest = cv2.minMaxLoc(image)[:2]
    scale = (_EQUALISING_BINS - 1) / (highest - lowest) if highest > lowest else 0
    bins = ((image - np.float32(lowest)) * np.float32(scale)).astype(np.intp)
    return (np.bincount(bins.ravel()).cumsum() / image.size).astype(np.float32).take(bins)
