"""What the `auto` recipe looks at and measures in each kind of scan."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pleura.features import structure
from pleura.features.signs.grid import DEPTHS, sample_scan
from pleura.features.signs.measurements import SIGN_FEATURES, measure_sample
from pleura.features.structure import SIDE, Grid
from pleura.imaging import overlays
from pleura.imaging.ct_slices import lung_slices
from pleura.imaging.frame_choice import choose_frames, equal_intervals
from pleura.imaging.intensity import around_lungs, lung_box, normalise_intensity
from pleura.imaging.lung_masks import LungMask
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import Segmenter
from pleura.learning.predictors import Contributions
from pleura.recipes.embedding import Embedder
from pleura.recipes.lung_step import segmented
from pleura.recipes.recipe import View
from pleura.scans.scan import Frames, Modality, Picture, Scan, with_frame_cache

_CLIP_GREY, _FILM_GREY = 0.3, 0.55
# Enough for the box around the lungs to be shrunk, not enlarged.
_FILM_SIDE = 384
# As a share of the depth, so that the pleural line itself is in the close-up.
_ABOVE_PLEURA = 0.06


def view_clip(scan: Scan, count: int, side: int) -> View:
    """The middle of each frame, away from lettering; the unwrapped lung; and how that changes."""
    scan = with_frame_cache(scan, equal_intervals(scan.frame_count, count))
    sample = sample_scan(scan)
    signs, change = measure_sample(sample), sample.change()
    numbers, frames = choose_frames(scan.frames, scan.frame_count, count)
    frames = overlays.remove_overlay(frames, overlays.find_overlay(frames))
    rows, columns = scan.shape
    middles = frames[:, rows // 20 : rows - rows // 7, columns // 5 : columns - columns // 5]

    def lung_of(unwrapped: Frames) -> Frames:
        _, depths, rays = unwrapped.shape
        top = max(0, round((signs.pleural_line.depth / DEPTHS - _ABOVE_PLEURA) * depths))
        return _prepared(unwrapped[:, top:, rays // 8 : -rays // 8], side, _CLIP_GREY)

    return View(
        numbers,
        _prepared(middles, side, _CLIP_GREY),
        close_ups=lung_of(sample.fan.unwrap(frames, side, side)),
        motion=None if change is None else lung_of(change[None])[0],
        signs=signs,
    )


def view_film(scan: Scan, segmenter: Segmenter | None, given: LungMask | None, side: int) -> View:
    """The whole film and, with a segmenter, the box around its lungs."""
    number = scan.frame_count // 2
    film_side = max(_FILM_SIDE, side * 3 // 2)
    film = resize(scan.frames([number])[0], film_side, film_side)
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
    return np.stack([normalise_intensity(resize(one, side, side), middle_grey) for one in pictures])


SOURCES = {
    "picture": "texture of the whole picture",
    "lungs": "texture of the lungs",
    "encoder": "features of the chest encoder",
    "findings": "findings of the chest encoder",
    "motion": "texture of the lung's movement",
    "signs": "measured signs and motion",
    "embedding": "pretrained embedding",
    "clinical": "clinical values",
}
_DEPTHS = (("in the near field", "in the far field"), ("by the pleural line", "deep in the lung"))
_FAMILIES = {
    "shade": "brightness",
    "grain": "grain",
    "edges": "outlines",
    "lines": "lines and spots",
    "mottle": "mottling",
    "patches": "overall look",
}


@dataclass(frozen=True)
class Evidence:
    """Features are named `source.family.map.cell`."""

    modality: Modality | None
    whole: bool
    close_up: bool
    embedder: Embedder | None

    @property
    def _ultrasound(self) -> bool:
        """Ultrasound is described by depth alone, since a probe may be held either way round."""
        return self.modality == Modality.ULTRASOUND

    @property
    def _grids(self) -> tuple[Grid, Grid]:
        """For texture, and for the embedding."""
        if self._ultrasound:
            return Grid(4, 1), Grid(2, 1)
        return (Grid(8, 8) if self.modality == Modality.XRAY else Grid(4, 4)), Grid(2, 2)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """In the order of `measure`'s columns."""
        sources = compress(("picture", "lungs"), (self.whole, self.close_up))
        names = [f"{source}.{name}" for source in sources for name in self._texture_names]
        for channel in range(self.embedder.channels if self.embedder else 0):
            names += [f"embedding.patches.{channel}.{cell}" for cell in self._grids[1].names]
        if self._ultrasound:
            names += [f"motion.{name}" for name in self._texture_names]
            names += [f"signs.measured.{name}" for name in SIGN_FEATURES]
        return tuple(names)

    @cached_property
    def _texture_names(self) -> list[str]:
        grid = self._grids[0]
        if self._ultrasound:
            return structure.banded_structure_names(grid.rows)
        return list(structure.structure_names(grid))

    @cached_property
    def edges(self) -> NDArray[np.intp]:
        """The places of the edge features that every scan has."""
        edges = re.compile(r"(picture|lungs)\.\w+_edges\.")
        return np.flatnonzero([bool(edges.match(name)) for name in self.names])

    def measure(self, view: View) -> NDArray[np.float32]:
        """A row of features for each frame."""
        rows, of_clip = [], [self._motion(view), view.signs.features()] if view.signs else []
        for row, frame in enumerate(view.frames):
            pictures = [frame] if view.close_ups is None else [frame, view.close_ups[row]]
            parts = [self._texture(picture) for picture in pictures[not self.whole :]]
            if self.embedder:
                # An unwrapped fan is like nothing that the network was trained on.
                picture, side = pictures[0 if self._ultrasound else -1], self.embedder.side
                maps = self.embedder.maps(resize(picture, side, side))
                parts.append(self._grids[1].means(maps))
            rows.append(np.concatenate([*parts, *of_clip], axis=None, dtype=np.float32))
        return np.stack(rows)

    def _motion(self, view: View) -> NDArray[np.float32]:
        if view.motion is None:
            return np.full(len(self._texture_names), np.nan, np.float32)
        return self._texture(view.motion)

    def _texture(self, picture: Picture) -> NDArray[np.float32]:
        small, grid = resize(picture, SIDE, SIDE), self._grids[0]
        if self._ultrasound:
            return structure.banded_structure(small, grid.rows)
        return structure.structure(small, grid)

    def saliency(self, view: View, contributions: Contributions) -> Picture | None:
        """None for ultrasound, whose cells span the picture and whose signs have no cell."""
        if self._ultrasound:
            return None
        places, in_lungs = self._places
        if view.lungs is not None:
            starts, stops = lung_box(view.lungs).T
            places = np.where(
                in_lungs, places * np.tile(stops - starts, 2) + [*starts, 0, 0], places
            )
        return structure.spread_over_cells(places, contributions.features)

    @cached_property
    def _places(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        parts = [name.split(".") for name in self.names]
        place = cache(self._cell)
        places = [place(source, family, cell) for source, family, *_, cell in parts]
        return np.array(places), np.array([[source != "picture"] for source, *_ in parts])

    def _cell(self, source: str, family: str, cell: str) -> tuple[float, float, float, float]:
        grid = self._grids[source == "embedding"]
        return (grid.halved if "mottle" in family else grid).place(cell)

    @cached_property
    def words(self) -> dict[str, str]:
        """Each feature as an explanation names it. All maps of one family and cell are alike."""
        phrase = cache(self._phrase)
        parts = (name.split(".") for name in self.names)
        phrases = (phrase(source, family, cell) for source, family, *_, cell in parts)
        return dict(zip(self.names, phrases, strict=True))

    def _phrase(self, source: str, family: str, cell: str) -> str:
        if source == "signs":
            return SIGN_FEATURES[cell]
        down, across, *_ = self._cell(source, family, cell)
        level = "upper" if down < 0.5 else "lower"
        if self._ultrasound:
            near, far = _DEPTHS[source in ("lungs", "motion")]
            place = near if down < 0.5 else far
            if source == "motion":
                return f"the pattern of movement {place}"
        elif source != "picture" and self.close_up:
            place = f"in the {level} {'right' if across < 0.5 else 'left'} lung"
        elif max(abs(down - 0.5), abs(across - 0.5)) > 0.4:
            return "what lies at the edges of the picture"
        else:
            place = f"in the picture's {level} {'left' if across < 0.5 else 'right'}"
        return f"{_FAMILIES[family.rpartition('_')[2]]} {place}"


evidence_for = lru_cache(maxsize=4)(Evidence)
