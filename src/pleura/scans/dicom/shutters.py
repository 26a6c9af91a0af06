"""The part of a frame that its display shutter and its collimator leave open.

PS3.3 C.7.6.11 and C.8.7.3 give both the same three shapes, in pixels counted from 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from pleura.scans.dicom.header import Header, numbers, text
from pleura.scans.grey import Grey, Pixels

_GROUPS = {"Shutter": "FrameDisplayShutterSequence", "Collimator": "CollimatorShapeSequence"}
_EDGES = ("UpperHorizontal", "LeftVertical", "LowerHorizontal", "RightVertical")
_MOST_NUMBERS, _FURTHEST = 2048, 2**20
_USUAL_SHARE = 0.25
_SMALLEST_SIDE = 8


@dataclass(frozen=True)
class _Outline:
    points: tuple[tuple[int, int], ...]
    """Rows and columns, from 0, of a polygon's vertices or of a circle's centre."""
    radii: tuple[int, int] | None = None
    """In rows and in columns."""


@dataclass(frozen=True, eq=False)
class Opening:
    """What lies inside some outlines."""

    inside: NDArray[np.bool_]
    """Shaped as the stored frame."""
    box: tuple[slice, slice]
    doubtful: bool
    """It is small or overruns the frame, as when the image was resized after it was noted."""

    def close(self, picture: Grey, *, extend: bool) -> Grey:
        """Within `box`, the outside becomes black, or repeats the nearest pixel inside."""
        inside = self.inside[self.box]
        if inside.all():
            return picture
        closed = np.zeros_like(picture)
        closed[self.box] = picture[self.box] * inside
        if extend:
            closed[self.box][~inside] = picture[self.box][self._nearest_inside]
        return closed

    @cached_property
    def _nearest_inside(self) -> tuple[NDArray[np.int32], ...]:
        from scipy.ndimage import distance_transform_edt

        outside = ~self.inside[self.box]
        nearest = distance_transform_edt(outside, return_distances=False, return_indices=True)
        return tuple(nearest[:, outside])


def find_opening(
    header: Header, frame: int, aspect: float, stored: Callable[[], Pixels]
) -> Opening | None:
    """None if all is open. `stored` is called only to settle a doubt."""
    shape = header.dataset.Rows, header.dataset.Columns
    believed: tuple[_Outline, ...] = ()
    for device in _GROUPS:
        outlines = _outlines(header, frame, device, aspect)
        opening = _opening(outlines, shape)
        if opening and (not opening.doubtful or _is_plain_outside(stored(), opening)):
            believed += outlines
    return _opening(believed, shape)


def _outlines(header: Header, frame: int, device: str, aspect: float) -> tuple[_Outline, ...]:
    dataset = header.group(frame, _GROUPS[device])
    shapes, outlines = text(dataset, f"{device}Shape").upper(), []

    def whole(*keywords: str) -> list[int]:
        found = [round(value) - 1 for key in keywords for value in numbers(dataset, key)]
        usable = len(found) <= _MOST_NUMBERS and all(abs(value) < _FURTHEST for value in found)
        return found if usable else []

    if "RECTANGULAR" in shapes and len(edges := whole(*(f"{device}{e}Edge" for e in _EDGES))) == 4:
        top, left, bottom, right = edges
        outlines.append(_Outline(((top, left), (top, right), (bottom, right), (bottom, left))))
    if "CIRCULAR" in shapes:
        circle = whole(f"CenterOfCircular{device}", f"RadiusOfCircular{device}")
        if len(circle) == 3 and 0 < (radius := circle[2] + 1) * aspect < _FURTHEST:
            # The radius is counted along a row.
            outlines.append(_Outline(((circle[0], circle[1]),), (round(radius * aspect), radius)))
    if "POLYGONAL" in shapes and len(vertices := whole(f"VerticesOfThePolygonal{device}")) >= 6:
        outlines.append(_Outline(tuple(zip(vertices[::2], vertices[1::2], strict=False))))
    return tuple(outlines)


@lru_cache(maxsize=4)  # The frames of a clip or a series nearly always share theirs.
def _opening(outlines: tuple[_Outline, ...], shape: tuple[int, int]) -> Opening | None:
    if not outlines:
        return None
    import cv2

    inside, overruns = np.ones(shape, bool), False
    for outline in outlines:
        drawn, points = np.zeros(shape, np.uint8), np.array(outline.points, np.int32)
        if outline.radii:
            down, across = (
                (np.arange(side) - centre) / max(radius, 1)
                for side, centre, radius in zip(shape, points[0], outline.radii, strict=True)
            )
            inside &= across**2 <= 1 - down[:, None] ** 2
        else:
            inside &= cv2.fillPoly(drawn, [points[:, ::-1].copy()], (1,)) > 0
        # An edge that is out of sight is given as just outside the frame.
        overruns = overruns or bool((points < -2).any() or (points > shape).any())
    rows, columns = (np.flatnonzero(inside.any(axis=axis)).tolist() for axis in (1, 0))
    if inside.all() or min(len(rows), len(columns)) < _SMALLEST_SIDE:
        return None
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return Opening(inside, box, overruns or bool(inside.mean() < _USUAL_SHARE))


def _is_plain_outside(stored: Pixels, opening: Opening) -> bool:
    """Whether the outside lacks the range of greys that anatomy would give it."""
    step = max(1, min(stored.shape[:2]) // 256)
    pixels, inside = stored[::step, ::step], opening.inside[::step, ::step]
    if inside.all() or not inside.any():
        return False
    within, without = (np.ptp(np.percentile(pixels[part], [10, 90])) for part in (inside, ~inside))
    return bool(without < within / 3)
