"""The grid of depth by ray on which signs are measured, and a scan's frames brought to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.errors import Abstention, Message, Refusal
from pleura.imaging.checks import Mask
from pleura.imaging.fan import Fan, centres, fit_fan
from pleura.imaging.filters import blur
from pleura.imaging.frame_choice import clear_frames, each_frame, equal_intervals, frozen_frames
from pleura.imaging.intensity import percentiles
from pleura.imaging.overlays import find_overlay, remove_overlay
from pleura.imaging.resizing import resize
from pleura.scans.scan import Frames, Picture, Scan

DEPTHS = 192
RAYS = 160
# A weight for each ray. The operator aims the middle ones at the lung; outer ones graze the wall.
AIMED_AT = np.interp(centres(RAYS), [0, 0.3, 0.7, 1], [0.3, 1, 1, 0.3]).astype(np.float32)

# About one breath of an adult. A longer clip costs no more, since only this much is decoded.
WINDOW_SECONDS = 4.0
SPREAD_FRAMES = 16
RUN_SECONDS = 1.4
LEAST_RUN_SECONDS = 0.5
LEAST_RUN_FRAMES = 4
RUN_FRAMES_A_SECOND = 15
USUAL_FRAME_RATE = 25.0
_MARGIN = (9, 13)
_SMALLEST_SIDE = 32
_LONGEST_SHAPE = 6
_WORKING_SIDE = 512
_MOST_FRAMES_SEARCHED = 3000
_BLANK_WITHIN = 2 / 255
_BLANK = Message("blank", "the picture is blank")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Frames of depth by ray, in which 0 is the darkest tissue and 1 about the brightest."""

    fan: Fan
    pixel_mm: float | None
    held: Mask
    """The cells that the picture holds. The others repeat the nearest on their ray."""
    numbers: list[int]
    spread: Frames
    """The frames of `numbers`, at equal intervals."""
    run: Frames
    """Neighbouring frames. There are none if the scan is too short or frozen."""
    run_seconds: float

    def change(self) -> Picture | None:
        """How much each cell differs from one spread frame to the next, if the scan moves."""
        moves = len(self.run) and len(self.spread) > 1
        return np.abs(np.diff(self.spread, axis=0)).mean(axis=0) if moves else None


def check_size(scan: Scan, purpose: str) -> None:
    """Raise `Abstention` if the picture is too small or narrow to do `purpose`."""
    if min(scan.shape) < max(_SMALLEST_SIDE, max(scan.shape) / _LONGEST_SHAPE):
        words = "at {columns} by {rows} pixels, the picture is too small or narrow to {purpose}"
        values = {"rows": scan.shape[0], "columns": scan.shape[1], "purpose": purpose}
        raise Abstention(scan.name, Message("too_narrow", words, **values))


def sample_scan(scan: Scan) -> Sample:
    """Choose clear, moving frames, remove their overlays, and unwrap their fan."""
    check_size(scan, "show signs")
    rate = scan.frame_rate or USUAL_FRAME_RATE
    live: Sequence[int] = range(scan.frame_count)
    spread, run, clear = _clear_window(scan, live, rate)
    if frozen_frames(list(clear), clear.values(), rate):
        live = _live_frames(scan, rate)
        spread, run, clear = _clear_window(scan, live, rate)
    numbers = [number for number in spread if number in clear] or list(clear)[:SPREAD_FRAMES]
    run = [number for number in run if number in clear]
    run_seconds = (live.index(run[-1]) - live.index(run[0]) + 1) / rate if run else 0.0
    if (
        len(run) < LEAST_RUN_FRAMES
        or run_seconds < LEAST_RUN_SECONDS
        or all(np.abs(clear[number] - clear[run[0]]).mean() < 1e-4 for number in run[1:])
    ):
        run, run_seconds = [], 0.0

    frames = np.stack([clear[number] for number in numbers + run])
    frames = remove_overlay(frames, find_overlay(frames[: len(numbers)]))
    fan = fit_fan(frames.mean(axis=0)).scaled_to(scan.shape)
    held = fan.in_picture(DEPTHS, RAYS)
    flat = fan.unwrap(frames, DEPTHS, RAYS).reshape(len(frames), -1)
    flat = flat.take(_nearest_held(held), axis=1)
    usual = blur(flat[: len(numbers)].mean(axis=0), 1, 1)
    black, white = percentiles(usual[held], [1, 99]) if held.any() else (0, 0)
    if white - black < _BLANK_WITHIN:
        raise Refusal(scan.name, _BLANK)
    flat -= np.float32(black)
    flat /= np.float32(white - black)
    return Sample(
        fan=fan,
        pixel_mm=float(np.mean(scan.pixel_spacing_mm)) if scan.pixel_spacing_mm else None,
        held=held,
        numbers=numbers,
        spread=flat[: len(numbers)],
        run=flat[len(numbers) :],
        run_seconds=run_seconds,
    )


