"""Thumbnails by which a copy of a scan can be found among many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.resizing import resize
from pleura.scans.scan import BLANK_WITHIN, Picture

SIDE = 32
KEY_FRAMES = 5
WORKING_SIDE = 192
_MARGIN_WITHIN = 0.08
_WIDE_MARGIN_SHARE = 0.04


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """A thumbnail of each key frame, and another without its margins if it has any.

    A blank scan has none.
    """

    thumbnails: NDArray[np.uint8]
    places: NDArray[np.int32]
    """For each, the frame's number, then its top, bottom, left and right in `reduced(frame)`."""

    @classmethod
    def of(cls, numbers: Sequence[int], pictures: Sequence[Picture]) -> Self:
        """The pictures are the `reduced` frames of those numbers."""
        thumbnails, places = [], []
        for number, picture in zip(numbers, pictures, strict=True):
            if np.ptp(picture) >= BLANK_WITHIN:
                for box in _boxes(picture):
                    thumbnails.append(thumbnail(cut(picture, box)))
                    places.append([number, *box])
        return cls(
            np.array(thumbnails, np.uint8).reshape(-1, SIDE, SIDE).copy(),
            np.array(places, np.int32).reshape(-1, 5).copy(),
        )


def reduced(frame: Picture) -> Picture:
    """A square of one size, so that neither resolution nor a stretch matters."""
    return resize(frame, WORKING_SIDE, WORKING_SIDE)


def cut(picture: Picture, box: Sequence[int]) -> Picture:
    top, bottom, left, right = box
    return picture[top:bottom, left:right]


def thumbnail(picture: Picture) -> NDArray[np.uint8]:
    small = resize(picture, SIDE, SIDE)
    return np.asarray(cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX).round(), np.uint8)


def _boxes(picture: Picture) -> list[tuple[int, int, int, int]]:
    whole = top, bottom, left, right = 0, WORKING_SIDE, 0, WORKING_SIDE
    # Twice, since padding of one shade may lie around a margin of another.
    for _ in range(2):
        inner = picture[top:bottom, left:right]
        # The ends of a line are left out: there, the two shades blend.
        rows = np.flatnonzero(np.ptp(inner[:, 3:-3], axis=1) > _MARGIN_WITHIN)
        columns = np.flatnonzero(np.ptp(inner[3:-3], axis=0) > _MARGIN_WITHIN)
        if min(len(rows), len(columns)) < SIDE:
            break
        top, bottom = top + int(rows[0]), top + int(rows[-1]) + 1
        left, right = left + int(columns[0]), left + int(columns[-1]) + 1
    narrow = min(bottom - top, right - left) > (1 - _WIDE_MARGIN_SHARE) * WORKING_SIDE
    return [whole] if narrow else [whole, (top, bottom, left, right)]
