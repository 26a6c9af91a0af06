"""A network's inputs, read a batch at a time so that a cohort never has to fit in memory."""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


class Spool:
    """Equal-sized rows in a file without a name, which goes when the spool does."""

    def __init__(self, like: NDArray[Any], folder: Path | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._like, self._count, self._lock = like[0], 0, Lock()

    def append(self, values: NDArray[Any]) -> Rows:
        with self._lock:
            self._file.seek(self._count * self._like.nbytes)
            self._file.write(values.tobytes())
            self._count += len(values)
            return np.arange(self._count - len(values), self._count)

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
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
    rows: Rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Rows) -> Self:
        return replace(self, rows=self.rows[rows])

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (self.load(np.array([row]))[0] for row in range(len(self)))

    def load(self, rows: Rows) -> NDArray[np.float32]:
        return self.store[self.rows[rows]].astype(np.float32)
