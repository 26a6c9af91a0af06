"""File operations that have reached the disk when they return, and so outlast a power cut."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

WINDOWS = os.name == "nt"
_PAUSES_SECONDS = (0.01, 0.04, 0.15, 0.3, 0.5, 1, 1, 2)


def with_retries(change: Callable[[], object]) -> None:
    """Retry a move or deletion on Windows, where it fails while a virus scanner has the file."""
    for pause in _PAUSES_SECONDS if WINDOWS else ():
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    if not path.is_dir():
        # Windows flushes only a writable file, and in text mode it would cut off a last 0x1A.
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    elif not WINDOWS:  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(path: Path) -> None:
    """Make a private folder, if it is not there."""
    if not path.is_dir():
        path.mkdir(mode=0o700, parents=True)
        sync(path.parent)


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder."""
    with_retries(lambda: source.replace(target))
    sync(target.parent)


def write(path: Path, content: bytes) -> None:
    """Write whole or not at all. The draft has a fixed name, so a retry clears a leftover."""
    draft = path.with_name(f".{path.name}.part")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    move(draft, path)
