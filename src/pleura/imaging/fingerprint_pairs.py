"""Going back to two scans' own pixels, to see whether one is a copy of the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pleura.imaging.borders import content_box
from pleura.imaging.fingerprint import WORKING_SIDE, cut, reduced, thumbnail
from pleura.imaging.fingerprint_match import (
    Warp,
    closest,
    detail_agreement,
    outline_agreement,
    turned_agreement,
)
from pleura.scans.scan import Picture, Scan

MOST_FRAMES = 500
_FINEST_SIDE = 160
# Video codecs keep less of the finest speckle than JPEG does.
_FINEST_SIDE_OF_CLIPS = 80
# In a smaller picture there is too little detail to tell a copy from a likeness.
_LEAST_SIDE = 40
_PIXELS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Part:
    """What one thumbnail shows."""

    scan: Scan
    place: Sequence[int]
    mirrored: bool = False

    @property
    def side(self) -> int:
        """The pixels along a side that hold real detail."""
        _, top, bottom, left, right = self.place
        rows, columns = self.scan.shape
        return int(np.sqrt(rows * (bottom - top) * columns * (right - left)) / WORKING_SIDE)

    def own(self) -> Picture:
        return next(self._pictures(self.place[:1]))

    def nearby(self) -> list[Picture]:
        """The same part of every frame, or of those around it in a long clip."""
        count = self.scan.frame_count
        first = max(0, min(self.place[0] - MOST_FRAMES // 2, count - MOST_FRAMES))
        return list(self._pictures(range(count)[first : first + MOST_FRAMES]))

    def _pictures(self, numbers: Sequence[int]) -> Iterator[Picture]:
        step = max(1, _PIXELS_AT_ONCE // (self.scan.shape[0] * self.scan.shape[1]))
        for start in range(0, len(numbers), step):
            for frame in self.scan.frames(numbers[start : start + step]):
                picture = cut(reduced(frame), self.place[1:])
                yield np.ascontiguousarray(picture[:, ::-1] if self.mirrored else picture)


def middle_picture(scan: Scan) -> Picture:
    """The middle frame without its borders."""
    frames = scan.frames([scan.frame_count // 2])
    still = replace(scan, frame_count=1, decode=lambda _: frames)
    return content_box(still).cut(frames[0])


def middle_agreement(first: Scan, second: Scan, warp: Warp) -> float:
    """Near 1 if `warp` takes one scan's `middle_picture` to the other's, and near 0 if not."""
    one, other = middle_picture(first), middle_picture(second)
    finest = (
        _FINEST_SIDE if max(first.frame_count, second.frame_count) == 1 else _FINEST_SIDE_OF_CLIPS
    )
    side = min(int(np.sqrt(min(one.size, other.size))), finest)
    return turned_agreement(one, other, warp, side) if side >= _LEAST_SIDE else 0


def agreement(first: Part, second: Part) -> float:
    """Near 1 if a frame of the shorter scan is also in the longer, and near 0 if not."""
    shorter, longer = sorted((first, second), key=lambda part: part.scan.frame_count)
    finest = _FINEST_SIDE if longer.scan.frame_count == 1 else _FINEST_SIDE_OF_CLIPS
    side = min(first.side, second.side, finest)
    if side < _LEAST_SIDE:
        return 0
    picture = shorter.own()
    scores = []
    for frame in closest(picture, longer.nearby()):
        _, warp = outline_agreement(thumbnail(picture), thumbnail(frame))
        scores.append(detail_agreement(picture, frame, warp, side))
    return max(scores)
