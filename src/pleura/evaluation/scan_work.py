"""Doing one piece of work for each scan: in threads, or on a cluster."""

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.runner import Runner

Outcome = TypeVar("Outcome")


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
        shared = next(filter(os.path.exists, (entry.path for entry in entries)), None)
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


def _attempt_row(work: Callable[..., Outcome], row: tuple[Any, ...]) -> Outcome | ScanError:
    return attempt(work, *row)


def _absolute(entry: Entry) -> Entry:
    """A worker has a working folder of its own."""
    series, mask = tuple(map(Path.absolute, entry.series)), entry.mask and entry.mask.absolute()
    return replace(entry, path=entry.path.absolute(), series=series, mask=mask)
