"""What the `auto` recipe looks at in each kind of scan."""

from collections.abc import Iterable

import numpy as np

from pleura.features.signs.grid import DEPTHS
from pleura.features.signs.measuring import signs_in
from pleura.features.signs.sampling import sample_scan
from pleura.imaging import overlays
from pleura.imaging.ct_slices import lung_slices
from pleura.imaging.frame_choice import choose_frames, equal_intervals
from pleura.imaging.levelling import around_lungs, levelled
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import Segmenter
from pleura.recipes.lung_step import segmented
from pleura.recipes.recipe import View
from pleura.scans.scan import Frames, Picture, Scan, remembering

_ECHO_GREY, _FILM_GREY = 0.3, 0.55
# Enough for the box around the lungs to be shrunk, not enlarged.
_FILM_SIDE = 384
# As a share of the depth, so that the pleural line itself is in the close-up.
_ABOVE_PLEURA = 0.06


def view_clip(scan: Scan, count: int, side: int) -> View:
    """The middle of each frame, away from lettering; the unwrapped lung; and how that changes."""
    scan = remembering(scan, equal_intervals(scan.frame_count, count))
    sample = sample_scan(scan)
    signs, change = signs_in(sample), sample.change()
    numbers, frames = choose_frames(scan.frames, scan.frame_count, count)
    frames = overlays.remove_overlay(frames, overlays.find_overlay(frames))
    rows, columns = scan.shape
    middles = frames[:, rows // 20 : rows - rows // 7, columns // 5 : columns - columns // 5]

    def lung_of(unwrapped: Frames) -> Frames:
        _, depths, rays = unwrapped.shape
        top = max(0, round((signs.pleural_line.depth / DEPTHS - _ABOVE_PLEURA) * depths))
        return _prepared(unwrapped[:, top:, rays // 8 : -rays // 8], side, _ECHO_GREY)

    return View(
        numbers,
        _prepared(middles, side, _ECHO_GREY),
        close_ups=lung_of(signs.fan.unwrap(frames, side, side)),
        motion=None if change is None else lung_of(change[None])[0],
        signs=signs,
    )


def view_film(scan: Scan, segmenter: Segmenter | None, given: LungMask | None, side: int) -> View:
    number = scan.frame_count // 2
    film = resize(scan.frames([number])[0], _FILM_SIDE, _FILM_SIDE)
    whole = _prepared([film], side, _FILM_GREY)
    if segmenter is None:
        return View([number], whole)
    # Doubtful lungs are used too, since they are most often the sickest.
    lungs = segmented(scan.name, whole[0], segmenter)[0] if given is None else given
    return View([number], whole, lungs, _prepared([around_lungs(film, lungs)], side, _FILM_GREY))


def view_slices(scan: Scan, side: int) -> View:
    """With no gamma, since a slice's median leaps from air to tissue as the lungs end."""
    numbers, slices = lung_slices(scan, side)
    return View(numbers, _prepared(slices, side, None))


def _prepared(pictures: Iterable[Picture], side: int, middle_grey: float | None) -> Frames:
    return np.stack([levelled(resize(one, side, side), middle_grey) for one in pictures])
