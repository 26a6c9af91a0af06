"""Which files under a folder may be scans."""

import os
from collections import deque
from pathlib import Path

from pleura.errors import ScanError
from pleura.scans.limits import MAX_FOLDER_DEPTH

_LITTER_PREFIXES = (".", "~$")
_LITTER_NAMES = {
    *("__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "@eadir", "#recycle", "lost+found", "__pycache__"),
}
_NON_SCAN_SUFFIXES = {
    *(".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".json", ".xml", ".yaml", ".yml"),
    *(".txt", ".md", ".rtf", ".doc", ".docx", ".ppt", ".pptx", ".pdf", ".htm", ".html", ".log"),
    *(".toml", ".ini", ".inf", ".lnk", ".url", ".exe", ".dll", ".py", ".ipynb", ".pleura"),
}


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by a system or an office program."""
    return name.startswith(_LITTER_PREFIXES) or name.lower() in _LITTER_NAMES


def find_scans(folder: Path) -> list[Path]:
    """The files under `folder`, sorted, less litter and what is plainly not a scan.

    Unknown extensions stay, so that a bad file is reported when read and not dropped unseen.
    For the same reason a folder that cannot be listed, or lies too deep, is a `ScanError`.
    """
    found: list[Path] = []
    visited: set[str] = set()
    waiting = deque([(folder, 0)])
    while waiting:
        current, depth = waiting.pop()
        real = os.path.realpath(current)
        if real in visited:
            continue
        visited.add(real)
        if depth > MAX_FOLDER_DEPTH:
            reason = f"this is over the limit of {MAX_FOLDER_DEPTH} folders deep; move it higher"
            raise ScanError(current, reason)
        try:
            for path in sorted(current.iterdir()):
                if is_litter(path.name):
                    continue
                if not path.is_dir():
                    if path.suffix.lower() not in _NON_SCAN_SUFFIXES:
                        found.append(path)
                elif not path.is_symlink():
                    waiting.append((path, depth + 1))
                elif not Path(real).is_relative_to(path.resolve()):
                    # Links go last, so that a folder reached both ways keeps its own name.
                    waiting.appendleft((path, depth + 1))
        except OSError as error:
            reason = (
                f"the folder cannot be listed ({error.strerror}); check its path and permissions"
            )
            raise ScanError(current, reason) from error
    return sorted(found)
