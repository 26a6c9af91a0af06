"""Finding the file that a manifest's cell means, also when it was typed on Windows."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from pleura.cohorts.spelling import folded

MAX_PATH_LENGTH = 4096


class PathFinder:
    """Looks for files from one folder, listing each folder on the way at most once."""

    def __init__(self, folder: Path, texts: Iterable[str]) -> None:
        self._folder = folder
        typed = (_windows_path(text) for text in texts if ":" in text[:4] or text[:2] == r"\\")
        folders = [[folded(part) for part in path.parts[1:-1]] for path in typed if path.drive]
        # Only what all rows share may be dropped, or two patients' 1.png could become one file.
        shared = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
        self._droppable = 1 + len(list(shared))
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, text: str) -> Path | None:
        if not text or len(text) > MAX_PATH_LENGTH:
            return None
        # Unlike Path.exists, this does not raise on a name that is too long.
        if os.path.exists(self._folder / text):  # noqa: PTH110
            return self._folder / text
        typed = _windows_path(text)
        if not typed.drive:
            start = Path("/") if typed.root else self._folder
            return self._walk(start, typed.parts[1:] if typed.root else typed.parts)
        # The folder was copied from another computer, so only the end of the path still holds.
        endings = (typed.parts[start:] for start in range(1, self._droppable + 1))
        return next(filter(None, (self._walk(self._folder, parts) for parts in endings)), None)

    def _walk(self, path: Path, parts: tuple[str, ...]) -> Path | None:
        for part in parts:
            names = [part] if part == ".." else self._listing(path).get(folded(part), [])
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path if parts else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            _, folders, files = next(os.walk(folder), ("", [], []))
            for name in (*folders, *files):
                self._listings[folder][folded(name)].append(name)
        return self._listings[folder]


def _windows_path(text: str) -> PureWindowsPath:
    return PureWindowsPath(text.strip('"'))  # Explorer's "Copy as path" adds the quotes.
