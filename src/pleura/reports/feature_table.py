"""A row a frame, a column a feature, written in batches so that memory stays flat."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.spelling import encodable
from pleura.errors import ScanError, UsageError
from pleura.evaluation.extraction import Extracted, Extractor
from pleura.models.prediction import Status, unanswered
from pleura.outputs import check_suffix, written_whole
from pleura.reports.tables import as_text
from pleura.runner import Runner

SCANS_A_BATCH = 256
_TEXT_COLUMNS = ("path", "subject", "label", "status", "reason")


def feature_batches(extractor: Extractor, cohort: Cohort, runner: Runner) -> Iterator[pa.Table]:
    """A bad scan gets one row, with its reason and no numbers."""
    if not extractor.recipe.feature_names():
        raise UsageError(
            f"{extractor.recipe.name} learns from pictures, and has no table of features. "
            "`pleura inspect -o FILE.png` shows the frames that it takes."
        )
    outcomes = zip(cohort, extractor.extract_each(cohort.entries, runner), strict=True)
    while batch := list(islice(outcomes, SCANS_A_BATCH)):
        yield _batch_table(extractor.recipe.feature_names(), batch)


def write_features(
    extractor: Extractor, cohort: Cohort, runner: Runner, path: Path, *, force: bool
) -> list[ScanError]:
    """Write CSV or Parquet, as `path` ends. Returns the scans that gave no numbers."""
    from pyarrow import csv, parquet

    check_suffix(path, ".csv", ".parquet")
    suffix = path.suffix.lower()
    failures = []
    schema = _batch_table(extractor.recipe.feature_names(), []).schema
    with written_whole(path, force=force) as draft, draft.open("wb") as file:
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
    return failures


def _batch_table(
    names: Sequence[str], batch: Sequence[tuple[Entry, Extracted | ScanError]]
) -> pa.Table:
    texts: list[tuple[str, ...]] = []
    numbers: list[int | None] = []
    values = [np.empty((0, len(names)), np.float32)]
    for entry, outcome in batch:
        about = (entry.name, entry.subject, entry.label)
        if isinstance(outcome, ScanError):
            texts.append((*about, unanswered(entry, outcome).status.value, outcome.reason))
            numbers.append(None)
            values.append(np.full((1, len(names)), np.nan, np.float32))
        else:
            texts += [(*about, Status.OK.value, "")] * len(outcome.numbers)
            numbers += outcome.numbers
            values.append(outcome.values)
    columns = {
        name: pa.array([encodable(row[index]) or None for row in texts], pa.string())
        for index, name in enumerate(_TEXT_COLUMNS)
    }
    columns["frame"] = pa.array(numbers, pa.int32())
    by_feature = np.ascontiguousarray(np.concatenate(values).T)
    columns |= {
        name: pa.array(column, from_pandas=True)
        for name, column in zip(names, by_feature, strict=True)
    }
    return pa.table(columns)


def _safe_in_spreadsheets(table: pa.Table) -> pa.Table:
    for index, name in enumerate(_TEXT_COLUMNS):
        cells = [cell and as_text(cell) for cell in table[name].to_pylist()]
        table = table.set_column(index, name, pa.array(cells, pa.string()))
    return table
