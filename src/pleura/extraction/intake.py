"""Taking in a study's scans: one opening of each gives its header, hash, preview and features."""

import ctypes
import os
import secrets
import sys
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.cache import cache_folder
from pleura.cohorts.cohort import Cohort, Entry
from pleura.errors import Abstention, CohortError, ScanError, listing
from pleura.extraction.dataset import Dataset, Labels
from pleura.extraction.extractor import Extracted, Extractor, attempt, check_fit, each_scan
from pleura.extraction.near_duplicates import (
    MOST_SURVEYED,
    Previewer,
    Seen,
    balanced_sample,
    find_near_duplicates,
)
from pleura.extraction.roster import Roster
from pleura.imaging.frame_choice import equal_intervals
from pleura.learning.samples import Pictures, Spool
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.scans.patients import using_pseudonym_key
from pleura.scans.reader import OpenedScan, open_scan
from pleura.scans.scan import Modality, with_frame_cache

Failure = tuple[Entry, ScanError]

# An augmented copy costs as much as its scan, and this many show what augmentation changes.
MOST_AUGMENTED = 500
# In bytes: a scan's preview, row and answers, and the sample and batch that a fold works on.
MEMORY_A_SCAN, MEMORY_A_FOLD = 20_000, 300_000_000


@dataclass(frozen=True)
class ExtractedCohort:
    """The scans that could be used, with a dataset for each recipe, and those that could not."""

    roster: Roster
    datasets: list[Dataset]
    modality: Modality
    skipped: list[Failure]
    numbers: Mapping[tuple[Path, int | None], str]
    cohort: Cohort
    test: Cohort | None

    def number(self, entry: Entry) -> str:
        """What a report calls a scan in place of its path: `row 12`, or in a folder `scan 12`."""
        return self.numbers[entry.path, entry.row]


def extract_cohort(
    cohort: Cohort,
    test: Cohort | None,
    extractors: Sequence[Extractor],
    modality: Modality,
    runner: Runner,
    skip_bad: bool = False,
    positive: str | None = None,
    *,
    settled: bool = False,
) -> ExtractedCohort:
    """Extract every scan for every recipe. Unless `skip_bad`, one error names all bad files.

    For a saved model, the cohort's target is `settled` already, and no augmented copy is needed.
    """
    entries, previewer = [*cohort, *(test or ())], Previewer(modality, runner.cache)
    work = _Work(extractors, previewer, extractors[0].stated if extractors else None)
    # A checksum of the name stands in for a shuffle, which the order of the rows does not change.
    keys = [str(zlib.crc32(os.fsencode(entry.path.name))) for entry in entries]
    surveyed = set(balanced_sample([entry.label for entry in entries], keys, MOST_SURVEYED))
    survey = [place in surveyed for place in range(len(entries))]
    augment = [False] * len(entries)
    by_label = sorted(range(len(cohort)), key=lambda place: (entries[place].label, keys[place]))
    # The same share of each class, so that being degraded says nothing of the class.
    for turn in () if settled else equal_intervals(len(cohort), MOST_AUGMENTED):
        augment[by_label[turn]] = True
    taken, failed = dict[int, _Taken](), dict[int, ScanError]()
    stores = [_Store(runner.cache) for _ in extractors]
    if skip_bad or not any(entry.problems for entry in entries):
        outcomes = each_scan(work.take, entries, runner, "Measuring scans", survey, augment)
        with closing(outcomes):
            for place, outcome in enumerate(outcomes):
                if isinstance(outcome, _Taken):
                    kept = list(map(_Store.keep, stores, outcome.extracted))
                    taken[place] = replace(outcome, extracted=kept)
                    continue
                failed[place] = outcome
                if not (skip_bad or isinstance(outcome, Abstention)):
                    break
    # Once one file is bad, only decode the rest, to name them all without the long work.
    if rest := list(range(len(taken) + len(failed), len(entries))):
        checks = each_scan(work.check, entries[rest[0] :], runner, "Looking for bad scans")
        failed |= {place: error for place, error in zip(rest, checks, strict=True) if error}
    skipped = [(entries[place], error) for place, error in failed.items()]
    # A recipe's abstention is part of how it does, not a fault in the data.
    if not skip_bad and (bad := [one for one in skipped if not isinstance(one[1], Abstention)]):
        raise bad_files(bad)
    external = [place >= len(cohort) for place in taken]
    if all(external):
        raise bad_files(skipped, "None of the scans can be used:")

    seen = [replace(one.seen, entry=entries[place]) for place, one in taken.items()]
    used = [one.entry for one in seen]
    training = used[: external.count(False)]
    roster = Roster.build(
        used,
        cohort.target if settled else cohort.target.settled(training, positive),
        external,
        [one.digest for one in seen],
        [one.patient for one in taken.values()],
        [one.preview for one in seen],
        find_near_duplicates(seen, previewer),
    )
    labels, clinical = (
        Labels(roster.truth, roster.patients, roster.units),
        [e.clinical for e in used],
    )
    by_recipe = zip(*(one.extracted for one in taken.values()), strict=True)
    datasets = [Dataset.of(scans, clinical, cohort.clinical, labels) for scans in by_recipe]
    datasets = list(map(_Store.filled, stores, datasets))
    numbers = {
        (entry.path, entry.row): ("test " if place >= len(cohort) else "")
        + (f"row {entry.row}" if entry.row else f"scan {place + 1}")
        for place, entry in enumerate(entries)
    }
    return ExtractedCohort(roster, datasets, modality, skipped, numbers, cohort, test)


