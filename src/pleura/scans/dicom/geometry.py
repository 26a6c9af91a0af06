"""Where a DICOM frame lies in the patient and in time, and which part of it is the picture."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pleura.errors import Message
from pleura.scans.dicom.examination import header_modality
from pleura.scans.dicom.header import Header, numbers, text, values
from pleura.scans.grey import Pixels
from pleura.scans.orientation import (
    Orientation,
    Spacing,
    Vector,
    normal_of,
    pixel_aspect,
    with_square_pixels,
)
from pleura.scans.scan import Modality, Picture

# PS3.3 C.7.6.11 and C.8.7.3 give both the same three shapes, in pixels counted from 1.
_GROUPS = {"Shutter": "FrameDisplayShutterSequence", "Collimator": "CollimatorShapeSequence"}
_EDGES = ("UpperHorizontal", "LeftVertical", "LowerHorizontal", "RightVertical")
_MOST_NUMBERS, _FURTHEST = 2048, 2**20
_LEAST_USUAL_OPEN_SHARE = 0.25
_SMALLEST_SIDE = 8

# Codes of an ultrasound region's spatial format, data type and unit (PS3.3 C.8.5.5.1).
_TWO_DIMENSIONAL, _TRACES, _BARS, _CENTIMETRES = 1, (2, 3), (13, 14), 3
# Bits of an ultrasound image's fourth Image Type (PS3.3 C.8.5.6.1.1).
_PICTURE_MODES, _TRACE_MODES = 0x0001, 0x002E
_CORNERS = ("MinY0", "MinX0", "MaxY1", "MaxX1")
_DIRECTIONS = dict(zip("LPHRAF", [*np.eye(3), *-np.eye(3)], strict=True))


@dataclass(frozen=True)
class _Outline:
    points: tuple[tuple[int, int], ...]
    """Rows and columns, from 0, of a polygon's vertices or of a circle's centre."""
    radii: tuple[int, int] | None = None
    """In rows and in columns."""


@dataclass(frozen=True, eq=False)
class _Opening:
    """The part of a frame that its display shutter and its collimator leave open."""

    inside: NDArray[np.bool_]
    """Shaped as the stored frame."""
    box: tuple[slice, slice]
    doubtful: bool
    """Whether it is small or overruns the frame, as it may if the image was resized."""

    def close(self, picture: Picture, *, extend: bool) -> Picture:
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


@dataclass(frozen=True)
class Layout:
    """How a stored frame is cropped, turned and stretched to be upright with square pixels."""

    crop: tuple[slice, slice]
    opening: _Opening | None
    is_film: bool
    orientation: Orientation
    shape: tuple[int, int]
    """The shape once cropped, upright and with square pixels."""
    spacing: Spacing | None

    @classmethod
    def of(cls, header: Header, frame: int, stored: Callable[[], Pixels]) -> Self:
        """The layout of one frame. `stored` decodes that frame, and is seldom called."""
        dataset = header.dataset
        regions = _picture_regions(dataset)
        spacing = (
            _region_spacing(regions)
            or _pair(numbers(header.group(frame, "PixelMeasuresSequence"), "PixelSpacing"))
            or _pair(numbers(dataset, "ImagerPixelSpacing"))
        )
        aspect = pixel_aspect(spacing or _pair(numbers(dataset, "PixelAspectRatio")))
        opening = _find_opening(header, frame, aspect, stored)
        start, stop = np.zeros(2, int), np.array(header.shape)
        if regions:
            corners = np.array([_corners(region) for region in regions], int)
            start, stop = corners.min(axis=0)[:2], np.minimum(corners.max(axis=0)[2:] + 1, stop)
        if opening:
            start = np.maximum(start, [side.start for side in opening.box])
            stop = np.minimum(stop, [side.stop for side in opening.box])
        if (stop <= start).any():
            raise ValueError("the shutter hides the whole picture")
        (top, left), (bottom, right) = start.tolist(), stop.tolist()
        axes = patient_axes(header, frame) or _stated_axes(header)
        orientation = Orientation.from_patient_axes(*axes) if axes else Orientation()
        shape = orientation.upright_shape(with_square_pixels((bottom - top, right - left), aspect))
        crop, is_film = np.s_[top:bottom, left:right], header_modality(header) == Modality.XRAY
        return cls(crop, opening, is_film, orientation, shape, spacing)

    def upright(self, picture: Picture) -> Picture:
        """The picture cropped and turned, with whatever a shutter hides removed."""
        if self.opening:
            # Black corners would shift a film's greys. In CT and ultrasound they are usual.
            picture = self.opening.close(picture, extend=self.is_film)
        return self.orientation.upright(picture[self.crop])


def why_not_one_picture(dataset: Dataset) -> str:
    """Why no single 2D picture can be cut from an ultrasound frame, if none can."""
    if len(_panes(dataset)) > 1:
        why = "the screen is split into several pictures; export one picture at a time"
        return Message("split_screen", why)
    regions = values(dataset, "SequenceOfUltrasoundRegions")
    has_trace = any(region.get("RegionSpatialFormat") in _TRACES for region in regions)
    modes = "".join(values(dataset, "ImageType")[3:4])
    if not regions and text(dataset, "Modality") == "US" and re.fullmatch(r"[0-9A-F]{4}", modes):
        has_trace = bool(int(modes, 16) & _TRACE_MODES and not int(modes, 16) & _PICTURE_MODES)
    if has_trace and not _picture_regions(dataset):
        why = "this is an M-mode or Doppler trace; use a B-mode picture or clip"
        return Message("not_b_mode", why)
    return ""


def patient_axes(header: Header, frame: int) -> tuple[Vector, Vector] | None:
    """The directions along a row and down a column."""
    cosines = numbers(header.group(frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    if len(cosines) != 6 or max(map(abs, cosines)) > 1.01:
        return None
    across, down = np.array(cosines[:3]), np.array(cosines[3:])
    return (across, down) if math.hypot(*normal_of(across, down)) > 0.5 else None


def patient_position(header: Header, frame: int) -> Vector | None:
    """Where the frame's first pixel lies, in millimetres."""
    position = numbers(header.group(frame, "PlanePositionSequence"), "ImagePositionPatient")
    return np.array(position) if len(position) == 3 else None


