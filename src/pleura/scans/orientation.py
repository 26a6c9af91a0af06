"""Turning, mirroring and stretching a stored picture until it is upright with square pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pleura.scans.scan import Picture

Vector = NDArray[np.float64]
"""In DICOM's axes, which point to the patient's left, back and head."""

_LEFT, _BACK, _HEAD = np.eye(3)
# Sagittal, coronal and axial: what lies to the screen's right, to its bottom, and in later slices.
_VIEWS = ((_BACK, -_HEAD, _LEFT), (_LEFT, -_HEAD, _BACK), (_LEFT, _BACK, -_HEAD))

Spacing = tuple[float, float]
"""Millimetres between rows, and between columns."""

_NEARLY_SQUARE = 0.01  # Resampling would cost more texture than so small an error does.


@dataclass(frozen=True)
class Orientation:
    """What makes a picture upright: first a transposition, then flips."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @classmethod
    def from_exif(cls, code: object) -> Self:
        """From the value of EXIF's Orientation tag, or as stored for any other value."""
        return cls(code in (5, 6, 7, 8), code in (3, 4, 7, 8), code in (2, 3, 6, 7))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> Self:
        """The nearest to a video's 3 x 3 matrix, which shows (x, y) at (ax + cy, bx + dy)."""
        a, b, _, c, d = matrix[:5]
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    @classmethod
    def from_patient_axes(cls, across: Vector, down: Vector) -> Self:
        """The radiological view of a slice whose rows and columns run in these directions."""
        right, bottom, _ = _VIEWS[nearest_plane(across, down)]
        as_stored = abs(across @ right) + abs(down @ bottom)
        transpose = abs(down @ right) + abs(across @ bottom) > as_stored
        if transpose:
            across, down = down, across
        return cls(bool(transpose), bool(down @ bottom < 0), bool(across @ right < 0))

    def upright_shape(self, shape: tuple[int, int]) -> tuple[int, int]:
        """The rows and columns of a picture once it is upright."""
        return (shape[1], shape[0]) if self.transpose else shape

    def upright(self, picture: Picture) -> Picture:
        """A view of the picture, turned and mirrored."""
        turned = picture.T if self.transpose else picture
        return turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


def normal_of(across: Vector, down: Vector) -> Vector:
    """As `np.cross`, which takes as long as reading several of a slice's attributes."""
    (a, b, c), (d, e, f) = across.tolist(), down.tolist()
    return np.array([b * f - c * e, c * d - a * f, a * e - b * d])


def nearest_plane(across: Vector, down: Vector) -> int:
    """0 for sagittal, 1 for coronal and 2 for axial."""
    return int(np.abs(normal_of(across, down)).argmax())


def slice_direction(across: Vector, down: Vector) -> Vector:
    """The normal along which slices are ordered: for axial ones, from the head down."""
    normal = normal_of(across, down)
    return normal if normal @ _VIEWS[nearest_plane(across, down)][2] > 0 else -normal


def with_square_pixels(shape: tuple[int, int], aspect: float | Fraction) -> tuple[int, int]:
    """Stretch one side and never shrink the other, which would lose texture.

    `aspect` is a pixel's width over its height.
    """
    rows, columns = shape
    return (rows, round(columns * aspect)) if aspect >= 1 else (round(rows / aspect), columns)


def pixel_aspect(spacing: Spacing | None) -> float:
    """A pixel's width over its height: 1 if it is unknown or nearly square."""
    aspect = spacing[1] / spacing[0] if spacing else 1
    return 1 if abs(aspect - 1) < _NEARLY_SQUARE else aspect


def square_spacing(spacing: Spacing | None) -> Spacing | None:
    """The spacing once pixels are square."""
    return (min(spacing), min(spacing)) if spacing else None


def resized(picture: Picture, shape: tuple[int, int]) -> Picture:
    """The picture at `shape`, still within [0, 1]."""
    if picture.shape == shape:
        return picture
    import cv2

    shrinks = picture.shape[0] > shape[0] and picture.shape[1] > shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.clip(cv2.resize(picture, shape[::-1], interpolation=method), 0, 1, dtype=np.float32)
