"""A coarse summary of the part of a picture that should say nothing of the lungs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.local_phase import find_fan
from pleura.imaging.lung_masks import largest_piece
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import built_in_segmenter
from pleura.scans.scan import Picture

CELLS = 8
_SIDE = 96
# Generous, since a segmenter tends to leave out the lung that is white with disease.
_LUNG_MARGIN_SHARE = 0.08
_BODY_MARGIN_SHARE = 0.03
_LEAST_SHARE_OF_CELL = 0.25


def outside_lungs(film: Picture) -> Picture:
    """Brightness and roughness on a grid, clear of both lungs and all between them, else NaN."""
    mask, _ = built_in_segmenter().segment(film, (_SIDE, _SIDE))
    return _summary(film, _clear_of(mask > 0, _LUNG_MARGIN_SHARE))


def outside_body(frame: Picture) -> Picture:
    """The same beyond an ultrasound fan or a CT slice's body, and where that border lies."""
    body = largest_piece(find_fan(resize(frame, _SIDE, _SIDE)))
    outside = _clear_of(body, _BODY_MARGIN_SHARE)
    return np.concatenate([_summary(frame, outside), _cell_means(outside)])


def _clear_of(mask: NDArray[np.bool_], margin_share: float) -> Picture:
    """1 beyond the mask's convex hull and a margin, and 0 within."""
    outside = np.ones(mask.shape, np.float32)
    if mask.any():
        hull = cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8)))
        cv2.fillConvexPoly(outside, hull, [0])
        cv2.polylines(outside, [hull], True, [0], round(2 * margin_share * _SIDE))
    return outside


def _summary(frame: Picture, outside: Picture) -> Picture:
    small, shares = resize(frame, _SIDE, _SIDE), _cell_means(outside)
    roughness = np.sqrt(np.abs(cv2.Laplacian(small, -1)))
    shares[shares < _LEAST_SHARE_OF_CELL] = np.nan
    return np.concatenate([_cell_means(plane * outside) / shares for plane in (small, roughness)])


def _cell_means(plane: Picture) -> Picture:
    return resize(plane, CELLS, CELLS).ravel()
