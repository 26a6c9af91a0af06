"""Scans with what is known about them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from pleura.cohorts.selection import Box
from pleura.cohorts.table import Table
from pleura.cohorts.targets import Classes, Target, sorted_classes
from pleura.errors import ScanError, UsageError
from pleura.scans.finding import Location
from pleura.scans.reader import ScanLike, read
from pleura.scans.scan import Scan

ClinicalValue = float | str | None


class ClinicalKind(StrEnum):
    """How a clinical column is read."""

    NUMBER = "number"
    WEEKS = "weeks"
    CATEGORY = "category"


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One scan of a cohort. Text that was not given is empty."""

    name: str
    """The path as the user wrote it."""
    path: Path
    series: tuple[Path, ...] = ()
    """Its files, if it is not just `path`."""
    row: int | None = None
    """Its row in the manifest, as a spreadsheet numbers them."""
    scan: Scan | None = None
    """The scan itself, if it was given in place of a path."""
    label: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """Its findings as 1 or 0, or its score. One that is unknown is left out."""
    subject: str = ""
    shared_id: str = ""
    """An id that several patients may have. They all stay on one side of every split."""
    group: str = ""
    source: str = ""
    zone: str = ""
    mask: Path | None = None
    frames: tuple[int, ...] = ()
    """The frames that the user chose, counted from 0. If there are none, all may be used."""
    overlays: tuple[Box, ...] = ()
    """Boxes round burned-in marks: left, top, width and height, in pixels."""
    clinical: Mapping[str, ClinicalValue] = field(default_factory=dict)
    problems: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: ScanLike, number: int | None = None) -> "Entry":
        """The entry for a path or a scan in memory. `number` tells unnamed arrays apart."""
        if isinstance(given, str | os.PathLike):
            return cls(name=os.fspath(given), path=Path(given))
        name = "array" if number is None else f"array {number}"
        try:
            scan = read(given)
        except ScanError as error:
            return cls(name=name, path=Path(name), problems=(error.reason,))
        name = name if scan.name == "array" else scan.name
        return cls(name=name, path=Path(name), scan=scan, subject=scan.patient or "")

    @property
    def content(self) -> Scan | Location:
        """What to give to `read`."""
        return self.scan or self.location

    @property
    def location(self) -> Location:
        """Its files, as `read` takes them."""
        return Location(self.path, self.series or (self.path,))

    @property
    def place(self) -> str:
        """The entry's name for messages, with its row in the manifest if it has one."""
        return self.name if self.row is None else f"row {self.row} ({self.name})"


@dataclass(frozen=True, repr=False)
class Cohort:
    """Scans, with their labels, patients and clinical values."""

    name: str
    entries: tuple[Entry, ...]
    clinical: Mapping[str, ClinicalKind] = field(default_factory=dict)
    """The clinical columns that a model may use."""
    merged: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The labels that were merged. An external test set is merged in the same way."""
    target: Target = field(default_factory=Classes)
    notes: tuple[str, ...] = ()
    """What the user should be told about how the data was read."""
    left_out: tuple[str, ...] = ()
    """The notes that count the rows left out. They name no file, so reports may show them."""
    unlabelled: tuple[Entry, ...] = ()
    """The scans that were left out for having no label. An audit still looks at them."""
    table: Table | None = None
    """The manifest, if it came from just one."""

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __repr__(self) -> str:
        patients = len({entry.subject for entry in self} - {""})
        return f"Cohort({self.name!r}: {len(self)} scans, {patients} patients, {self.classes})"

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The labels, in order."""
        return sorted_classes(self.entries)

    def column(self, name: str) -> dict[int | None, str]:
        """The cells of one of the manifest's columns, by `Entry.row`."""
        if self.table is None:
            raise UsageError(f"{self.name} is not one manifest, so it has no column {name!r}.")
        return self.table.by_row(self.table.require(name))
