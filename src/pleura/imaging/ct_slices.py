"""The slices of a CT series that show lung."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.descriptor import SIDE, enclosed_air
from pleura.imaging.frame_choice import each_frame
from pleura.imaging.resizing import resize
from pleura.scans.scan import Frames, Scan

# Shares of the enclosed air in the series' widest slice. The bowel seldom holds the first, and the
# windpipe holds less than the second.
SURELY_LUNG, LEAST_LUNG = 0.15, 0.04
# A share of the slice. With less everywhere, the lungs cannot be told, so all slices are kept.
_ANY_LUNG = 0.03


def lung_slices(scan: Scan, side: int) -> tuple[list[int], Frames]:
    """The number of every slice that shows lung, and those slices squeezed to `side` pixels.

    A series runs on into the neck and belly, which would pass for its least normal slices.
    """
    slices = np.empty((scan.frame_count, side, side), np.float32)
    for number, frame in enumerate(each_frame(scan, range(scan.frame_count))):
        slices[number] = resize(frame, side, side)
    if len(slices) == 1:
        return [0], slices
    small = (cv2.resize(one, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for one in slices)
    kept = _showing_lung(np.array([enclosed_air(np.asarray(one)) for one in small]))
    return kept.tolist(), slices[kept]


def _showing_lung(air: NDArray[np.float64]) -> NDArray[np.intp]:
    """From the first slice with much air to the last, and on outwards while there is some.

    So the apex and the base are kept, and so is a slice whose lungs are filled by disease.
    """
    if air.max() < _ANY_LUNG:
        return np.arange(len(air))
    surely = np.flatnonzero(air >= SURELY_LUNG * air.max())
    airless = np.flatnonzero(air < LEAST_LUNG * air.max())
    start = airless[airless < surely[0]].max(initial=-1) + 1
    return np.arange(start, airless[airless > surely[-1]].min(initial=len(air)))
