"""Whether two scans are one picture: register them, then compare their fine detail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.borders import content_box
from pleura.imaging.frame_choice import each_frame
from pleura.imaging.perceptual_hash import SIDE, WORKING_SIDE, cut, reduced, thumbnail
from pleura.imaging.resizing import resize
from pleura.scans.scan import Picture, Scan

Warp = NDArray[np.float32]
"""From the first picture to the second, each as a square from 0 to 1."""

_IDENTITY = np.eye(2, 3, dtype=np.float32)
_MOST_DISTORTION = 0.3
_TILES = 12
_LEAST_TILES = 12
# Far under the rounding noise of an 8-bit picture.
_FLAT = 0.05 / 255

MOST_FRAMES = 500
_FINEST_SIDE = 160
# Video codecs keep less of the finest speckle than JPEG does.
_FINEST_SIDE_OF_CLIPS = 80
# In a smaller picture there is too little detail to tell a copy from a likeness.
_LEAST_SIDE = 40


def thumbnail_correlation(
    first: NDArray[np.uint8], second: NDArray[np.uint8]
) -> tuple[float, Warp]:
    """The correlation of two thumbnails once aligned, and the warp that aligns them."""
    one, other = (pixels.astype(np.float32) / np.float32(255) for pixels in (first, second))
    _, warp = _aligned(_band(one, 1, 5), _band(other, 1, 5), _IDENTITY, 8)
    return _aligned(_band(one, 0.6, 2), _band(other, 0.6, 2), warp, 6)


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
        """The part of the frame that the thumbnail was made from."""
        return next(self._pictures(self.place[:1]))

    def nearby(self) -> list[Picture]:
        """The same part of every frame, or of those around it in a long clip."""
        count = self.scan.frame_count
        first = max(0, min(self.place[0] - MOST_FRAMES // 2, count - MOST_FRAMES))
        return list(self._pictures(range(count)[first : first + MOST_FRAMES]))

    def _pictures(self, numbers: Sequence[int]) -> Iterator[Picture]:
        for frame in each_frame(self.scan, numbers):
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
    side = min(int(np.sqrt(min(one.size, other.size))), _finest_side(first, second))
    if side < _LEAST_SIDE:
        return 0
    one, other = (resize(picture, side, side) for picture in (one, other))
    for fine in (1.5, 0.7):
        # Clipped, so that the edge of a filled corner does not outweigh the picture.
        bands = (_band(picture, fine, 3 * fine) for picture in (one, other))
        here, there = (np.tanh(band / (2 * np.median(abs(band)) + _FLAT)) for band in bands)
        _, warp = _aligned(here, there, warp, 8, near=warp)
    return _tile_agreement(one, _warped(other, warp))


def agreement(first: Part, second: Part) -> float:
    """Near 1 if a frame of the shorter scan is also in the longer, and near 0 if not."""
    shorter, longer = sorted((first, second), key=lambda part: part.scan.frame_count)
    side = min(first.side, second.side, _finest_side(first.scan, second.scan))
    if side < _LEAST_SIDE:
        return 0
    picture = shorter.own()
    scores = []
    for frame in _closest(picture, longer.nearby()):
        _, warp = thumbnail_correlation(thumbnail(picture), thumbnail(frame))
        for length in sorted({min(2 * SIDE, side), side}):
            one, other = resize(picture, length, length), resize(frame, length, length)
            _, warp = _aligned(_band(one, 0.7, 2), _band(other, 0.7, 2), warp, 6)
        scores.append(_tile_agreement(one, _warped(other, warp)))
    return max(scores)


def _finest_side(*scans: Scan) -> int:
    return _FINEST_SIDE if all(s.frame_count == 1 for s in scans) else _FINEST_SIDE_OF_CLIPS


def _closest(picture: Picture, frames: Sequence[Picture]) -> list[Picture]:
    """The frames of a clip that are likeliest to be `picture`, as it is or cropped."""
    if len(frames) == 1:
        return list(frames)
    wanted, *bands = (_band(resize(one, 2 * SIDE, 2 * SIDE), 0.7, 2) for one in (picture, *frames))

    def best(warp: Warp) -> int:
        moved = (np.nan_to_num(_warped(band, warp)) for band in bands)
        return int(np.argmax([np.vdot(wanted, one) / (cv2.norm(one) + 1e-6) for one in moved]))

    in_place = best(_IDENTITY)
    _, warp = thumbnail_correlation(thumbnail(picture), thumbnail(frames[in_place]))
    return [frames[number] for number in sorted({in_place, best(warp)})]


def _tile_agreement(one: Picture, other: Picture) -> float:
    """The correlation of fine detail that three in four tiles reach.

    Different scans share their outline, a fan's edge or burnt-in text, but only in some tiles.
    """
    details = _detail(one), _detail(other)
    shared = np.isfinite(details[1])
    one, other = (np.where(shared, detail, 0).astype(np.float32) for detail in details)
    energies = _tile_means(one * one), _tile_means(other * other)
    telling = (np.minimum(*energies) > _FLAT**2) & (_tile_means(shared.astype(np.float32)) > 0.5)
    if np.count_nonzero(telling) < _LEAST_TILES:
        return 0
    spread = np.sqrt(energies[0] * energies[1])
    return float(np.quantile(_tile_means(one * other)[telling] / spread[telling], 0.25))


def _warped(picture: Picture, warp: Warp) -> Picture:
    """NaN where the picture does not reach."""
    matrix, flags = _in_pixels(warp, len(picture)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(picture, matrix, picture.shape, None, flags, 0, [np.nan]))


def _detail(picture: Picture) -> Picture:
    """Change along both axes at once: grain and speckle, more than ribs, layers or edges."""
    return np.asarray(cv2.Sobel(cv2.GaussianBlur(picture, (0, 0), 0.6), -1, 1, 1, scale=0.25))


def _band(picture: Picture, fine: float, coarse: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), fine) - cv2.GaussianBlur(picture, (0, 0), coarse)


def _tile_means(plane: Picture) -> Picture:
    return np.asarray(cv2.resize(plane, (_TILES, _TILES), interpolation=cv2.INTER_AREA))


def _aligned(
    first: Picture, second: Picture, warp: Warp, steps: int, near: Warp = _IDENTITY
) -> tuple[float, Warp]:
    side, until = len(first), (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 1e-3)
    start, everywhere = _in_pixels(warp, side), np.ones(second.shape, np.uint8)
    try:
        agreement, found = cv2.findTransformECC(
            first, second, start, cv2.MOTION_AFFINE, until, everywhere, 1
        )
    except cv2.error:  # Its way of saying that the pictures have nothing in common.
        return 0, warp
    found = found.astype(np.float32)
    found[:, 2] = (found[:, 2] + 0.5 - found[:, :2].sum(axis=1) / 2) / side
    return (agreement, found) if np.abs(found - near).max() < _MOST_DISTORTION else (0, warp)


def _in_pixels(warp: Warp, side: int) -> Warp:
    scaled = warp.copy()
    scaled[:, 2] = warp[:, 2] * side + warp[:, :2].sum(axis=1) / 2 - 0.5
    return scaled
