"""Making pixels square."""

from fractions import Fraction

import numpy as np

from pleura.scans.grey import Grey

Spacing = tuple[float, float]
"""Millimetres between rows, and between columns."""

_NEARLY_SQUARE = 0.01  # Resampling would cost more texture than so small an error does.


def with_square_pixels(shape: tuple[int, int], aspect: float | Fraction) -> tuple[int, int]:
    """Stretch one side and never shrink the other, which would lose texture.

    `aspect` is a pixel's width over its height.
    """
    rows, columns = shape
    return (rows, round(columns * aspect)) if aspect >= 1 else (round(rows / aspect), columns)


def pixel_aspect(spacing: Spacing | None) -> float:
    aspect = spacing[1] / spacing[0] if spacing else 1
    return 1 if abs(aspect - 1) < _NEARLY_SQUARE else aspect


def square_spacing(spacing: Spacing | None) -> Spacing | None:
    """The spacing once pixels are square."""
    return (min(spacing), min(spacing)) if spacing else None


def resized(picture: Grey, shape: tuple[int, int]) -> Grey:
    if picture.shape == shape:
        return picture
    import cv2

    shrinks = picture.shape[0] > shape[0] and picture.shape[1] > shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.clip(cv2.resize(picture, shape[::-1], interpolation=method), 0, 1, dtype=np.float32)
