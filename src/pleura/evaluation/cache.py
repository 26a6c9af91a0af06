"""Extracted arrays on disk, by file content, settings and code version."""

import hashlib
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.folders import cache_folder
from pleura.outputs import written_whole
from pleura.recipes.recipe import Recipe

_EXTRACTING_FOLDERS = ("scans", "imaging", "features", "recipes")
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


@dataclass(frozen=True)
class Extracted:
    """What a recipe took from one scan."""

    numbers: list[int]
    values: NDArray[Any]
    """A row for each frame in `numbers`."""


class Cache:
    """One recipe's results. A damaged entry or a full disk costs time, never a run."""

    def __init__(self, recipe: Recipe) -> None:
        identity = json.dumps([recipe.name, recipe.extraction_settings(), _code_version()])
        self._name = hashlib.sha256(identity.encode()).hexdigest()[:24]

    def load(self, key: str) -> Extracted | None:
        damaged = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)
        with suppress(*damaged), self._path(key).open("rb") as file, np.load(file) as stored:
            return Extracted(stored["numbers"].tolist(), stored["values"])
        return None

    def store(self, key: str, extracted: Extracted) -> None:
        with (
            suppress(OSError, PleuraError),
            written_whole(self._path(key), force=True) as draft,
            draft.open("wb") as file,
        ):
            np.savez(file, numbers=extracted.numbers, values=extracted.values)

    def _path(self, key: str) -> Path:
        return cache_folder() / self._name / f"{key}.npz"


@cache
def _code_version() -> str:
    """A hash of the source itself, which no one can forget to raise."""
    import cv2

    versions = [cv2.__version__, *map(metadata.version, _EXTRACTING_LIBRARIES)]
    code = hashlib.sha256(repr(versions).encode())
    for folder in _EXTRACTING_FOLDERS:
        for source in sorted((Path(__file__).parents[1] / folder).rglob("*.*")):
            if source.suffix in (".py", ".onnx"):
                code.update(source.read_bytes())
    return code.hexdigest()
