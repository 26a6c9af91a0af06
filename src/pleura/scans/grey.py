"""Stored values to grey in [0, 1], alike for all lossless forms, and how much colour is lost."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.errors import Message
from pleura.scans.scan import Picture

Pixels = NDArray[Any]
"""Stored values: (rows, columns), or (rows, columns, 3 or 4) for RGB and RGBA."""

_USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
_BT601_RED, _BT601_BLUE = np.float32(0.299), np.float32(0.114)
_PIXELS_A_STRIP = 2**16  # Few enough that the channels of a strip stay in the processor's cache.

AIR_AND_LUNG = (-1100, -400)
NOT_HOUNSFIELD = Message(
    "not_hounsfield", "its values are not Hounsfield units; export the original CT series"
)
_LEAST_SHARE_OF_AIR = 0.005

SAMPLES_A_SIDE = 48
_BANDS = 16
# Above what compression does to the colour of a grey or tinted picture.
_OFF_TINT = 0.02


class MiddleColour:
    """Notes the colour of a scan's middle frame as it is decoded, to spare decoding it twice."""

    def __init__(self, frame_count: int, decode: Callable[[Sequence[int]], object]) -> None:
        self._middle, self._decode = frame_count // 2, decode
        self._share: float | None = None

    def note(self, number: int, pixels: Callable[[], Pixels], white: float) -> None:
        """Measure the colour if this is the middle frame. `decode` calls this for each frame."""
        if number == self._middle and self._share is None:
            self._share = off_tint_share(pixels(), white)

    def __call__(self) -> float:
        """What `Scan.colour` gives."""
        if self._share is None:
            self._decode([self._middle])
        return self._share or 0.0


def to_grey(pixels: Pixels, black: float, white: float) -> Picture:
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


def lung_window(units: Pixels, intercept: float = 0) -> Picture:
    """The Hounsfield units `units + intercept` in the lung window: level -600 and width 1500."""
    return to_grey(units, -600 - 1500 / 2 - intercept, -600 + 1500 / 2 - intercept)


def looks_like_hounsfield(values: Pixels) -> bool:
    """Whether a slice shows air in Hounsfield units, as masks and rescaled values do not."""
    air = (values >= AIR_AND_LUNG[0]) & (values <= AIR_AND_LUNG[1])
    return bool(air.mean() >= _LEAST_SHARE_OF_AIR)


def off_tint_share(pixels: Pixels, white: float) -> float:
    """The share of an RGB picture whose colour does not follow from its brightness.

    A tint gives each brightness one colour, so it scores 0. Doppler and arrows score their area.
    """
    down, across = (max(1, side // (4 * SAMPLES_A_SIDE)) for side in pixels.shape[:2])
    if pixels.ndim == 2 or _is_colourless(channels := _planes(pixels[::down, ::across])):
        return 0.0
    import cv2

    colours = channels[:3].astype(np.float32) / np.float32(white)
    if len(channels) == 4:
        colours *= channels[3] > 0
    # Averaged, since compression keeps colour less sharp than brightness.
    size = (SAMPLES_A_SIDE, SAMPLES_A_SIDE)
    colours = np.asarray(cv2.resize(cv2.merge(list(colours)), size, interpolation=cv2.INTER_AREA))
    luma = to_grey(colours, 0, 1).ravel()
    chroma = colours[..., [0, 2]].reshape(-1, 2) - luma[:, None]
    # A grey pixel never counts, even in a band of brightness that is mostly Doppler colour.
    coloured = 2 * np.hypot(*chroma.T).astype(np.float64) > _OFF_TINT
    if not coloured.any():
        return 0.0
    # Bands of equal width follow a tint's curve, and their medians ignore what is drawn on top.
    band = (luma * _BANDS).astype(np.intp)
    members = [band == one for one in np.unique(band)]
    levels = [np.median(luma[member]) for member in members]
    tints = np.array([np.median(chroma[member], axis=0) for member in members])
    expected = np.column_stack([np.interp(luma, levels, tint) for tint in tints.T])
    return float(np.mean(coloured & (np.hypot(*(chroma - expected).T) > _OFF_TINT)))


def _planes(pixels: Pixels) -> Pixels:
    """The channels first, and each in one piece: NumPy is slow on interleaved ones."""
    return np.ascontiguousarray(pixels.transpose(2, 0, 1))


def _is_colourless(channels: Pixels) -> bool:
    """Whether the red, green and blue of these `_planes` are the same."""
    return bool((channels[1:3] == channels[0]).all())


def _luma(pixels: Pixels, black: float, white: float) -> Picture:
    channels = _planes(pixels)
    if _is_colourless(channels):
        grey = _to_unit(channels[1], black, white)
    else:
        red, green, blue = _to_unit(channels[:3], black, white)
        # As differences from green, equal channels give exactly that channel.
        grey = green + _BT601_RED * (red - green) + _BT601_BLUE * (blue - green)
    if len(channels) == 4:
        grey *= _to_unit(
            channels[3], 0, 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        )
    return grey


def _to_unit(values: Pixels, black: float, white: float) -> Picture:
    # One correctly rounded division of exact integers: v / 255 equals 257 v / 65535 to the bit.
    dtype = np.float32 if values.itemsize <= 2 else np.float64
    is_short_unsigned = values.dtype.kind == "u" and values.itemsize <= 2
    if is_short_unsigned and (black, white) == (0, np.iinfo(values.dtype).max):
        return np.divide(values, np.float32(white), dtype=np.float32, order="C")  # In one pass.
    operands = (black, values) if black > white else (values, black)
    unit: Pixels = np.subtract(*operands, dtype=dtype, order="C")
    unit /= abs(white - black)
    return np.clip(unit, 0, 1, out=unit).astype(np.float32, copy=False)
