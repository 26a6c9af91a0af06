"""Extracted arrays on disk, by file content, settings and code version."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import PleuraError
from pleura.folders import cache_folder
from pleura.outputs import written_whole

_EXTRACTING_FOLDERS = ("scans", "imaging", "features", "networks", "recipes")
_EXTRACTING_LIBRARIES = (
    "av",
    "numba",
    "nibabel",
    "numpy",
    "onnxruntime",
    "pillow",
    "pydicom",
    "pywavelets",
)


class Cache:
    """One kind of result. A damaged entry or a full disk costs time, never a run."""

    def __init__(self, *identity: object) -> None:
        described = json.dumps([*identity, _code_version()])
        self._name = hashlib.sha256(described.encode()).hexdigest()[:24]

    def load(self, key: str) -> dict[str, NDArray[Any]] | None:
        damaged = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)
        with suppress(*damaged), self._path(key).open("rb") as file, np.load(file) as stored:
            return dict(stored)
        return None

    def store(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        with (
            suppress(OSError, PleuraError),
            written_whole(self._path(key), force=True) as draft,
            draft.open("wb") as file,
        ):
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def _path(self, key: str) -> Path:
        return cache_folder() / self._name / f"{key}.npz"


@cache
def _code_version() -> str:
    """A hash of the source itself, which no one can forget to raise."""
    import cv2

    versions = [cv2.__version__, *map(metadata.version, _EXTRACTING_LIBRARIES)]
    code = hashlib.sha256(repr(versions).encode())
    for folder in _EXTRACTING_FOLDERS:
        for source in sorted((Path(__file__).parent / folder).rglob("*.*")):
            if source.suffix in (".py", ".onnx"):
                code.update(source.read_bytes())
    return code.hexdigest()
