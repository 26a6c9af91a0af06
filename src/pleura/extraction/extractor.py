"""Running a recipe's first half over scans: in threads, or on a cluster."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from pleura.cache import Cache
from pleura.cohorts.cohort import Entry
from pleura.cohorts.selection import BOXES_COLUMN, FRAMES_COLUMN
from pleura.errors import Message, Refusal, ScanError
from pleura.imaging.augmentation import Augmentation
from pleura.imaging.borders import Box, content_box
from pleura.imaging.descriptor import Descriptor, image_descriptor
from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.lung_masks import LungMask, read_mask
from pleura.imaging.overlays import remove_in_regions
from pleura.learning.samples import ScanRows
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner
from pleura.scans.archives import on_disk
from pleura.scans.reader import OpenedScan, open_scan, read
from pleura.scans.scan import BLANK_WITHIN, Frames, Modality, Scan, with_frame_cache
from pleura.scans.source import Source
from pleura.uncertainty.modality_rules import looks_like

Outcome = TypeVar("Outcome")

MODALITY_VOTERS = 15
OUT_OF_MEMORY = Message(
    "out_of_memory",
    "there is not enough memory for this scan; export a smaller size, or use fewer jobs",
)
# OpenCV, ONNX Runtime and PyTorch raise their general errors, so only the text tells the cause.
_FAILED_ALLOCATION = re.compile(
    r"bad[_ ]alloc|insufficient memory|out of memory|not enough memory"
    r"|(failed to|can't|cannot|unable to) allocate",
    re.IGNORECASE,
)
_MODALITY_NAMES = {
    Modality.ULTRASOUND: Message("ultrasound", "ultrasound"),
    Modality.XRAY: Message("xray", "an X-ray"),
    Modality.CT: Message("ct", "CT"),
    Modality.OTHER: Message("other_modality", "neither ultrasound, X-ray nor CT"),
}


@dataclass(frozen=True)
class Extracted:
    """What a recipe took from one scan, and what its header says."""

    numbers: list[int]
    values: ScanRows
    """A row for each frame in `numbers`."""
    descriptor: Descriptor
    view: str | None = None
    age_years: float | None = None
    copies: tuple[NDArray[Any], ...] = ()
    """`values` again, for each of the recipe's augmentations, if the scan was augmented."""


