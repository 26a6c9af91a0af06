"""Stored values to grey in [0, 1], so that every lossless form of a picture gives the same bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""Stored values: (rows, columns), or (rows, columns, 3 or 4) for RGB and RGBA."""

Grey = NDArray[np.float32]

_USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
_BT601_RED, _BT601_BLUE = np.float32(0.299), np.float32(0.114)
_PIXELS_A_STRIP = 2**16  # Few enough that the channels of a strip stay in the processor's cache.


def to_grey(pixels: Pixels, black: float, white: float) -> Grey:
    """Map `black` to 0 and `white` to 1, clipping. `black` is the larger for a negative.

    Colour becomes BT.601 luma, and what is transparent shows black.
    """
    if pixels.ndim == 2:
        return _to_unit(pixels, black, white)
    grey = np.empty(pixels.shape[:2], np.float32)
    rows = max(1, _PIXELS_A_STRIP // pixels.shape[1])
    for top in range(0, len(pixels), rows):
        grey[top : top + rows] = _luma(pixels[top : top + rows], black, white)
    return grey


def planes(pixels: Pixels) -> Pixels:
    """The channels first, and each in one piece: NumPy is slow on interleaved ones."""
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def is_colourless(channels: Pixels) -> bool:
    """Whether the red, green and blue of these `planes` are the same."""
    return bool((channels[1:3] == channels[0]).all())


def _luma(pixels: Pixels, black: float, white: float) -> Grey:
    channels = planes(pixels)
    if is_colourless(channels):
        grey = _to_unit(channels[1], black, white)
    else:
        red, green, blue = _to_unit(channels[:3], black, white)
        # As differences from green, equal channels give exactly that channel.
        grey = green + _BT601_RED * (red - green) + _BT601_BLUE * (blue - green)
    if len(channels) == 4:
        grey *= _to_unit(channels[3], 0, np.iinfo(pixels.dtype).max)
    return grey


def _to_unit(values: Pixels, black: float, white: float) -> Grey:
    # One correctly rounded division of exact integers: v / 255 equals 257 v / 65535 to the bit.
    fits_float32 = values.itemsize <= 2
    if (
        values.dtype.kind == "u"
        and fits_float32
        and (black, white) == (0, np.iinfo(values.dtype).max)
    ):
        return np.divide(values, np.float32(white), dtype=np.float32, order="C")  # In one pass.
    unit: Pixels = values.astype(np.float32 if fits_float32 else np.float64, order="C")
    if black > white:
        np.subtract(black, unit, out=unit)
    elif black:
        unit -= black
    unit /= abs(white - black)
    return np.clip(unit, 0, 1, out=unit).astype(np.float32, copy=False)


def infer_range(frames: Iterable[Pixels]) -> tuple[float, float]:
    """Black and white for a whole scan of finite values, whose file does not state their depth.

    Whole numbers get the least usual depth that holds them, so 12 bits stored in 16 span
    [0, 1]. Other values keep [0, 1], widened as far as they need.
    """
    low, high, whole, widened_bytes = 0.0, 1.0, True, True
    for pixels in frames:
        values = pixels[..., :3] if pixels.ndim == 3 else pixels
        greatest = float(values.max())
        low, high = min(low, float(values.min())), max(high, greatest)
        whole = whole and (values.dtype.kind != "f" or not (values % 1).any())
        if values.dtype == np.uint16 and high > _USUAL_WHITES[-2]:
            break  # No later frame can change the answer.
        # The greatest value nearly always settles this, and spares dividing the rest.
        widened_bytes = widened_bytes and not (greatest % 257 or (values % np.int16(257)).any())
    if not whole or low < 0 or not 1 < high <= _USUAL_WHITES[-1]:
        return low, high
    if widened_bytes:
        return 0, _USUAL_WHITES[-1]
    return 0, next(white for white in _USUAL_WHITES if high <= white)
