"""Finding the picture inside its borders and padding.

Models are trained on what this leaves, so a change to it needs a new value of `Borders`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.lung_masks import LungMask, resize_mask
from pleura.scans.scan import BLANK_WITHIN, Modality, Picture, Scan, cropped, with_frame_cache

Borders = Literal["all", "added"]
"""Cut off every flat margin, or only those that are plainly not the scan's own."""

_KEY_FRAMES = 5
_LEVEL = 1 / 255
# Anything smaller is only marks on a blank screen. It is not cropped, and so is refused as blank.
_LEAST_SIDE, _LEAST_AREA = 16, 0.03
# The range of a flat line, as a share of the picture's. Compression leaves this much noise.
_FLAT_WITHIN = 0.03
# How far, on average, compression moves a border's pixels beside the picture's edge.
_MOST_RINGING = 16 * _LEVEL
_RINGING_REACH = 16
# No pixel counts as further than this from a border's grey, so that lettering on it counts little.
_FURTHEST = 64 * _LEVEL
# The picture's first line is this many times further from the border's grey than any before it.
_STEP = 2.5
# The share of a side along which an added border plainly ends.
_LEAST_EDGE, _LEAST_EDGE_OF_FILM = 0.9, 0.6
# Ultrasound has surroundings this dark of its own.
_OWN_BLACK = 32 * _LEVEL
# Of a film's width or height. The air beside a chest takes up less.
_MOST_OWN_MARGIN = 0.15
_POINTS_A_LINE, _LINES_AT_ONCE = 256, 32


