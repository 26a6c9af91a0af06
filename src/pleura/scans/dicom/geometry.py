"""Where a DICOM frame lies in the patient and in time, and which part of it is the picture."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydicom import Dataset

from pleura.scans.dicom.header import Header, numbers, values
from pleura.scans.grey import Grey
from pleura.scans.orientation import Orientation, Vector
from pleura.scans.stretching import Spacing, pixel_aspect, with_square_pixels

_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3  # Codes of an ultrasound region's format and unit.
_CORNERS = ("MinY0", "MinX0", "MaxY1", "MaxX1")


@dataclass(frozen=True)
class Layout:
    """From a stored frame to an upright one."""

    crop: tuple[slice, slice]
    orientation: Orientation
    shape: tuple[int, int]
    """Once cropped, upright and with square pixels."""
    spacing: Spacing | None

    @classmethod
    def of(cls, header: Header, frame: int) -> Self:
        dataset = header.dataset
        rows, columns = dataset.Rows, dataset.Columns
        top, left, bottom, right = 0, 0, rows, columns
        regions = _picture_regions(dataset)
        if regions:
            corners = np.array([_corners(region) for region in regions], int)
            top, left = corners.min(axis=0)[:2].tolist()
            bottom, right = np.minimum(corners.max(axis=0)[2:] + 1, (rows, columns)).tolist()
        spacing = (
            _region_spacing(regions)
            or _pair(numbers(header.group(frame, "PixelMeasuresSequence"), "PixelSpacing"))
            or _pair(numbers(dataset, "ImagerPixelSpacing"))
        )
        aspect = pixel_aspect(spacing or _pair(numbers(dataset, "PixelAspectRatio")))
        axes = patient_axes(header, frame)
        orientation = Orientation.from_patient_axes(*axes) if axes else Orientation()
        shape = orientation.upright_shape(with_square_pixels((bottom - top, right - left), aspect))
        return cls((slice(top, bottom), slice(left, right)), orientation, shape, spacing)

    def upright(self, picture: Grey) -> Grey:
        return self.orientation.upright(picture[self.crop])


def patient_axes(header: Header, frame: int) -> tuple[Vector, Vector] | None:
    """The directions along a row and down a column."""
    cosines = numbers(header.group(frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    if len(cosines) != 6 or max(map(abs, cosines)) > 1.01:
        return None
    across, down = np.reshape(cosines, (2, 3))
    return (across, down) if np.linalg.norm(np.cross(across, down)) > 0.5 else None


def patient_position(header: Header, frame: int) -> Vector | None:
    position = numbers(header.group(frame, "PlanePositionSequence"), "ImagePositionPatient")
    return np.array(position) if len(position) == 3 else None


def frame_rate(dataset: Dataset) -> float | None:
    # The vector's first entry is always 0.
    for milliseconds in (numbers(dataset, "FrameTime"), numbers(dataset, "FrameTimeVector")[1:]):
        if sum(milliseconds) > 0:
            return 1000 * len(milliseconds) / sum(milliseconds)
    rates = numbers(dataset, "CineRate") + numbers(dataset, "RecommendedDisplayFrameRate")
    return next((rate for rate in rates if rate > 0), None)


def _picture_regions(dataset: Dataset) -> list[Dataset]:
    """The 2D ultrasound regions. If one overruns, all describe an image since resized."""
    regions = [
        region
        for region in values(dataset, "SequenceOfUltrasoundRegions")
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL and len(_corners(region)) == 4
    ]
    # The far corner is the last pixel, but some scanners give the one after it.
    fit = all(
        0 <= top < bottom <= dataset.Rows and 0 <= left < right <= dataset.Columns
        for top, left, bottom, right in map(_corners, regions)
    )
    return regions if fit else []


def _corners(region: Dataset) -> list[float]:
    return [value for name in _CORNERS for value in numbers(region, f"RegionLocation{name}")]


def _region_spacing(regions: list[Dataset]) -> Spacing | None:
    """None if the regions have different scales."""
    spacings = {
        _pair([10 * abs(step) for axis in "YX" for step in numbers(region, f"PhysicalDelta{axis}")])
        for region in regions
        if all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "YX")
    }
    return spacings.pop() if len(spacings) == 1 else None


def _pair(sizes: list[float]) -> Spacing | None:
    return (sizes[0], sizes[1]) if len(sizes) == 2 and min(sizes) > 0 else None
