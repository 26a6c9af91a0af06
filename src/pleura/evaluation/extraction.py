"""Running a recipe's first half over scans."""

import hashlib
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from pleura.cohorts.cohort import Entry
from pleura.errors import Refusal, ScanError
from pleura.evaluation.cache import Cache, Extracted
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner
from pleura.scans.reader import read
from pleura.scans.scan import Scan

Outcome = TypeVar("Outcome")

# Under one step of an 8-bit picture.
BLANK_WITHIN = 1 / 512


def view_scan(recipe: Recipe, scan: Scan) -> View:
    view = recipe.view(scan)
    if np.ptp(view.frames, axis=(-2, -1)).max() < BLANK_WITHIN:
        raise Refusal(scan.name, "the picture is blank")
    return view


def extract_scan(recipe: Recipe, scan: Scan) -> Extracted:
    view = view_scan(recipe, scan)
    return Extracted(view.numbers, recipe.extract(view))


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ScanError(path, f"cannot be read: {error.strerror}") from error


def attempt(work: Callable[[Entry], Outcome], entry: Entry) -> Outcome | ScanError:
    """`work(entry)`, or what is wrong with the entry."""
    if entry.problems:
        return ScanError(entry.name, "; ".join(entry.problems))
    try:
        return work(entry)
    except ScanError as error:
        # A fresh error, since a traceback would keep the scan's pixels alive.
        return type(error)(entry.name, error.reason)


def extract_each(
    recipe: Recipe, entries: Sequence[Entry], runner: Runner
) -> Generator[Extracted | ScanError, None, None]:
    """For each entry in order, its arrays or why it has none."""
    cache = Cache(recipe) if runner.cache else None

    def extract(entry: Entry) -> Extracted:
        scan = read(entry.path)
        if cache is None:
            return extract_scan(recipe, scan)
        digest = content_digest(entry.path)
        extracted = cache.load(digest)
        if extracted is None:
            extracted = extract_scan(recipe, scan)
            cache.store(digest, extracted)
        return extracted

    return runner.map(partial(attempt, extract), entries, "Measuring scans")


def open_each(entries: Sequence[Entry], runner: Runner) -> list[str | ScanError]:
    """A quick look at every file: its content digest, or why it cannot be opened."""

    def digest(entry: Entry) -> str:
        read(entry.path)
        return content_digest(entry.path)

    return list(runner.map(partial(attempt, digest), entries, "Opening scans"))


def decoding_failures(
    recipe: Recipe, entries: Sequence[Entry], runner: Runner
) -> list[tuple[Entry, ScanError]]:
    """The entries whose pixels cannot be used, found without measuring any."""
    decode = partial(attempt, lambda entry: view_scan(recipe, read(entry.path)).numbers)
    with closing(runner.map(decode, entries, "Looking for bad scans")) as outcomes:
        pairs = zip(entries, outcomes, strict=True)
        return [(entry, outcome) for entry, outcome in pairs if isinstance(outcome, ScanError)]