def bad_files(failures: Sequence[Failure], heading: str = "") -> CohortError:
    """An error that lists each scan with its reason."""
    usual = "These scans cannot be used. Mend or remove them, or leave them out with --skip-bad:"
    lines = [f"{entry.place}: {error.reason}" for entry, error in failures]
    return CohortError(listing(heading or usual, lines))


def check_memory(scans: int, recipe: Recipe, folds_at_once: int) -> None:
    """Tell now, and not by a crash hours later, if a cohort's features plainly cannot be fitted."""
    width = len(recipe.feature_names())
    rows = scans + min(scans, MOST_AUGMENTED) * len(recipe.augmentations())
    # A fold holds the products of the rows or of the columns, whichever are fewer, twice over.
    fold = min(16 * rows * width, MEMORY_A_FOLD) + 8 * min(rows, width) ** 2
    needed = 4 * rows * width + MEMORY_A_SCAN * scans + fold * min(folds_at_once, scans)
    there = physical_memory()
    if there and needed > there:
        advice = "--jobs 1, " if folds_at_once > 1 else ""
        raise CohortError(
            f"Fitting {recipe.name} to {scans:,} scans would take about {needed / 1e9:.0f} GB of "
            f"memory, and this machine has {there / 1e9:.0f}. Use {advice}a larger machine or a "
            "sample of the patients. `predict` and `features` have no such limit."
        )


def physical_memory() -> int | None:
    """In bytes. None if the system cannot tell, as in some Windows virtual machines."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value or None
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class _Taken:
    seen: Seen
    patient: str
    extracted: list[Extracted]
    """One for each recipe."""


@dataclass(frozen=True)
class _Work:
    extractors: Sequence[Extractor]
    previewer: Previewer
    stated: Modality | None
    # Ids need only match within this run, and workers on other machines lack the user's key.
    key: bytes = field(default_factory=secrets.token_bytes)

    def take(self, entry: Entry, survey: bool, augment: bool) -> _Taken:
        with using_pseudonym_key(self.key):
            opened = open_scan(entry.content, modality=self.stated or self.previewer.modality)
        check_fit(opened.scan, self.previewer.modality)
        opened = replace(opened, scan=with_frame_cache(opened.scan))
        extracted = [self._extract(one, entry, opened, augment) for one in self.extractors]
        seen = Seen(entry, opened.digest, self.previewer.preview(opened, survey))
        return _Taken(seen, opened.scan.patient or "", extracted)

    def check(self, entry: Entry) -> None:
        if self.extractors:
            self.extractors[0].view_entry(entry)
        else:
            self.take(entry, survey=False, augment=False)

    def _extract(
        self, extractor: Extractor, entry: Entry, opened: OpenedScan, augment: bool
    ) -> Extracted:
        plain, copies = extractor.version(entry, opened, None, self.previewer.cached), []
        for augmentation in extractor.recipe.augmentations() if augment else ():
            copy = attempt(extractor.version, entry, opened, augmentation, self.previewer.cached)
            usable = isinstance(copy, Extracted) and len(copy.numbers) == len(plain.numbers)
            copies.append(copy.values if isinstance(copy, Extracted) and usable else plain.values)
        return replace(plain, copies=tuple(copies))  # type: ignore[arg-type]


class _Store:
    """Takes one recipe's rows as they come: features into one table, and pictures into a file.

    Stacking the scans' own arrays at the end would hold every feature twice.
    """

    def __init__(self, cached: bool) -> None:
        self._cached, self._features = cached, bytearray()
        self._spool: Spool | None = None

    def keep(self, scan: Extracted) -> Extracted:
        """The scan, without the values that are now kept here."""
        values = np.asarray(scan.values)
        if values.ndim > 2:
            self._spool = self._spool or _spool_for(values, self._cached)
            return replace(scan, values=Pictures(self._spool, self._spool.append(values)))
        self._features += values.tobytes()
        return replace(scan, values=np.empty((len(values), 0), values.dtype))

    def filled(self, data: Dataset) -> Dataset:
        """The dataset of the scans from `keep`, with their features again."""
        if not self._features:
            return data
        table = np.frombuffer(self._features, data.samples.table.dtype)
        samples = replace(data.samples, table=table.reshape(len(data.samples), -1))
        return replace(data, samples=samples)


def _spool_for(values: NDArray[Any], cached: bool) -> Spool:
    """Beside the cache if that can be written, since the temporary folder is often in memory."""
    with suppress(OSError):
        if cached:
            return Spool(values, cache_folder())
    return Spool(values)
