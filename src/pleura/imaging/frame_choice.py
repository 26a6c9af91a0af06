"""Which frames of a clip to use: at equal intervals, clear, and not frozen."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np

from pleura.scans.scan import Frames, Picture, Scan

# A frame is unclear below this share of the detail in the clip's clearer frames.
_UNCLEAR_SHARE = 0.5
NEIGHBOURS_A_SIDE = 4
_PIXELS_AT_ONCE = 32_000_000
# Longer than a frame is repeated when a slow scanner is recorded at a faster rate.
_LEAST_FREEZE_SECONDS = 0.26
_THUMBNAIL = (48, 48)
# Compression moves a frozen picture by less than this share of what the clip's motion does,
_CODEC_SHARE = 0.15
# and by no more than the second of these. The first is no motion in any clip.
_CODEC_CHANGE = (0.1 / 255, 0.6 / 255)


def equal_intervals(frame_count: int, wanted: int) -> list[int]:
    """The middle frame of each of `wanted` equal parts; every frame of a shorter clip.

    >>> equal_intervals(100, 5)
    [10, 30, 50, 70, 90]
    """
    wanted = min(wanted, frame_count)
    return [(2 * part + 1) * frame_count // (2 * wanted) for part in range(wanted)]


def detail(frame: Picture) -> float:
    """Mean step between vertical neighbours: low when the probe is lifted or sweeping."""
    return float(cv2.norm(frame[1:], frame[:-1], cv2.NORM_L1)) / frame.size if len(frame) > 1 else 0


def clear_frames(frames: Iterable[Picture]) -> tuple[list[bool], float]:
    """Which frames are clear beside the others, and the `detail` that a clear one exceeds."""
    details = [detail(frame) for frame in frames]
    least = _UNCLEAR_SHARE * float(np.percentile(details, 80))
    return [value > least for value in details], least


def each_frame(scan: Scan, numbers: Sequence[int]) -> Iterator[Picture]:
    """The frames of `numbers`, decoded in batches so that memory stays bounded."""
    step = max(1, _PIXELS_AT_ONCE // (scan.shape[0] * scan.shape[1]))
    if scan.frames_are_files:  # Each is then used while it is in the processor's cache.
        step = 1
    for start in range(0, len(numbers), step):
        yield from scan.frames(numbers[start : start + step])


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
    is_clear, least = clear_frames(frames)
    unclear = [part for part, clear in enumerate(is_clear) if not clear]
    neighbours = {p: _neighbours(numbers[p], p, frame_count, len(numbers)) for p in unclear}
    # All in one call, since a video decoder starts from a key frame each time.
    candidates = [number for nearby in neighbours.values() for number in nearby]
    decoded = dict(zip(candidates, decode(candidates), strict=True))
    for part, nearby in neighbours.items():
        clear = next((number for number in nearby if detail(decoded[number]) > least), None)
        if clear is not None:
            numbers[part], frames[part] = clear, decoded[clear]
    return numbers, frames


def frozen_frames(numbers: Sequence[int], frames: Iterable[Picture], rate: float) -> set[int]:
    """The frame numbers at which the picture is held, leaving out the first of each freeze.

    `numbers` rise, and may skip frames. Codec noise and a ticking clock do not count as motion.
    """
    small = [cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA) for frame in frames]
    cells = np.reshape(small, (len(small), -1))
    lag = max(2, int(np.ceil(_LEAST_FREEZE_SECONDS * rate)))
    ends = np.searchsorted(numbers, np.add(numbers, lag))
    ends = ends[ends < len(numbers)]
    if not len(ends):
        return set()
    # Black surroundings never change, so they are left out.
    lit = cells.max(axis=0) > cells.max() / 16
    cells = cells[:, lit] if lit.any() else cells
    changes = np.percentile(np.abs(cells[ends] - cells[: len(ends)]), 90, axis=1)
    noise = np.clip(_CODEC_SHARE * np.percentile(changes, 90), *_CODEC_CHANGE)
    held = np.zeros(len(numbers), bool)
    last = None
    for start in np.flatnonzero(changes <= noise).tolist():
        # A key frame makes a frozen picture jump.
        joins = last is not None and numbers[start] - numbers[last] <= lag
        held[(last if joins else start + 1) : ends[start] + 1] = True
        last = ends[start]
    return {numbers[place] for place in np.flatnonzero(held).tolist()}


def _neighbours(middle: int, part: int, frame_count: int, parts: int) -> list[int]:
    """A few frames spread over the part, nearest to its middle first."""
    own = range(-(-part * frame_count // parts), -(-(part + 1) * frame_count // parts))
    step = max(1, len(own) // (2 * NEIGHBOURS_A_SIDE + 1))
    offsets = (side * step * far for far in range(1, NEIGHBOURS_A_SIDE + 1) for side in (1, -1))
    return [middle + offset for offset in offsets if middle + offset in own]