def frame_rate(dataset: Dataset) -> float | None:
    """Frames a second, from the frames' times or else from the rate of display."""
    # The vector's first entry is always 0.
    for milliseconds in (numbers(dataset, "FrameTime"), numbers(dataset, "FrameTimeVector")[1:]):
        if sum(milliseconds) > 0:
            return 1000 * len(milliseconds) / sum(milliseconds)
    rates = numbers(dataset, "CineRate") + numbers(dataset, "RecommendedDisplayFrameRate")
    return next((rate for rate in rates if rate > 0), None)


def _find_opening(
    header: Header, frame: int, aspect: float, stored: Callable[[], Pixels]
) -> _Opening | None:
    """The open area, or None if it is the whole frame. Pixels are decoded only in doubt."""
    trusted: tuple[_Outline, ...] = ()
    for device in _GROUPS:
        outlines = _outlines(header, frame, device, aspect)
        opening = _opening(outlines, header.shape)
        if opening and (not opening.doubtful or _is_uniform_outside(stored(), opening)):
            trusted += outlines
    return _opening(trusted, header.shape)


def _outlines(header: Header, frame: int, device: str, aspect: float) -> tuple[_Outline, ...]:
    dataset = header.group(frame, _GROUPS[device])
    shapes, outlines = text(dataset, f"{device}Shape").upper(), []

    def coordinates(*keywords: str) -> list[int]:
        found = [round(value) - 1 for key in keywords for value in numbers(dataset, key)]
        usable = len(found) <= _MOST_NUMBERS and all(abs(value) < _FURTHEST for value in found)
        return found if usable else []

    if (
        "RECTANGULAR" in shapes
        and len(edges := coordinates(*(f"{device}{e}Edge" for e in _EDGES))) == 4
    ):
        top, left, bottom, right = edges
        outlines.append(_Outline(((top, left), (top, right), (bottom, right), (bottom, left))))
    if "CIRCULAR" in shapes:
        circle = coordinates(f"CenterOfCircular{device}", f"RadiusOfCircular{device}")
        if len(circle) == 3 and 0 < (radius := circle[2] + 1) * aspect < _FURTHEST:
            # The radius is counted along a row.
            outlines.append(_Outline(((circle[0], circle[1]),), (round(radius * aspect), radius)))
    if (
        "POLYGONAL" in shapes
        and len(vertices := coordinates(f"VerticesOfThePolygonal{device}")) >= 6
    ):
        outlines.append(_Outline(tuple(zip(vertices[::2], vertices[1::2], strict=False))))
    return tuple(outlines)