def stretches(marked: Mask) -> list[tuple[int, int]]:
    """The start and the stop of each unbroken run.

    >>> stretches(np.array([True, True, False, True]))
    [(0, 2), (3, 4)]
    """
    ends = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def interior(held: Mask) -> Mask:
    """The cells that are well clear of the edges of the fan and of the picture."""
    return cv2.erode(held.astype(np.uint8), np.ones(_MARGIN, np.uint8), borderValue=(0,)) > 0


def _live_frames(scan: Scan, rate: float) -> list[int]:
    """The clip, or the middle of a very long one, with its freezes cut out."""
    spare = max(0, scan.frame_count - _MOST_FRAMES_SEARCHED) // 2
    numbers = range(spare, scan.frame_count - spare)
    frozen = frozen_frames(numbers, _decode_small(scan, numbers), rate)
    return [number for number in numbers if number not in frozen]


def usual_frames(scan: Scan) -> list[int]:
    """Those that `sample_scan` decodes, unless the clip is blank or frozen there."""
    spread, run = next(_windows(range(scan.frame_count), scan.frame_rate or USUAL_FRAME_RATE))
    return spread + run


def _windows(live: Sequence[int], rate: float) -> Iterator[tuple[list[int], list[int]]]:
    """Spread and neighbouring frames: in the middle, and in case that is blank, at each end."""
    length = min(len(live), max(SPREAD_FRAMES, round(WINDOW_SECONDS * rate)))
    run_length = min(length, max(LEAST_RUN_FRAMES, round(RUN_SECONDS * rate)))
    spare = len(live) - length
    for start in dict.fromkeys([spare // 2, 0, spare]):
        spread = [live[start + number] for number in equal_intervals(length, SPREAD_FRAMES)]
        first = start + (length - run_length) // 2
        step = max(1, round(rate / RUN_FRAMES_A_SECOND))
        yield spread, list(live[first : first + run_length : step])


def _clear_window(
    scan: Scan, live: Sequence[int], rate: float
) -> tuple[list[int], list[int], dict[int, Picture]]:
    """Numbers of spread and of neighbouring frames, and those of them that show something."""
    for spread, run in _windows(live, rate):
        numbers = sorted({*spread, *run})
        frames = dict(zip(numbers, _decode_small(scan, numbers), strict=True))
        is_clear, _ = clear_frames(frames.values())
        if clear := dict(compress(frames.items(), is_clear)):
            return spread, run, clear
    raise Refusal(scan.name, _BLANK)


def _decode_small(scan: Scan, numbers: Sequence[int]) -> Iterator[Picture]:
    scale = min(1, _WORKING_SIDE / max(scan.shape))
    rows, columns = (round(side * scale) for side in scan.shape)
    for frame in each_frame(scan, numbers):
        yield resize(frame, rows, columns) if scale < 1 else frame


def _nearest_held(held: Mask) -> NDArray[np.intp]:
    """For each cell, the flat index of the nearest on its ray that the picture holds."""
    first, last = held.argmax(axis=0), DEPTHS - 1 - held[::-1].argmax(axis=0)
    return np.asarray(np.clip(np.arange(DEPTHS)[:, None], first, last) * RAYS + np.arange(RAYS))
