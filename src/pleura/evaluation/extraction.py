"""Running a recipe's first half over scans."""

import hashlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.cohort import Entry
from pleura.errors import Refusal, ScanError
from pleura.evaluation.cache import Cache
from pleura.imaging.mask_files import read_mask
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner
from pleura.scans.reader import read
from pleura.scans.scan import Modality, Scan

Outcome = TypeVar("Outcome")

# Under one step of an 8-bit picture.
BLANK_WITHIN = 1 / 512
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


@dataclass(frozen=True)
class Extractor:
    """A recipe, and the scans that it may be given."""

    recipe: Recipe
    modality: Modality | None = None
    """Scans of any other are refused. None takes all."""
    stated: Modality | None = None
    """What the user says a file is, if its header does not say."""

    def open(self, entry: Entry) -> Scan:
        return read(entry.location, modality=self.stated or self.modality or self.recipe.modality)

    def view(self, scan: Scan, mask: Path | None = None) -> View:
        check_fit(scan.name, scan.modality, scan.unfit, self.modality)
        view = self.recipe.view(scan, read_mask(mask, scan) if mask and self.recipe.lungs else None)
        if all(np.ptp(frame) < BLANK_WITHIN for frame in view.frames):
            raise Refusal(scan.name, "the picture is blank")
        return view

    def view_entry(self, entry: Entry) -> View:
        return self.view(self.open(entry), entry.mask)

    def extract(self, scan: Scan, mask: Path | None = None) -> Extracted:
        view = self.view(scan, mask)
        return Extracted(view.numbers, self.recipe.extract(view))

    def extract_each(
        self, entries: Sequence[Entry], runner: Runner
    ) -> Generator[Extracted | ScanError, None, None]:
        """For each entry in order, its arrays or why it has none."""
        cache = Cache(self.recipe.name, self.recipe.extraction_settings()) if runner.cache else None

        def extract(entry: Entry) -> Extracted:
            scan = self.open(entry)
            if cache is None:
                return self.extract(scan, entry.mask)
            check_fit(scan.name, scan.modality, scan.unfit, self.modality)
            mask = [entry.mask] if entry.mask and self.recipe.lungs else []
            key = f"{content_digest([*entry.location.files, *mask])}-{scan.modality}"
            if stored := cache.load(key):
                return Extracted(stored["numbers"].tolist(), stored["values"])
            extracted = self.extract(scan, entry.mask)
            cache.store(key, vars(extracted))
            return extracted

        return runner.map(partial(attempt, extract), entries, "Measuring scans")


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


def attempt(work: Callable[[Entry], Outcome], entry: Entry) -> Outcome | ScanError:
    """`work(entry)`, or what is wrong with the entry."""
    if entry.problems:
        return ScanError(entry.name, "; ".join(entry.problems))
    try:
        return work(entry)
    except ScanError as error:
        # A fresh error, since a traceback would keep the scan's pixels alive.
        return type(error)(entry.name, error.reason)
