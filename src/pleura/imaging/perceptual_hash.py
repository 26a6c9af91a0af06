"""Perceptual hashes, and a search for near-duplicates among them in about linear time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.resizing import resize
from pleura.scans.scan import BLANK_WITHIN, Picture

SIDE = 32
KEY_FRAMES = 5
WORKING_SIDE = 192
_MARGIN_WITHIN = 0.08
_WIDE_MARGIN_SHARE = 0.04

Thumbnails = NDArray[np.uint8]
Points = NDArray[np.float32]
Rows = NDArray[np.intp]

NEIGHBOURS = 3
_COARSE = 16
_DIMENSIONS = 48
_EXAMPLES = 2000
_MOST_CROP = 0.08
_REGULARISATION = 1e-3
_TREES = 8
_LEAF = 512
_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class PerceptualHash:
    """A thumbnail of each key frame, and another without its margins if it has any.

    A blank scan has none.
    """

    thumbnails: Thumbnails
    places: NDArray[np.int32]
    """For each, the frame's number, then its top, bottom, left and right in `reduced(frame)`."""

    @classmethod
    def of(cls, numbers: Sequence[int], pictures: Sequence[Picture]) -> Self:
        """The pictures are the `reduced` frames of those numbers."""
        thumbnails, places = [], []
        for number, picture in zip(numbers, pictures, strict=True):
            if np.ptp(picture) >= BLANK_WITHIN:
                for box in _boxes(picture):
                    thumbnails.append(thumbnail(cut(picture, box)))
                    places.append([number, *box])
        return cls(
            np.array(thumbnails, np.uint8).reshape(-1, SIDE, SIDE).copy(),
            np.array(places, np.int32).reshape(-1, 5).copy(),
        )


def reduced(frame: Picture) -> Picture:
    """A square of one size, so that neither resolution nor a stretch matters."""
    return resize(frame, WORKING_SIDE, WORKING_SIDE)


def cut(picture: Picture, box: Sequence[int]) -> Picture:
    """The part of a picture within top, bottom, left and right."""
    top, bottom, left, right = box
    return picture[top:bottom, left:right]


def thumbnail(picture: Picture) -> NDArray[np.uint8]:
    """A small 8-bit square, stretched to full contrast."""
    small = resize(picture, SIDE, SIDE)
    return np.asarray(cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX).round(), np.uint8)


def _boxes(picture: Picture) -> list[tuple[int, int, int, int]]:
    whole = top, bottom, left, right = 0, WORKING_SIDE, 0, WORKING_SIDE
    # Twice, since padding of one shade may lie around a margin of another.
    for _ in range(2):
        inner = picture[top:bottom, left:right]
        # The ends of a line are left out: there, the two shades blend.
        rows = np.flatnonzero(np.ptp(inner[:, 3:-3], axis=1) > _MARGIN_WITHIN)
        columns = np.flatnonzero(np.ptp(inner[3:-3], axis=0) > _MARGIN_WITHIN)
        if min(len(rows), len(columns)) < SIDE:
            break
        top, bottom = top + int(rows[0]), top + int(rows[-1]) + 1
        left, right = left + int(columns[0]), left + int(columns[-1]) + 1
    narrow = min(bottom - top, right - left) > (1 - _WIDE_MARGIN_SHARE) * WORKING_SIDE
    return [whole] if narrow else [whole, (top, bottom, left, right)]


def signatures(stacks: Sequence[Thumbnails]) -> Points:
    """A point for each thumbnail, then one for each mirror image.

    The axes are those along which these pictures differ most from each other and least from their
    own cropped or brightened copies. A copy lies about 1 from its original.
    """
    random = np.random.default_rng(0)
    picked = np.linspace(0, len(stacks) - 1, _EXAMPLES).astype(int)
    examples = np.stack([stacks[at][turn % len(stacks[at])] for turn, at in enumerate(picked)])
    examples[::2] = examples[::2, :, ::-1]
    plain = _coarse(examples)
    changes = _coarse(np.stack([_augmented(example, random) for example in examples])) - plain
    spreads, axes = np.linalg.eigh(changes.T @ changes / _EXAMPLES)
    steadied = axes / np.sqrt(spreads + _REGULARISATION)
    widest = np.linalg.eigh(np.cov(plain @ steadied, rowvar=False))[1][:, -_DIMENSIONS:]
    projection = (steadied @ widest / np.sqrt(_DIMENSIONS)).astype(np.float32)
    centre = plain.mean(axis=0)
    points, filled = np.empty((2, sum(map(len, stacks)), _DIMENSIONS), np.float32), 0
    for start in range(0, len(stacks), _BLOCK):
        block = np.concatenate(stacks[start : start + _BLOCK])
        for side, pixels in zip(points, (block, block[:, :, ::-1]), strict=True):
            side[filled : filled + len(block)] = (_coarse(pixels) - centre) @ projection
        filled += len(block)
    return points.reshape(-1, _DIMENSIONS)


def nearest(points: NDArray[Any], owners: Rows, trees: int = _TREES) -> tuple[Rows, Points]:
    """Approximate nearest neighbours of other owners, and their distances (inf for none)."""
    random = np.random.default_rng(0)
    found = np.full((len(points), NEIGHBOURS), -1, np.intp)
    squares = np.full(found.shape, np.inf, np.float32)
    for _ in range(trees if len(points) > _LEAF else 1):
        for leaf in _leaves(points, np.arange(len(points)), random):
            own, rows = points[leaf].astype(np.float32), np.arange(len(leaf))
            lengths = (own * own).sum(axis=1)
            table = own @ (-2 * own.T) + lengths
            table[owners[leaf, None] == owners[leaf]] = np.inf
            for _ in range(NEIGHBOURS):
                best = table.argmin(axis=1)
                square, worst = table[rows, best] + lengths, squares[leaf].argmax(axis=1)
                new = (square < squares[leaf, worst]) & (found[leaf] != leaf[best, None]).all(1)
                found[leaf[new], worst[new]] = leaf[best[new]]
                squares[leaf[new], worst[new]] = square[new]
                table[rows, best] = np.inf
    return found, np.sqrt(squares.clip(0))


def _leaves(points: NDArray[Any], rows: Rows, random: np.random.Generator) -> Iterator[Rows]:
    """Halve along the line between two of the points, again and again."""
    if len(rows) <= _LEAF:
        yield rows
        return
    one, other = points[random.choice(rows, 2)].astype(np.float32)
    along = np.einsum("rf,f->r", points[rows], one - other)  # Bytes stay bytes in memory.
    for half in np.array_split(np.argpartition(along, len(rows) // 2), 2):
        yield from _leaves(points, rows[half], random)


def _coarse(thumbnails: Thumbnails) -> Points:
    tall = thumbnails.reshape(-1, SIDE).astype(np.float32)
    size = _COARSE, _COARSE * len(thumbnails)
    rows = cv2.resize(tall, size, interpolation=cv2.INTER_AREA).reshape(len(thumbnails), -1)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / (rows.std(axis=1, keepdims=True) + 1e-3)


def _augmented(thumbnail: Thumbnails, random: np.random.Generator) -> Thumbnails:
    left, right, top, bottom = random.uniform(0, _MOST_CROP, 4)
    warp = np.array([[1 - left - right, 0, left * SIDE], [0, 1 - top - bottom, top * SIDE]])
    toned = (thumbnail / 255) ** np.exp(random.normal(0, 0.25)) * random.uniform(255, 290)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    pixels = toned.clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.warpAffine(pixels, warp, (SIDE, SIDE), None, flags, cv2.BORDER_REPLICATE))
