"""Doing one piece of work for each scan: in threads, or on a cluster."""

import os
import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.runner import Runner
from pleura.scans.archives import on_disk

Outcome = TypeVar("Outcome")

OUT_OF_MEMORY = "there is not enough memory for this scan; export a smaller size, or use fewer jobs"
# OpenCV, ONNX Runtime and PyTorch raise their general errors, so only the text tells the cause.
_FAILED_ALLOCATION = re.compile(
    r"bad[_ ]alloc|insufficient memory|out of memory|not enough memory"
    r"|(failed to|can't|cannot|unable to) allocate",
    re.IGNORECASE,
)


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
        return ScanError(entry.name, "; ".join(entry.problems))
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
