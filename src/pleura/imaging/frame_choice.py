"""Frames at equal intervals, with unclear ones replaced by a neighbour."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.scans.scan import Frames

# A frame is unclear below this share of the detail in the clip's clearer frames.
UNCLEAR_SHARE = 0.5
NEIGHBOURS_A_SIDE = 4


def equal_intervals(frame_count: int, wanted: int) -> list[int]:
    """The middle frame of each of `wanted` equal parts; every frame of a shorter clip.

    >>> equal_intervals(100, 5)
    [10, 30, 50, 70, 90]
    """
    wanted = min(wanted, frame_count)
    return [(2 * part + 1) * frame_count // (2 * wanted) for part in range(wanted)]


def detail(frame: NDArray[np.float32]) -> float:
    """Mean step between vertical neighbours: low when the probe is lifted or sweeping."""
    return float(cv2.norm(frame[1:], frame[:-1], cv2.NORM_L1)) / frame.size if len(frame) > 1 else 0


def choose_frames(
    decode: Callable[[Sequence[int]], Frames],
    frame_count: int,
    wanted: int,
    *,
    replace_unclear: bool = True,
) -> tuple[list[int], Frames]:
    """Frame numbers and frames. An unclear one gives way to the nearest clear one in its part."""
    numbers = equal_intervals(frame_count, wanted)
    frames = decode(numbers)
    if not replace_unclear or len(numbers) == frame_count:
        return numbers, frames
    frames = np.require(frames, requirements="W")
    details = [detail(frame) for frame in frames]
    least = UNCLEAR_SHARE * float(np.percentile(details, 80))
    neighbours = {
        part: _neighbours(numbers[part], part, frame_count, len(numbers))
        for part, value in enumerate(details)
        if value <= least
    }
    # All in one call, since a video decoder starts from a key frame each time.
    candidates = [number for nearby in neighbours.values() for number in nearby]
    decoded = dict(zip(candidates, decode(candidates), strict=True))
    for part, nearby in neighbours.items():
        clear = next((number for number in nearby if detail(decoded[number]) > least), None)
        if clear is not None:
            numbers[part], frames[part] = clear, decoded[clear]
    return numbers, frames


def _neighbours(middle: int, part: int, frame_count: int, parts: int) -> list[int]:
    """A few frames spread over the part, nearest to its middle first."""
    own = range(-(-part * frame_count // parts), -(-(part + 1) * frame_count // parts))
    step = max(1, len(own) // (2 * NEIGHBOURS_A_SIDE + 1))
    offsets = (side * step * far for far in range(1, NEIGHBOURS_A_SIDE + 1) for side in (1, -1))
    return [middle + offset for offset in offsets if middle + offset in own]
