"""The image descriptor: a few numbers on how a scan appears, whatever the recipe.

Model files hold statistics of these numbers, so a change to any of them needs a new model format.
They are taken from a small copy, which shrinking and compression hardly alter.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.intensity import percentiles
from pleura.imaging.resizing import resize
from pleura.scans.scan import Picture, Scan

Descriptor = NDArray[np.float32]
Value = TypeVar("Value")


class Traits(NamedTuple, Generic[Value]):
    """A descriptor's first numbers. All but the first three leave out the flat margins."""

    colour: Value
    """See `Scan.colour`."""
    filled: Value
    """The share of the frame that differs from its commonest grey, once lettering is gone."""
    contrast: Value
    """From the darkest grey to the brightest, likewise."""
    brightness: Value
    """The median, from 0 at the darkest to 1 at the brightest."""
    flat: Value
    """The share with no detail at all."""
    paper: Value
    """The share that is both flat and of the brightest grey."""
    edges: Value
    """The share of all steepness that lies in the steepest twentieth of the picture."""
    grain: Value
    """The share of the spread of greys that lies in fine detail."""
    layering: Value
    """From -1 if fine detail runs down the picture, to 1 if it runs across."""
    symmetry: Value
    """The correlation of left with right."""
    hollow: Value
    """The share that is dark and ringed by brighter matter."""
    plateau: Value
    """The share of that brighter matter which is all of one grey."""


SIDE = 96
GRID = 6
SCALES = 3
DIRECTIONS = 4

TRAITS = slice(0, len(Traits._fields))
LAYOUT = slice(TRAITS.stop, TRAITS.stop + GRID**2)
"""The mean rank of the greys in each cell, from 0 to 1, row by row."""
DETAIL = slice(LAYOUT.stop, LAYOUT.stop + GRID**2)
"""The log of each cell's steepness over the whole picture's."""
TEXTURE = slice(DETAIL.stop, DETAIL.stop + SCALES * DIRECTIONS)
"""The log of the steepness at each scale, fine first, in each direction."""
DESCRIPTOR_SIZE = TEXTURE.stop

STEP = 1 / 255
BLANK_FILL = 0.03
BLANK_FLAT = 0.9
BLANK_CONTRAST = 8 * STEP


