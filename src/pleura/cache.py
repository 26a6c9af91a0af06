"""Extracted arrays on disk, by file content, settings and code version."""

import hashlib
import json
import math
import os
import random
import re
import threading
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import PleuraError, UsageError
from pleura.outputs import written_whole

_LIBRARIES = ("av", "nibabel", "numba", "numpy", "onnxruntime", "pillow", "pydicom", "pywavelets")
CHECKPOINTS = "pleura-checkpoints"
GIGABYTE = 10**9
DEFAULT_LIMIT_GB = 10
# On average, the cache is checked each time that this share of its limit has been written.
CHECKED_EVERY = 0.02
TRIMMED_TO = 0.9
ABANDONED_AFTER_SECONDS = 3600
# Nothing else is ever deleted, since the folder is the user's choice and may hold other things.
_KIND = re.compile(rf"[0-9a-f]{{24}}|{CHECKPOINTS}")
_SUFFIXES = (".npz", ".checkpoint", ".part")
_EXTRACTING_FOLDERS = ("scans", "imaging", "features", "networks", "recipes", "extraction")
# NumPy parses headers with `ast`, which early Python 3.11 cannot do in two threads (gh-106905).
_PARSING = threading.Lock()


def cache_folder() -> Path:
    """The cache's folder. It is private, since it holds features of patients' scans."""
    import platformdirs

    folder = Path(os.environ.get("PLEURA_CACHE_DIR") or platformdirs.user_cache_dir("pleura"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@cache
def code_version(*folders: str) -> str:
    """A hash of these folders, and of the versions of the libraries that measure scans."""
    import cv2

    code = hashlib.sha256(repr([cv2.__version__, *map(metadata.version, _LIBRARIES)]).encode())
    for folder in folders:
        for source in sorted((Path(__file__).parent / folder).rglob("*.*")):
            if source.suffix in (".py", ".onnx"):
                code.update(source.read_bytes())
    return code.hexdigest()


class Stored(NamedTuple):
    """A file of the cache, which sorts by when it was last used."""

    used: float
    size: int
    path: str


def limit_bytes() -> int:
    """The size that the cache stays within, from `PLEURA_CACHE_GB`."""
    text = os.environ.get("PLEURA_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * GIGABYTE)
    raise UsageError(f"PLEURA_CACHE_GB must be a number of gigabytes, such as 2.5, not {text!r}.")


def stored() -> list[Stored]:
    """Every file that Pleura has put in the cache folder."""
    folder = cache_folder()
    kinds = [one for one in folder.iterdir() if _KIND.fullmatch(one.name) and not one.is_symlink()]
    return [file for kind in kinds for file in _files(kind)]


def trim(limit: int, target: int) -> int:
    """If over `limit`, delete the least recently used down to `target`. Returns bytes freed."""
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


class Cache:
    """The stored results of one kind. A damaged entry or a full disk never makes a run fail.

    An entry appears whole or not at all, so any number of runs may share the cache.
    """

    def __init__(self, *identity: object) -> None:
        self._limit = limit_bytes()
        described = json.dumps([*identity, code_version(*_EXTRACTING_FOLDERS)])
        self._name = hashlib.sha256(described.encode()).hexdigest()[:24]

    def load(self, key: str) -> dict[str, NDArray[Any]] | None:
        """The arrays stored under `key`, or None."""
        damaged = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)
        with suppress(*damaged), self._path(key).open("rb") as file, np.load(file) as arrays:
            with suppress(OSError):
                os.utime(file.name)  # What was used last is kept longest.
            with _PARSING:
                return dict(arrays)
        return None

    def store(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        """Keep the arrays under `key`, if the disk allows."""
        with suppress(OSError, PleuraError):
            path = self._path(key)
            # The user's own choice of folder may be open to others.
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with written_whole(path, force=True) as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
            # The size is checked at random, so that runs need no shared counter and no lock.
            if random.SystemRandom().random() * CHECKED_EVERY * self._limit <= path.stat().st_size:
                trim(self._limit, round(TRIMMED_TO * self._limit))

    def _path(self, key: str) -> Path:
        return cache_folder() / self._name / f"{key}.npz"
