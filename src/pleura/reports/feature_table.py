"""The table of each frame's features, written in batches so that little is in memory."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.spelling import encodable
from pleura.errors import ScanError, UsageError
from pleura.extraction.extractor import Extracted, Extractor
from pleura.models.prediction import Prediction, Status
from pleura.outputs import check_suffix, written_whole
from pleura.reports.tables import as_text
from pleura.runner import Runner

_TEXT_COLUMNS = ("path", "subject", "label", "status", "reason")
# Parquet's writer keeps about as much of each batch as this many rows of numbers take.
_ROWS_OF_OVERHEAD = 256


class _Batch:
    """Filled column by column, as Arrow wants it, so that the numbers are never copied again."""

    def __init__(self, names: Sequence[str], capacity: int) -> None:
        self._names, self._values = names, np.empty((len(names), capacity), np.float32)
        self._texts: list[tuple[str, ...]] = []
        self._numbers: list[int | None] = []

    def add(self, entry: Entry, outcome: Extracted | ScanError) -> bool:
        """Add a scan's rows, and return whether there was room for them."""
        start, stop = len(self._numbers), len(self._numbers) + _row_count(outcome)
        if stop > self._values.shape[1]:
            return False
        about = (entry.name, entry.subject, entry.label)
        if isinstance(outcome, ScanError):
            status = Prediction.unanswered(entry, outcome).status
            self._texts.append((*about, status.value, outcome.reason))
            self._numbers.append(None)
            self._values[:, start] = np.nan
        else:
            self._texts += [(*about, Status.OK.value, "")] * len(outcome.numbers)
            self._numbers += outcome.numbers
            self._values[:, start:stop] = np.asarray(outcome.values).T
        return True

    def table(self) -> pa.Table:
        columns = {
            name: pa.array([encodable(row[index]) or None for row in self._texts], pa.string())
            for index, name in enumerate(_TEXT_COLUMNS)
        }
        columns["frame"] = pa.array(self._numbers, pa.int32())
        columns |= {
            name: pa.array(column[: len(self._numbers)], from_pandas=True)
            for name, column in zip(self._names, self._values, strict=True)
        }
        return pa.table(columns)


def feature_batches(extractor: Extractor, cohort: Cohort, runner: Runner) -> Iterator[pa.Table]:
    """The table in batches. A bad scan gets one row, with its reason and no numbers."""
    names, batch = extractor.recipe.feature_names(), None
    if not names:
        raise UsageError(
            f"{extractor.recipe.name} learns from pictures, and has no table of features. "
            "`pleura inspect -o FILE.png` shows the frames that it takes."
        )
    for entry, outcome in zip(cohort, extractor.extract_each(cohort.entries, runner), strict=True):
        if batch and batch.add(entry, outcome):
            continue
        if batch:
            yield batch.table()
        # The size at which one batch and the overhead of all together take the least memory.
        rows = _row_count(outcome)
        batch = _Batch(names, rows + math.isqrt(_ROWS_OF_OVERHEAD * rows * len(cohort)))
        batch.add(entry, outcome)
    if batch:
        yield batch.table()


def write_features(
    extractor: Extractor, cohort: Cohort, runner: Runner, path: Path, *, force: bool
) -> list[ScanError]:
    """Write CSV or Parquet, as `path` ends. Returns the scans that gave no numbers."""
    from pyarrow import csv, parquet

    check_suffix(path, ".csv", ".parquet")
    suffix = path.suffix.lower()
    failures = []
    schema = _Batch(extractor.recipe.feature_names(), 0).table().schema
    with written_whole(path, force=force) as file:
        # Statistics and dictionaries of thousands of float columns cost time and save nothing.
        writer = (
            csv.CSVWriter(file, schema)
            if suffix == ".csv"
            else parquet.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False)
        )
        with writer:
            for table in feature_batches(extractor, cohort, runner):
                rows = table.select(["path", "reason"]).to_pylist()
                failures += [ScanError(row["path"], row["reason"]) for row in rows if row["reason"]]
                writer.write_table(_safe_in_spreadsheets(table) if suffix == ".csv" else table)
                del table  # Or it would live on while the next is filled.
    return failures


def _row_count(outcome: Extracted | ScanError) -> int:
    return 1 if isinstance(outcome, ScanError) else len(outcome.numbers)


def _safe_in_spreadsheets(table: pa.Table) -> pa.Table:
    for index, name in enumerate(_TEXT_COLUMNS):
        cells = [cell and as_text(cell) for cell in table[name].to_pylist()]
        table = table.set_column(index, name, pa.array(cells, pa.string()))
    return table