@lru_cache(maxsize=4)  # The frames of a clip or a series nearly always share theirs.
def _opening(outlines: tuple[_Outline, ...], shape: tuple[int, int]) -> _Opening | None:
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
    return _Opening(inside, box, overruns or bool(inside.mean() < _LEAST_USUAL_OPEN_SHARE))


def _is_uniform_outside(stored: Pixels, opening: _Opening) -> bool:
    """Whether the outside lacks the range of greys that anatomy would give it."""
    step = max(1, min(stored.shape[:2]) // 256)
    pixels, inside = stored[::step, ::step], opening.inside[::step, ::step]
    if inside.all() or not inside.any():
        return False
    within, without = (np.ptp(np.percentile(pixels[part], [10, 90])) for part in (inside, ~inside))
    return bool(without < within / 3)


def _stated_axes(header: Header) -> tuple[Vector, Vector] | None:
    """The axes by Patient Orientation. Ultrasound is not turned, so the probe stays on top."""
    stated = re.fullmatch(
        r"([LPHRAF])[LPHRAF]*\\([LPHRAF])[LPHRAF]*", text(header.dataset, "PatientOrientation")
    )
    if not stated or header_modality(header) in (Modality.ULTRASOUND, Modality.OTHER):
        return None
    across, down = _DIRECTIONS[stated[1]], _DIRECTIONS[stated[2]]
    return None if across @ down else (across, down)


def _panes(dataset: Dataset) -> list[list[Dataset]]:
    """The 2D regions of each picture on the screen. A Doppler box lies on its picture."""
    regions = [
        region
        for region in values(dataset, "SequenceOfUltrasoundRegions")
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and region.get("RegionDataType") not in _BARS
        and len(_corners(region)) == 4
    ]
    panes: list[list[Dataset]] = []
    for region in sorted(regions, key=_area, reverse=True):
        beneath = (pane for pane in panes if _area(pane[0], region) >= _area(region) / 2)
        if pane := next(beneath, None):
            pane.append(region)
        elif not panes or _area(region) > _area(panes[0][0]) / 4:  # Else an inset.
            panes.append([region])
    return panes


def _picture_regions(dataset: Dataset) -> list[Dataset]:
    """The 2D ultrasound regions, or none if one overruns the frame, which was then resized."""
    regions = [region for pane in _panes(dataset) for region in pane]
    # The far corner is the last pixel, but some scanners give the one after it.
    fit = all(
        0 <= top < bottom <= dataset.Rows and 0 <= left < right <= dataset.Columns
        for top, left, bottom, right in map(_corners, regions)
    )
    return regions if fit else []


def _area(*regions: Dataset) -> float:
    """The area of the regions' intersection."""
    tops, lefts, bottoms, rights = zip(*map(_corners, regions), strict=True)
    return max(0, min(bottoms) - max(tops)) * max(0, min(rights) - max(lefts))


def _corners(region: Dataset) -> list[float]:
    return [value for name in _CORNERS for value in numbers(region, f"RegionLocation{name}")]


def _region_spacing(regions: list[Dataset]) -> Spacing | None:
    """The regions' pixel spacing, or None if they have different scales."""
    spacings = {
        _pair([10 * abs(step) for axis in "YX" for step in numbers(region, f"PhysicalDelta{axis}")])
        for region in regions
        if all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "YX")
    }
    return spacings.pop() if len(spacings) == 1 else None


def _pair(sizes: list[float]) -> Spacing | None:
    return (sizes[0], sizes[1]) if len(sizes) == 2 and min(sizes) > 0 else None
