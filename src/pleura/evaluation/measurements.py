"""What a recipe took from a cohort's scans, ready to fit."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.errors import ScanError
from pleura.evaluation.extraction import Extracted, Extractor
from pleura.evaluation.roster import Roster
from pleura.evaluation.scan_work import each_scan
from pleura.folders import cache_folder
from pleura.imaging.descriptor import Descriptor
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Codes, Pictures, Samples, ScanRows, Spool
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner


@dataclass(frozen=True)
class Taken:
    rows: ScanRows
    look: Descriptor
    copies: list[NDArray[np.float32]]
    header: tuple[str | None, float | None]


def take_each(
    extractor: Extractor, entries: Sequence[Entry], runner: Runner
) -> Generator[Taken | ScanError, None, None]:
    """Features stay in memory. A network's pictures go to a spool as they come."""
    alterations, spool = [None, *extractor.recipe.augmentations()], None
    versions = partial(extractor.versions, alterations=alterations, cached=runner.cache)
    with closing(each_scan(versions, entries, runner, "Measuring scans")) as outcomes:
        for outcome in outcomes:
            plain, *altered = [outcome] if isinstance(outcome, ScanError) else outcome
            if isinstance(plain, ScanError):
                yield plain
                continue
            rows: ScanRows = plain.values
            if plain.values.ndim > 2:
                spool = spool or _spool_for(plain.values, runner.cache)
                rows = Pictures(spool, spool.append(plain.values))
            copies = [(one if isinstance(one, Extracted) else plain).values for one in altered]
            yield Taken(rows, plain.look, copies, (plain.projection, plain.age_years))


def _spool_for(values: NDArray[Any], cached: bool) -> Spool:
    """Beside the cache if that can be written, since the temporary folder is often in memory."""
    with suppress(OSError):
        if cached:
            return Spool(values, cache_folder())
    return Spool(values)


@dataclass(frozen=True)
class Measurements:
    """One recipe's rows, and the roster's scan that each comes from."""

    extractor: Extractor
    samples: Samples
    looks: Descriptor
    """A row a scan."""
    roster: Roster
    seed: int
    runner: Runner
    headers: Sequence[tuple[str | None, float | None]]
    """Each scan's view and age."""

    @classmethod
    def of(
        cls,
        extractor: Extractor,
        taken: Sequence[Taken],
        roster: Roster,
        clinical: Mapping[str, ClinicalKind],
        seed: int,
        runner: Runner,
    ) -> Self:
        values = [entry.clinical for entry in roster.entries]
        samples = Samples.of_scans([scan.rows for scan in taken], values, clinical)
        copies = tuple(map(np.concatenate, zip(*(scan.copies for scan in taken), strict=True)))
        looks = np.stack([scan.look for scan in taken])
        return cls(
            extractor,
            replace(samples, copies=copies),
            looks,
            roster,
            seed,
            runner,
            [scan.header for scan in taken],
        )

    @property
    def scans(self) -> Codes:
        return self.samples.scans

    @property
    def recipe(self) -> Recipe:
        return self.extractor.recipe

    @cached_property
    def training_rows(self) -> Codes:
        """All but an external test set."""
        return np.flatnonzero(~self.roster.external[self.scans])

    @cached_property
    def final_estimator(self) -> Estimator:
        """Fitted to every training patient, to be saved and described but never scored."""
        rows, roster = self.training_rows, self.roster
        labels, units = roster.labels[self.scans[rows]], roster.units[self.scans[rows]]
        estimator = self.recipe.estimator(self.seed)
        with threadpool_limits(1), self.runner.as_current():
            return estimator.fit(self.samples[rows], labels, units)
