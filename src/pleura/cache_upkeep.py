"""Keeping the cache within its size, and showing and clearing it."""

import math
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pleura.errors import UsageError
from pleura.folders import CHECKPOINTS, cache_folder

GIGABYTE = 10**9
DEFAULT_LIMIT_GB = 10
# On average, the cache is looked over each time that this share of its limit has been written.
CHECKED_EVERY = 0.02
TRIMMED_TO = 0.9
ABANDONED_AFTER_SECONDS = 3600
# Nothing else is ever deleted, since the folder is the user's choice and may hold other things.
_KIND = re.compile(rf"[0-9a-f]{{24}}|{CHECKPOINTS}")
_SUFFIXES = (".npz", ".checkpoint", ".part")

_chance = random.SystemRandom()


class Stored(NamedTuple):
    used: float
    size: int
    path: str


def limit_bytes() -> int:
    text = os.environ.get("PLEURA_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * GIGABYTE)
    raise UsageError(f"PLEURA_CACHE_GB must be a number of gigabytes, such as 2.5, not {text!r}.")


def stored() -> list[Stored]:
    folder = cache_folder()
    kinds = [one for one in folder.iterdir() if _KIND.fullmatch(one.name) and not one.is_symlink()]
    return [file for kind in kinds for file in _files(kind)]


def note_written(size: int) -> None:
    """By lot, so that runs need no shared count and no lock, however many and short they are."""
    limit = limit_bytes()
    if _chance.random() * CHECKED_EVERY * limit <= size:
        trim(limit, round(TRIMMED_TO * limit))


def trim(limit: int, target: int) -> int:
    """If over `limit`, delete the least recently used down to `target`. Gives the bytes freed."""
    files, freed, now = sorted(stored()), 0, time.time()
    total = sum(file.size for file in files)
    for file in files if total > limit else ():
        if total - freed <= target:
            break
        if file.path.endswith(".part") and now - file.used < ABANDONED_AFTER_SECONDS:
            continue  # Another run is writing it.
        with suppress(OSError):
            # What another run has just deleted counts, or runs that trim at once would overshoot.
            Path(file.path).unlink(missing_ok=True)
            freed += file.size
    return freed


def _files(folder: Path) -> Iterator[Stored]:
    with suppress(OSError), os.scandir(folder) as listing:
        for file in listing:
            with suppress(OSError):
                if file.name.endswith(_SUFFIXES):
                    facts = file.stat(follow_symlinks=False)
                    yield Stored(facts.st_mtime, facts.st_size, file.path)
