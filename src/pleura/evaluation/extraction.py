"""Running a recipe's first half over scans."""

import hashlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.errors import Refusal, ScanError
from pleura.evaluation.scan_work import attempt, each_scan
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.borders import Box, content_box
from pleura.imaging.descriptor import Descriptor, image_descriptor
from pleura.imaging.lung_masks import LungMask, read_mask
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner
from pleura.scans.reader import read
from pleura.scans.scan import BLANK_WITHIN, Modality, Scan, with_frame_cache

MODALITY_NAMES = {
    Modality.ULTRASOUND: "ultrasound",
    Modality.XRAY: "an X-ray",
    Modality.CT: "CT",
    Modality.OTHER: "neither ultrasound, X-ray nor CT",
}


@dataclass(frozen=True)
class Extracted:
    """What a recipe took from one scan."""

    numbers: list[int]
    values: NDArray[Any]
    """A row for each frame in `numbers`."""
    look: Descriptor
    projection: str | None = None
    age_years: float | None = None
    """With `projection`, what the header says."""


@dataclass(frozen=True)
class Extractor:
    """A recipe, and the scans that it may be given."""

    recipe: Recipe
    modality: Modality | None = None
    """Scans of any other are refused. None takes all."""
    stated: Modality | None = None
    """What the user says a file is, if its header does not say."""

    def open(self, entry: Entry) -> Scan:
        return read(entry.location, modality=self.stated or self.modality or self.recipe.made_for)

    def view(self, scan: Scan, mask: LungMask | None = None) -> View:
        return self._view(scan, mask, None)[1]

    def view_entry(self, entry: Entry) -> View:
        scan = self.open(entry)
        return self.view(scan, self.read_mask(scan, entry.mask))

    def read_mask(self, scan: Scan, path: Path | None) -> LungMask | None:
        return read_mask(path, scan) if path and self.recipe.lungs else None

    def extract(
        self, scan: Scan, mask: LungMask | None = None, alteration: Augmentation | None = None
    ) -> tuple[Extracted, View]:
        scan, view = self._view(scan, mask, alteration)
        values = self.recipe.extract(view)
        return Extracted(
            view.numbers, values, image_descriptor(scan), scan.view, scan.age_years
        ), view

    def versions(
        self, entry: Entry, alterations: Sequence[Augmentation | None], cached: bool
    ) -> list[Extracted | ScanError]:
        """For each alteration, or None, the scan's arrays or why it has none."""
        opened = attempt(self._open_fit, entry)
        if isinstance(opened, ScanError):
            return [opened] * len(alterations)
        scan = with_frame_cache(opened) if len(alterations) > 1 else opened
        files = [*entry.location.files, *([entry.mask] if entry.mask and self.recipe.lungs else [])]
        digest = cache(lambda: content_digest(files))

        def extract(alteration: Augmentation | None, entry: Entry) -> Extracted:
            key = (
                f"{digest()}-{scan.modality}-{alteration.key if alteration else ''}"
                if cached
                else ""
            )
            if key and (stored := self._cache.load(key)):
                arrays = stored["numbers"].tolist(), stored["values"], stored["look"]
                return Extracted(*arrays, scan.view, scan.age_years)
            extracted, _ = self.extract(scan, self.read_mask(scan, entry.mask), alteration)
            if key:
                self._cache.store(
                    key, {name: getattr(extracted, name) for name in ("numbers", "values", "look")}
                )
            return extracted

        return [attempt(partial(extract, alteration), entry) for alteration in alterations]

    def extract_each(
        self, entries: Sequence[Entry], runner: Runner
    ) -> Generator[Extracted | ScanError, None, None]:
        """For each entry in order, its arrays or why it has none."""
        return each_scan(
            partial(self.plain, cached=runner.cache), entries, runner, "Measuring scans"
        )

    def plain(self, entry: Entry, cached: bool) -> Extracted | ScanError:
        return self.versions(entry, [None], cached)[0]

    @cached_property
    def _cache(self) -> Cache:
        return Cache(self.recipe.name, self.recipe.extraction_settings())

    def _view(
        self, scan: Scan, mask: LungMask | None, alteration: Augmentation | None
    ) -> tuple[Scan, View]:
        """The scan without its borders, and the recipe's view of that."""
        check_fit(scan.name, scan.modality, scan.unfit, self.modality)
        scan, mask, box = self._cropped(scan, mask)
        if alteration:  # Of the picture alone, so that padding changes no training copy.
            scan, mask, _ = self._cropped(*alteration.apply(scan, mask))
        view = self.recipe.within(box).view(scan, mask)
        if all(np.ptp(frame) < BLANK_WITHIN for frame in view.frames):
            raise Refusal(scan.name, "the picture is blank")
        return scan, replace(view, box=box)

    def _cropped(self, scan: Scan, mask: LungMask | None) -> tuple[Scan, LungMask | None, Box]:
        scan = with_frame_cache(scan)
        box = content_box(scan, self.recipe.borders, self.modality or scan.modality)
        scan = with_frame_cache(scan, [scan.frame_count // 2])  # The frame that the look is of.
        return box.crop(scan), box.crop_mask(mask), box

    def _open_fit(self, entry: Entry) -> Scan:
        scan = self.open(entry)
        check_fit(scan.name, scan.modality, scan.unfit, self.modality)
        return scan


def check_fit(name: str, found: Modality | None, unfit: str, needed: Modality | None) -> None:
    if found and needed and found != needed:
        raise Refusal(name, f"this is {MODALITY_NAMES[found]}; {MODALITY_NAMES[needed]} is needed")
    if unfit:
        raise Refusal(name, unfit)


def content_digest(files: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for path in files:
        try:
            if not path.is_file():  # Opening a pipe would hang.
                raise ScanError(path, f"{path.name}: no such file")
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise ScanError(path, f"{path.name} cannot be read: {error.strerror}") from error
    return whole.hexdigest()
