"""Bringing pictures to one brightness and framing."""

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.lung_masks import LungMask
from pleura.imaging.percentiles import percentiles
from pleura.scans.scan import Picture

# Darker than this is background, outside the fan or the body.
_BACKGROUND = 0.02
# Room around the lungs, as shares of their box. Most is below, for the diaphragm.
_ABOVE, _BELOW, _BESIDE = 0.05, 0.1, 0.05
_LEAST_BOX = 0.25


def levelled(picture: Picture, middle_grey: float | None) -> Picture:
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
    (top, bottom), (left, right) = (lung_box(lungs).T * film.shape).T.astype(int)
    return film[top : bottom + 1, left : right + 1]