@dataclass(frozen=True)
class Extractor:
    """A recipe, and the scans that it may be given."""

    recipe: Recipe
    modality: Modality | None = None
    """Scans of any other are refused. None takes all."""
    stated: Modality | None = None
    """What the user says a file is, if its header does not say."""

    @classmethod
    def without_model(
        cls, recipe: Recipe, entries: Sequence[Entry], stated: Modality | None
    ) -> Self:
        """For looking at scans. A recipe that is made for one modality then takes them all."""
        if recipe.modality:
            return cls(recipe, None, stated)
        modality = recipe.made_for or stated or usual_modality(entries)
        return cls.settled(recipe, entries, modality, stated)

    @classmethod
    def settled(
        cls, recipe: Recipe, entries: Sequence[Entry], modality: Modality, stated: Modality | None
    ) -> Self:
        """With the recipe settled on the modality, and suited to a few of the scans."""
        return cls(recipe.settled(modality).suited_to(_few_scans(entries)), modality, stated)

    def open(self, entry: Entry) -> OpenedScan:
        """The entry's scan, which keeps the frames that it decodes. An unfit one is refused."""
        hint = self.stated or self.modality or self.recipe.made_for
        opened = open_scan(entry.content, modality=hint)
        check_fit(opened.scan, self.modality)
        return replace(opened, scan=with_frame_cache(opened.scan))

    def view_entry(self, entry: Entry) -> View:
        """What the recipe sees of an entry."""
        view = self._view(as_chosen(self.open(entry).scan, entry), entry.mask, None)[1]
        return replace(view, numbers=in_file(view.numbers, entry))

    def extract(
        self, scan: Scan, mask: Path | None = None, augmentation: Augmentation | None = None
    ) -> tuple[Extracted, View]:
        """The scan's arrays, and the view that they were measured on. `mask` is the user's own."""
        scan, view = self._view(scan, mask, augmentation)
        descriptor = image_descriptor(scan) if view.descriptor is None else view.descriptor
        arrays = view.numbers, self.recipe.extract(view), descriptor
        return Extracted(*arrays, scan.view, scan.age_years), view

    def version(
        self, entry: Entry, opened: OpenedScan, augmentation: Augmentation | None, cached: bool
    ) -> Extracted:
        """As `extract`, through the cache."""
        scan, mask = as_chosen(opened.scan, entry), entry.mask if self.recipe.lungs else None

        def measured() -> Extracted:
            found = self.extract(scan, mask, augmentation)[0]
            return replace(found, numbers=in_file(found.numbers, entry))

        if not (cache := self._cache if cached else None):
            return measured()
        digests = opened.digest + (Source.from_file(str(mask)).digest().hex() if mask else "")
        if entry.frames or entry.overlays:  # Hashed together, since the key is a file's name.
            chosen = repr((digests, entry.frames, entry.overlays))
            digests = hashlib.sha256(chosen.encode()).hexdigest()
        key = f"{digests}-{scan.modality}-{augmentation.key if augmentation else ''}"
        if stored := cache.load(key):
            arrays = stored["numbers"].tolist(), stored["values"], stored["descriptor"]
            return Extracted(*arrays, scan.view, scan.age_years)
        found = measured()
        cache.store(
            key, {name: getattr(found, name) for name in ("numbers", "values", "descriptor")}
        )
        return found

    def plain(self, entry: Entry, cached: bool) -> Extracted:
        """The arrays of an entry as it is."""
        return self.version(entry, self.open(entry), None, cached)

    def extract_each(
        self, entries: Sequence[Entry], runner: Runner
    ) -> Generator[Extracted | ScanError, None, None]:
        """For each entry in order, its arrays or why it has none."""
        work = partial(self.plain, cached=runner.cache)
        return each_scan(work, entries, runner, "Measuring scans")

    @cached_property
    def _cache(self) -> Cache | None:
        identity = self.recipe.cache_identity()
        return None if identity is None else Cache(*identity)

    def _view(
        self, scan: Scan, mask_file: Path | None, augmentation: Augmentation | None
    ) -> tuple[Scan, View]:
        """The scan without its borders, and the recipe's view of that."""
        check_fit(scan, self.modality)
        mask = read_mask(mask_file, scan) if mask_file and self.recipe.lungs else None
        scan, mask, box = self._cropped(scan, mask)
        if augmentation:  # Of the picture alone, so that padding changes no training copy.
            scan, mask, _ = self._cropped(*augmentation.apply(scan, mask))
        view = self.recipe.within(box).view(scan, mask)
        if all(np.ptp(frame) < BLANK_WITHIN for frame in view.frames):
            raise Refusal(scan.name, Message("blank", "the picture is blank, or nearly"))
        return scan, replace(view, box=box)

    def _cropped(self, scan: Scan, mask: LungMask | None) -> tuple[Scan, LungMask | None, Box]:
        scan = with_frame_cache(scan)
        box = content_box(
            scan,
            self.recipe.borders,
            self.modality or scan.modality,
            self.recipe.expected_frames(scan),
        )
        scan = with_frame_cache(scan, [scan.frame_count // 2])  # The descriptor's frame.
        return box.crop(scan), box.crop_mask(mask), box


def as_chosen(scan: Scan, entry: Entry) -> Scan:
    """The scan with only the frames that its row names, and without the overlays that it boxes."""
    if not (entry.frames or entry.overlays):
        return scan
    numbers, (rows, columns) = entry.frames or range(scan.frame_count), scan.shape
    if numbers[-1] >= scan.frame_count:
        reason = f"{FRAMES_COLUMN} names frame {numbers[-1] + 1}, but there are {scan.frame_count}"
        raise ScanError(scan.name, reason)
    if any(left >= columns or top >= rows for left, top, *_ in entry.overlays):
        reason = f"{BOXES_COLUMN} has a box outside the picture of {columns} x {rows} pixels"
        raise ScanError(scan.name, reason)

    def decode(places: Sequence[int]) -> Frames:
        return remove_in_regions(scan.decode([numbers[at] for at in places]), entry.overlays)

    # Frames with gaps between them have no one rate.
    rate = scan.frame_rate if numbers[-1] - numbers[0] < len(numbers) else None
    return replace(scan, frame_count=len(numbers), decode=decode, frame_rate=rate)


def in_file(numbers: list[int], entry: Entry) -> list[int]:
    """The file's own numbers for these frames of `as_chosen`."""
    return [entry.frames[number] for number in numbers] if entry.frames else numbers


def check_fit(scan: Scan, needed: Modality | None) -> None:
    """Raise `Refusal` if the scan's header rules it out."""
    if scan.modality and needed and scan.modality != needed:
        names = {"found": _MODALITY_NAMES[scan.modality], "needed": _MODALITY_NAMES[needed]}
        reason = Message("wrong_modality", "this is {found}; {needed} is needed", **names)
        raise Refusal(scan.name, reason)
    if scan.unfit:
        raise Refusal(scan.name, scan.unfit)


def usual_modality(entries: Sequence[Entry], otherwise: Modality | None = None) -> Modality:
    """The commonest modality among a few of the scans.

    It goes by their headers if half have one, or else by `otherwise`, or else by their pictures.
    """
    headers, pictures = Counter[Modality](), Counter[Modality | None]()
    for scan in (scans := list(_few_scans(entries))):
        if scan.modality:
            headers[scan.modality] += 1
        elif not otherwise:
            with suppress(ScanError):
                pictures[looks_like(image_descriptor(scan))] += 1
    enough = 2 * headers.total() >= max(len(scans), 1)
    votes = headers if enough else Counter() if otherwise else headers + pictures
    known = sorted(one for one in votes if one and one != Modality.OTHER)
    return max(known, key=votes.__getitem__, default=otherwise or Modality.ULTRASOUND)


def _few_scans(entries: Sequence[Entry]) -> Iterator[Scan]:
    for place in equal_intervals(len(entries), MODALITY_VOTERS):
        with suppress(ScanError):
            yield read(entries[place].content)


def each_scan(
    work: Callable[..., Outcome],
    entries: Sequence[Entry],
    runner: Runner,
    description: str,
    *columns: Sequence[Any],
) -> Generator[Outcome | ScanError, None, None]:
    """In order, `work(entry, *its values in columns)` or what is wrong with the entry.

    `work` must pickle, so it cannot be a lambda.
    """
    shared = None
    if runner.cluster:
        entries = [_absolute(entry) for entry in entries]
        # One that is missing here too is a bad scan, and says nothing of the workers' mounts.
        shared = next(filter(os.path.exists, (on_disk(entry.path) for entry in entries)), None)
    rows = list(zip(entries, *columns, strict=True))
    return runner.spread(partial(_attempt_row, work), rows, description, shared)


def attempt(work: Callable[..., Outcome], entry: Entry, *values: Any) -> Outcome | ScanError:
    """`work(entry, *values)`, or what is wrong with the entry."""
    if entry.problems:
        return ScanError(entry.name, Message.joined(entry.problems))
    try:
        return work(entry, *values)
    except ScanError as error:
        # A fresh error, since a traceback would keep the scan's pixels alive.
        return type(error)(entry.name, error.reason)
    except Exception as error:
        if isinstance(error, MemoryError) or _FAILED_ALLOCATION.search(str(error)):
            return ScanError(entry.name, OUT_OF_MEMORY)
        raise


def _attempt_row(work: Callable[..., Outcome], row: tuple[Any, ...]) -> Outcome | ScanError:
    return attempt(work, *row)


def _absolute(entry: Entry) -> Entry:
    """A worker has a working folder of its own."""
    series, mask = tuple(map(Path.absolute, entry.series)), entry.mask and entry.mask.absolute()
    return replace(entry, path=entry.path.absolute(), series=series, mask=mask)
