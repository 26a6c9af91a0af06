"""Preparing a picture for features: normalisation, equalisation, emphasis and the lung box."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.lung_masks import LungMask
from pleura.scans.scan import Picture

# Far more than the grey levels counted afterwards, so that equalising leaves none of them empty.
_EQUALISING_BINS = 4096

# Darker than this is background, outside the fan or the body.
_BACKGROUND = 0.02
# Room around the lungs, as shares of their box. Most is below, for the diaphragm.
_ABOVE, _BELOW, _BESIDE = 0.05, 0.1, 0.05
_LEAST_BOX = 0.25


def percentiles(values: NDArray[np.floating], percents: Sequence[float]) -> NDArray[np.float64]:
    """As `np.percentile` of finite values, but several times quicker, since sorting is vectorised.

    >>> percentiles(np.array([[4.0, 0.0], [2.0, 1.0]]), [0, 50, 100]).tolist()
    [0.0, 1.5, 4.0]
    """
    rising = np.sort(values, axis=None)
    places = np.divide(percents, 100) * (rising.size - 1)
    before = places.astype(np.intp)
    lower, upper = rising[before], rising[np.minimum(before + 1, rising.size - 1)]
    return np.asarray(lower + (upper - lower) * (places - before))


def emphasise_high_frequencies(
    image: Picture, offset: float = 0.5, gain: float = 0.75, cutoff: float = 40
) -> Picture:
    """Filter by `offset + gain (1 - exp(-D² / (2 cutoff²)))`, with D in cycles across the image.

    That equals `(offset + gain) I - gain blur(I)`, with sigma `side / (2 pi cutoff)`.
    """
    down, across = (side / (2 * np.pi * cutoff) for side in image.shape)
    blurred = cv2.GaussianBlur(image, (0, 0), across, sigmaY=down, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.addWeighted(image, offset + gain, blurred, -gain, 0))


def equalise(image: Picture) -> Picture:
    """Each pixel becomes the share of pixels that are no brighter."""
    lowest, highest = cv2.minMaxLoc(image)[:2]
    scale = (_EQUALISING_BINS - 1) / (highest - lowest) if highest > lowest else 0
    bins = ((image - np.float32(lowest)) * np.float32(scale)).astype(np.intp)
    return (np.bincount(bins.ravel()).cumsum() / image.size).astype(np.float32).take(bins)


def normalise_intensity(picture: Picture, middle_grey: float | None) -> Picture:
    """White is the brightest percent, and the centre's median is `middle_grey`, if one is given.

    So neither a gain nor a gamma changes the result.
    """
    sample = picture[::2, ::2]
    white = max(percentiles(sample, [99]).item(), 1 / 255)
    if middle_grey is None:
        return (picture / white).clip(0, 1)
    rows, columns = (length // 8 for length in sample.shape)
    centre = sample[rows : len(sample) - rows, columns : sample.shape[1] - columns] / white
    tissue = centre[centre > _BACKGROUND]
    median = np.clip(percentiles(tissue, [50]).item(), 0.03, 0.95) if tissue.size else middle_grey
    return (picture / white).clip(0, 1) ** np.float32(np.log(middle_grey) / np.log(median))


def lung_box(lungs: LungMask) -> NDArray[np.float64]:
    """[[top, bottom], [left, right]] as shares of the film; all of it if no lungs were found."""
    spans = []
    for axis, (before, after) in enumerate(((_ABOVE, _BELOW), (_BESIDE, _BESIDE))):
        inside = np.flatnonzero(lungs.any(axis=1 - axis))
        if len(inside) < _LEAST_BOX * lungs.shape[axis]:
            return np.array([[0.0, 1.0], [0.0, 1.0]])
        start, stop = np.array([inside[0], inside[-1] + 1]) / lungs.shape[axis]
        spans.append([start - before * (stop - start), stop + after * (stop - start)])
    return np.clip(spans, 0, 1)


def around_lungs(film: Picture, lungs: LungMask) -> Picture:
    """The part of a film within `lung_box`."""
    (top, bottom), (left, right) = (lung_box(lungs).T * film.shape).T.astype(int)
    return film[top : bottom + 1, left : right + 1]