def image_descriptor(scan: Scan) -> Descriptor:
    """The descriptor of the middle frame, or if that is blank, of one that is not."""
    count = scan.frame_count
    descriptors = []
    for number in dict.fromkeys((count // 2, count // 4, 3 * count // 4, 0, count - 1)):
        descriptors.append(describe(scan.frames([number])[0], scan.colour()))
        if not is_blank(descriptors[-1]):
            return descriptors[-1]
    return descriptors[0]


def traits(descriptors: Descriptor) -> Traits[NDArray[np.float32]]:
    """The named numbers of one descriptor, or of a stack of them."""
    return Traits(*descriptors[..., TRAITS].T)


def is_blank(descriptors: Descriptor) -> NDArray[np.bool_]:
    """Whether each descriptor is of a blank, or nearly blank, picture."""
    found = traits(descriptors)
    return (
        (found.filled < BLANK_FILL) | (found.contrast < BLANK_CONTRAST) | (found.flat > BLANK_FLAT)
    )


def describe(frame: Picture, colour: float = 0.0) -> Descriptor:
    """The descriptor of one frame. `colour` is that of `Scan.colour`."""
    whole = resize(frame, 2 * SIDE, 2 * SIDE)
    small = resize(_within_margins(whole), SIDE, SIDE)
    darkest, median, brightest = percentiles(small, (1, 50, 99)).tolist()
    picture = ((small - darkest) / max(brightest - darkest, STEP)).clip(0, 1)
    steepness = _steepness(picture)
    fine, cells = steepness.mean(axis=0), _cells(picture, 2 * GRID)
    coarser = (_steepness(_cells(picture, SIDE >> scale)) for scale in range(1, SCALES))
    by_scale = np.array([each.mean(axis=(1, 2)) for each in (steepness, *coarser)])
    (across, down), usual = by_scale[0, :2], fine.mean()
    flat = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 2 * STEP
    halves = cells - cells.mean()
    matter = _matter(picture)
    solid = picture[matter]
    usual_solid = percentiles(solid, [50]).item()
    found: Traits[Any] = Traits(
        colour,
        *_content(whole),
        brightness=(median - darkest) / max(brightest - darkest, STEP),
        flat=_share(flat),
        paper=_share(flat & (picture > 0.9)),
        edges=np.sort(fine, axis=None)[-fine.size // 20 :].sum() / (fine.sum() + STEP),
        grain=_deviation(picture - cv2.GaussianBlur(picture, (0, 0), 2))
        / (_deviation(picture) + STEP),
        layering=(down - across) / (down + across + STEP / 10),
        symmetry=(halves * halves[:, ::-1]).sum() / ((halves**2).sum() + STEP),
        hollow=_share(_enclosed(matter)),
        plateau=_share(abs(solid - usual_solid) <= 0.08 * usual_solid),
    )
    detail = np.log((_cells(fine, GRID) + 0.2 * usual + STEP / 10) / (usual + STEP / 10))
    parts = (found, _cells(_ranks(picture), GRID), detail, np.log(by_scale + STEP / 10))
    return np.concatenate(parts, axis=None, dtype=np.float32)


def enclosed_air(picture: Picture) -> float:
    """The share of a picture that is dark and ringed by brighter matter, as lungs are in CT."""
    return _share(_enclosed(_matter(picture)))


def _share(flags: NDArray[np.bool_]) -> float:
    return int(np.count_nonzero(flags)) / flags.size


def _deviation(picture: Picture) -> float:
    return float(cv2.meanStdDev(picture)[1].item())


def _matter(picture: Picture) -> NDArray[np.bool_]:
    return picture >= percentiles(picture, (10, 87)).mean()


def _within_margins(picture: Picture) -> Picture:
    """Without the bars that a viewer or a collimator leaves. Lettering on a bar is ignored."""
    kept = []
    for lines in (np.sort(picture), np.sort(cv2.transpose(picture))):
        tail = lines.shape[1] // 10
        spread = lines[:, -1 - tail] - lines[:, tail]
        busy = np.flatnonzero(spread > 0.035 * spread.max())
        enough = busy.size and busy[-1] - busy[0] >= len(lines) // 4
        kept.append(slice(busy[0], busy[-1] + 1) if enough else slice(None))
    return picture[kept[0], kept[1]][2:-2, 2:-2]  # A bar's blurred edge goes too.


def _content(picture: Picture) -> tuple[float, float]:
    greys = (resize(picture, SIDE, SIDE) * 255).round().astype(np.uint8)
    counts = np.bincount(cv2.medianBlur(greys, 5).ravel())
    background, darkest = counts.argmax(), np.flatnonzero(counts)[0]
    filled = greys.size - counts[max(background - 3, 0) : background + 4].sum()
    return float(filled / greys.size), float((len(counts) - 1 - darkest) * STEP)


def _enclosed(matter: NDArray[np.bool_]) -> NDArray[np.bool_]:
    gaps = cv2.copyMakeBorder((~matter).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    cv2.floodFill(gaps, None, (0, 0), (0,))
    return np.asarray(gaps[1:-1, 1:-1]).view(np.bool_)


def _steepness(picture: Picture) -> Picture:
    """Across, down, and along each diagonal."""
    across, down = (cv2.Sobel(picture, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return np.abs([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5])


def _cells(picture: Picture, side: int) -> Picture:
    return np.asarray(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA))


def _ranks(picture: Picture) -> Picture:
    """Each grey's place among all, which no gain or gamma moves."""
    greys = (picture * 63).round().astype(np.intp)
    counts = np.bincount(greys.ravel())
    return np.asarray((counts.cumsum() - counts / 2) / greys.size, np.float32)[greys]
