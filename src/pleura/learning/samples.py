"""What an estimator learns from, and what a predictor is asked about."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.cohort import ClinicalKind, ClinicalValue

Codes = NDArray[np.intp]
"""Small whole numbers that stand for classes, patients or rows."""
Floats = NDArray[np.float64]
Probabilities = NDArray[np.float64]
"""Shaped (rows, classes)."""

NO_COPY = -1


class Spool:
    """Equal-sized rows in a file without a name, which goes when the spool does."""

    def __init__(self, like: NDArray[Any], folder: Path | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._like, self._count, self._lock = like[0], 0, Lock()

    def append(self, values: NDArray[Any]) -> Codes:
        """Store these rows, and return their numbers."""
        with self._lock:
            self._file.seek(self._count * self._like.nbytes)
            self._file.write(values.tobytes())
            self._count += len(values)
            return np.arange(self._count - len(values), self._count)

    def __getitem__(self, rows: Codes) -> NDArray[Any]:
        batch = np.empty((len(rows), *self._like.shape), self._like.dtype)
        with self._lock:
            for row, place in zip(rows.tolist(), batch, strict=True):
                self._file.seek(row * self._like.nbytes)
                self._file.readinto(place.data.cast("B"))
        return batch


@dataclass(frozen=True)
class Pictures:
    """Some rows of a store of (channels, side, side) arrays. Choosing rows reads nothing."""

    store: Spool | NDArray[Any]
    rows: Codes

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Codes) -> Self:
        return replace(self, rows=self.rows[rows])

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (self.load(np.array([row]))[0] for row in range(len(self)))

    def load(self, rows: Codes) -> NDArray[np.float32]:
        """The pictures at these places, in single precision."""
        return self.store[self.rows[rows]].astype(np.float32)


ScanRows = NDArray[Any] | Pictures
"""One scan's (frames, features), or its (frames, channels, side, side), in memory or spooled."""


@dataclass(frozen=True)
class Samples:
    """A row a frame: what the recipe extracted, and the clinical values of the frame's scan.

    Choosing rows copies no features, so all folds share one table. Read them through `values`.
    """

    table: NDArray[np.float32]
    clinical: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """By column: floats with NaN for missing, or text with "" for missing."""
    pictures: Pictures | None = None
    copies: tuple[NDArray[np.float32], ...] = ()
    """A table for each augmentation."""
    owners: Codes | None = None
    rows: Codes | None = None
    """Each row's place in `table`, if they are not all of it."""
    copy_rows: Codes | None = None
    """Each row's place in `copies`, or `NO_COPY`, if that is not its place in `table`."""

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """Named features. A network's recipe has none."""
        return self.table if self.rows is None else self.table[self.rows]

    @property
    def scans(self) -> Codes:
        """Equal for the rows of one scan."""
        return np.arange(len(self)) if self.owners is None else self.owners

    @property
    def originals(self) -> Codes:
        """For each row of `augmented`, the row that it is a version of."""
        copied = np.flatnonzero(self._in_copies != NO_COPY)
        return np.concatenate([np.arange(len(self)), *(copied for _ in self.copies)])

    def augmented(self, columns: Codes | slice = slice(None)) -> NDArray[np.float32]:
        """A new array of these columns of `values`, followed by those of the augmented copies."""
        copied = self._in_copies[self._in_copies != NO_COPY]
        parts = [(self.table, self._in_table), *((copy, copied) for copy in self.copies)]
        if not isinstance(columns, slice):
            return np.concatenate([table[np.ix_(rows, columns)] for table, rows in parts])
        return np.concatenate([table[rows, columns] for table, rows in parts])

    def batches(self, size: int) -> Iterator[Self]:
        """At most `size` rows at a time."""
        for rows in np.split(np.arange(len(self)), range(size, len(self), size)):
            yield self[rows]

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def __getitem__(self, rows: Codes) -> Self:
        return replace(
            self,
            clinical={name: column[rows] for name, column in self.clinical.items()},
            pictures=self.pictures and self.pictures[rows],
            owners=self.scans[rows],
            rows=self._in_table[rows],
            copy_rows=self._in_copies[rows],
        )

    @property
    def _in_table(self) -> Codes:
        return np.arange(len(self)) if self.rows is None else self.rows

    @property
    def _in_copies(self) -> Codes:
        return self._in_table if self.copy_rows is None else self.copy_rows

    @classmethod
    def of_scans(
        cls,
        scans: Sequence[ScanRows],
        clinical: Sequence[Mapping[str, ClinicalValue]],
        kinds: Mapping[str, ClinicalKind],
    ) -> Self:
        """Stack each scan's frames, and repeat its clinical values for each of them."""
        frame_counts = [len(scan) for scan in scans]
        owners, columns = np.repeat(np.arange(len(scans)), frame_counts), {}
        for name, kind in kinds.items():
            cells = [scan.get(name) for scan in clinical]
            if kind == ClinicalKind.CATEGORY:
                column = np.array([cell or "" for cell in cells], object)
            else:
                column = np.array(cells, float)
            columns[name] = np.repeat(column, frame_counts)
        stacked: NDArray[Any] = np.concatenate(
            [s.rows if isinstance(s, Pictures) else s for s in scans]
        )
        if isinstance(scans[0], Pictures):
            pictures = Pictures(scans[0].store, stacked)
        elif stacked.ndim > 2:
            pictures = Pictures(stacked, np.arange(len(stacked)))
        else:
            return cls(stacked, columns, owners=owners)
        return cls(np.empty((len(pictures), 0), np.float32), columns, pictures, owners=owners)


def starts_of(owners: Codes) -> Codes:
    """The first row of each run of equal `owners`."""
    return np.flatnonzero(np.diff(owners, prepend=-1))
