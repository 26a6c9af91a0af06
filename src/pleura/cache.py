"""Extracted arrays on disk, by file content, settings and code version."""

import hashlib
import json
import os
import threading
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.cache_upkeep import limit_bytes, note_written
from pleura.code_version import code_version
from pleura.errors import PleuraError
from pleura.folders import cache_folder
from pleura.outputs import written_whole

_EXTRACTING_FOLDERS = ("scans", "imaging", "features", "networks", "recipes", "evaluation")
# NumPy parses headers with `ast`, which early Python 3.11 cannot do in two threads (gh-106905).
_PARSING = threading.Lock()


class Cache:
    """One kind of result. A damaged entry or a full disk costs time, never a run.

    An entry appears whole or not at all, so any number of runs may share the cache.
    """

    def __init__(self, *identity: object) -> None:
        limit_bytes()  # A mistyped limit is told now, and not passed over at each store.
        described = json.dumps([*identity, code_version(*_EXTRACTING_FOLDERS)])
        self._name = hashlib.sha256(described.encode()).hexdigest()[:24]

    def load(self, key: str) -> dict[str, NDArray[Any]] | None:
        damaged = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)
        with suppress(*damaged), self._path(key).open("rb") as file, np.load(file) as stored:
            with suppress(OSError):
                os.utime(file.name)  # What was used last is kept longest.
            with _PARSING:
                return dict(stored)
        return None

    def store(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        with suppress(OSError, PleuraError):
            path = self._path(key)
            # The user's own choice of folder may be open to others.
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with written_whole(path, force=True) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
            note_written(path.stat().st_size)

    def _path(self, key: str) -> Path:
        return cache_folder() / self._name / f"{key}.npz"
