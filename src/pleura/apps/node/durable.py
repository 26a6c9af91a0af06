"""File operations that have reached the disk when they return, and so outlast a power cut."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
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
    source.replace(target)
    sync(target.parent)


def write(path: Path, content: bytes) -> None:
    """Write whole or not at all. The draft has a fixed name, so a retry clears a leftover."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_bytes(content)
    sync(draft)
    move(draft, path)
