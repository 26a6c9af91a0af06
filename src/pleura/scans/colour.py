"""Noticing a colour photograph on its way to grey."""

from collections.abc import Callable, Sequence

import numpy as np

from pleura.scans.grey import Pixels, is_colourless, planes, to_grey

SAMPLES_A_SIDE = 48
_BANDS = 16
# Above what compression does to the colour of a grey or tinted picture.
_OFF_TINT = 0.02


def off_tint_share(pixels: Pixels, white: float) -> float:
    """The share of an RGB picture whose colour does not follow from its brightness.

    A tint gives each brightness one colour, so it scores 0. Doppler and arrows score their area.
    """
    down, across = (max(1, side // (4 * SAMPLES_A_SIDE)) for side in pixels.shape[:2])
    channels = planes(pixels[::down, ::across])
    if is_colourless(channels):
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
    # Grey is never off, even in a band that Doppler has taken over.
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


class ColourNote:
    """Keeps the colour of a scan's middle frame as it is decoded, to spare decoding it twice."""

    def __init__(self, frame_count: int) -> None:
        self.middle = frame_count // 2
        self.share: float | None = None

    def wants(self, number: int) -> bool:
        return number == self.middle and self.share is None

    def take(self, pixels: Pixels, white: float) -> None:
        self.share = off_tint_share(pixels, white) if pixels.ndim == 3 else 0.0

    def reader(self, decode: Callable[[Sequence[int]], object]) -> Callable[[], float]:
        """What `Scan.colour` holds, given a `decode` that calls `take`."""

        def colour() -> float:
            if self.share is None:
                decode([self.middle])
            return self.share or 0.0

        return colour