@dataclass(frozen=True)
class Box:
    """A rectangle in a picture of `whole` rows and columns. `bottom` and `right` are outside it."""

    whole: tuple[int, int]
    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def around(cls, shape: Sequence[int]) -> Self:
        """The box that holds all of a picture."""
        return cls((shape[0], shape[1]), 0, shape[0], 0, shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.bottom - self.top, self.right - self.left

    @property
    def is_whole(self) -> bool:
        """Whether nothing is cut off."""
        return self.shape == self.whole

    def inset(self, top: int, bottom: int, left: int, right: int) -> Self:
        """The box with so many pixels taken from each side."""
        sides = self.top + top, self.bottom - bottom, self.left + left, self.right - right
        return type(self)(self.whole, *sides)

    def cut(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A view of the box in a picture, or in each of a stack."""
        return pixels[..., self.top : self.bottom, self.left : self.right]

    def crop(self, scan: Scan) -> Scan:
        """The scan within the box."""
        return scan if self.is_whole else cropped(scan, self.shape, self.cut)

    def crop_mask(self, mask: LungMask | None) -> LungMask | None:
        """The box's part of a mask of the whole picture, which may be at another resolution."""
        if mask is None or self.is_whole:
            return mask
        return np.ascontiguousarray(self.cut(resize_mask(mask, *self.whole)))

    def paste(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A picture of the box's shape, in its place among zeros."""
        whole = np.zeros(self.whole, pixels.dtype)
        self.cut(whole)[:] = pixels
        return whole


def content_box(
    scan: Scan,
    borders: Borders = "all",
    modality: Modality | None = None,
    wanted: Iterable[int] = (),
) -> Box:
    """The one box that holds the picture in each of a few frames. Blank frames are ignored.

    With `all`, a padded scan leaves exactly the pixels that it would leave unpadded. Only `added`
    reads `modality`. Frames are decoded, so give a scan with a frame cache. If a clip must be
    searched, the frames `wanted` afterwards are decoded in the same pass.
    """
    find: Callable[[Picture], Box] = (
        _inside_all if borders == "all" else partial(_inside_added, modality=modality)
    )
    count, boxes = scan.frame_count, []
    # The first frame is the cheapest to decode, and settles it if it has no border.
    for numbers in ([0], sorted({*equal_intervals(count, _KEY_FRAMES), count // 2} - {0})):
        for frame in scan.frames(numbers):
            if _holds_a_picture(box := find(frame), frame):
                boxes.append(box)
        if any(box.is_whole for box in boxes):
            break
        scan = with_frame_cache(scan, wanted)
    if not boxes:
        return Box.around(scan.shape)
    tops, bottoms, lefts, rights = zip(*(astuple(box)[1:] for box in boxes), strict=True)
    return Box(boxes[0].whole, min(tops), max(bottoms), min(lefts), max(rights))


def _holds_a_picture(box: Box, frame: Picture) -> bool:
    if box.is_whole or min(box.shape) < _LEAST_SIDE:
        return box.is_whole
    greys = _thinned(_thinned(box.cut(frame)).T)
    filled = float(np.mean(np.abs(greys - _median(greys)) >= BLANK_WITHIN))
    share = box.shape[0] * box.shape[1] / frame.size
    return filled * share >= _LEAST_AREA


def _inside_all(frame: Picture) -> Box:
    # Peeling flat lines ends at the same box in any order, and so whatever the padding was. All
    # that follows sees only that box.
    box = _peeled(frame, Box.around(frame.shape), partial(_flat_depth, within=BLANK_WITHIN))
    if min(box.shape) < _LEAST_SIDE:
        return box

    @cache
    def contrast() -> float:
        return float(np.ptp(_thinned(_thinned(box.cut(frame)).T)))

    def flat_depth(lines: Picture) -> int:
        could_be_flat = _spread(lines[0]) <= _FLAT_WITHIN  # Whatever the contrast.
        return _flat_depth(lines, _FLAT_WITHIN * contrast()) if could_be_flat else 0

    return _peeled(frame, box, lambda lines: _bar_depth(lines) or flat_depth(lines) or _rim(lines))


def _inside_added(frame: Picture, modality: Modality | None) -> Box:
    least_edge = _LEAST_EDGE_OF_FILM if modality == Modality.XRAY else _LEAST_EDGE

    def depth(lines: Picture) -> int:
        found, grey = _bar_depth(lines), _median(_thinned(lines)[0])
        if found < 2 or (modality == Modality.ULTRASOUND and grey <= _OWN_BLACK):
            return 0
        # A side marker or a CT table has a straight edge too, but not as long as the picture.
        away = np.abs(_thinned(lines[found:]) - grey)
        in_picture = away.max(axis=0) > 2 * _MOST_RINGING
        if np.count_nonzero(away[0] > 2 * _LEVEL) < least_edge * np.count_nonzero(in_picture):
            return 0
        return found + _rim(lines[found:])

    box = _peeled(frame, Box.around(frame.shape), depth)
    if modality == Modality.XRAY and min(box.shape) >= _LEAST_SIDE:
        return box.inset(*_padding_beside_air(frame, box))
    return box


def _padding_beside_air(film: Picture, box: Box) -> list[int]:
    """For each side, the depth of padding that runs on into the film's own black."""
    cut = box.top, box.whole[0] - box.bottom, box.left, box.whole[1] - box.right
    greys = [_median(_thinned(lines)[0]) for lines in _sides(film)]
    inner = _sides(box.cut(film))
    flat = [
        _bar_depth(lines) or _flat_depth(lines, _FLAT_WITHIN)
        if abs(_median(lines[0]) - grey) < _FLAT_WITHIN
        else 0
        for lines, grey in zip(inner, greys, strict=True)
    ]
    depths = []
    for side, opposite in enumerate((1, 0, 3, 2)):
        own = _MOST_OWN_MARGIN * len(inner[side])
        edged = any(cut[n] for n in range(4) if abs(greys[n] - greys[side]) < _FLAT_WITHIN)
        here, there = flat[side], cut[opposite] or flat[opposite]
        if cut[side] or not (edged or here + there > own):
            depths.append(0)
        else:  # Most borders are even, so a little more on one side is the film's own.
            depths.append(there if 0 < there < here < there + own / 2 else here)
    return depths


def _peeled(frame: Picture, box: Box, depth: Callable[[Picture], int]) -> Box:
    """Take `depth` lines from each side in turn, until no side loses any."""
    before = None
    while box != before:
        before = box
        for side in range(4):
            if min(box.shape) < _LEAST_SIDE:
                return box
            if lost := depth(_sides(box.cut(frame))[side]):
                box = box.inset(*(lost if other == side else 0 for other in range(4)))
    return box


def _sides(picture: Picture) -> tuple[Picture, ...]:
    """The picture's lines going inwards from the top, the bottom, the left and the right."""
    return picture, picture[::-1], picture.T, picture.T[::-1]


def _flat_depth(lines: Picture, within: float) -> int:
    """How many of the first lines are each of one grey."""
    if _spread(lines[0]) > within:
        return 0
    for start in range(0, len(lines), _LINES_AT_ONCE):
        busy = np.flatnonzero(np.ptp(lines[start : start + _LINES_AT_ONCE], axis=1) > within)
        if busy.size:
            return start + int(busy[0])
    return len(lines)


def _bar_depth(lines: Picture) -> int:
    """The depth of a bar of one grey that ends in a straight edge, although compression rings."""
    lines = _thinned(lines)
    grey = _median(lines[0])
    if np.abs(lines[0] - grey).mean() > _MOST_RINGING:
        return 0
    distances = np.empty(0, np.float32)
    # No bar ends beyond the first line that is far from its grey, so the rest need no reading.
    while len(distances) < len(lines) and distances.max(initial=0) <= _MOST_RINGING:
        more = np.abs(lines[len(distances) : 2 * len(distances) + _LINES_AT_ONCE] - grey)
        distances = np.append(distances, np.minimum(more, _FURTHEST).mean(axis=1) + _LEVEL / 2)
    ringing = np.maximum.accumulate(distances)[:-1]
    steps = np.where(ringing <= _MOST_RINGING, distances[1:] / ringing, 0)
    if steps.max() < _STEP:
        return 0
    depth = int(steps.argmax()) + 1
    grain, edge = map(_median, np.abs(lines[[0, depth]] - grey))
    # Grain far from the edge, or beside a mere patch, is the picture's own and not ringing.
    own = grain > 2 * _LEVEL and (depth > _RINGING_REACH or edge < _STEP * grain)
    return 0 if own else depth


def _rim(lines: Picture) -> int:
    """1 if the first line stands apart from the rest, as where resizing blends in a border."""
    if len(lines) < _LEAST_SIDE:
        return 0
    outer, inner = np.abs(np.diff(_thinned(lines[:3]), axis=0)).mean(axis=1)
    return int(outer > _STEP * inner + _MOST_RINGING / 2)


def _median(greys: Picture) -> np.float32:
    """As `np.median`, whose checks take ten times as long as sorting a line."""
    rising = np.sort(greys, axis=None)
    return np.float32((rising[(rising.size - 1) // 2] + rising[rising.size // 2]) / 2)


def _spread(line: Picture) -> float:
    """As `np.ptp`, but a column is fetched from memory only once."""
    greys = np.ascontiguousarray(line)
    return float(greys.max() - greys.min())


def _thinned(lines: Picture) -> Picture:
    return lines[:, :: max(1, lines.shape[1] // _POINTS_A_LINE)]
