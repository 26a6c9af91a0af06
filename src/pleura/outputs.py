"""Writing files whole or not at all, and never over earlier work unless told to."""

import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pleura.errors import PleuraError, UsageError

STOP_SIGNALS = [
    number
    for number in signal.Signals
    if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]

_drafts: set[Path] = set()
_open_drafts: set[BinaryIO] = set()
_abandoned = threading.Event()


def check_suffix(path: Path, *suffixes: str) -> None:
    """Raise `UsageError` unless the name ends in one of `suffixes`."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}.")


def check_free(paths: Iterable[Path], *, force: bool) -> None:
    """Fail now, and not after the long work, if `paths` could not be written."""
    for path in paths:
        if path.is_dir():
            raise PleuraError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not path.is_file():
            raise PleuraError(f"{path} is not a regular file. Give another name.")
        if path.exists() and not force:
            raise PleuraError(
                f"{path} already exists. Give another name, or replace it with --force "
                "(force=True in Python)."
            )
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        if not nearest.is_dir():
            raise PleuraError(f"{path} cannot be written, because {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PleuraError(f"{path} cannot be written: you may not write in {nearest}.")


@contextmanager
def written_whole(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """A draft to write to, which takes the place of `path` only if the block succeeds."""
    with _draft_of(path, force=force) as draft, _naming_in_errors(path):
        with draft.open("wb") as file:
            _open_drafts.add(file)
            try:
                yield file
            finally:
                _open_drafts.discard(file)
        check_free([path], force=force)  # Another run may have written it meanwhile.
        draft.replace(path)


def write_files(contents: Mapping[Path, bytes], *, force: bool) -> None:
    """Write files that belong together. Either all take their places or none does."""
    with ExitStack() as stack:
        drafts = {path: stack.enter_context(_draft_of(path, force=force)) for path in contents}
        for path, draft in drafts.items():
            with _naming_in_errors(path):
                draft.write_bytes(contents[path])
        with _uninterrupted():
            _put_in_place(drafts)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder, which is deleted even if the process is stopped."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="pleura-", ignore_cleanup_errors=True) as name:
        _drafts.add(folder := Path(name))
        try:
            yield folder
        finally:
            _drafts.discard(folder)


def abandon_drafts() -> None:
    """Delete unfinished files and allow no new ones, before the process ends without cleanup."""
    import shutil

    _abandoned.set()
    time.sleep(0.02)  # Another thread may have named a draft that it has yet to open.
    # Windows cannot delete an open file. This lets go of it, even while a thread writes to it.
    for file in list(_open_drafts):
        with suppress(OSError, ValueError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), file.fileno())
    for draft in list(_drafts):
        with suppress(OSError):
            shutil.rmtree(draft.rename(_beside(draft))) if draft.is_dir() else draft.unlink()


@contextmanager
def _draft_of(path: Path, *, force: bool) -> Iterator[Path]:
    check_free([path], force=force)
    with _naming_in_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    _drafts.add(draft := _beside(path))
    try:
        if _abandoned.is_set():
            raise PleuraError(f"{path} was not written, because Pleura is stopping.")
        with _naming_in_errors(path), suppress(FileNotFoundError):
            # What replaces a private file stays private.
            private = path.name.endswith("private.html")
            draft.touch(0o600 if private else path.stat().st_mode & 0o666 | 0o600)
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()
        _drafts.discard(draft)


def _put_in_place(drafts: Mapping[Path, Path]) -> None:
    """Rename every draft. If one fails, as when Excel has it open, restore the earlier files."""
    earlier = {path: _beside(path) for path in list(drafts)[:-1] if path.exists()}
    with ExitStack() as undo:
        for path, draft in drafts.items():
            with _naming_in_errors(path):
                if path in earlier:
                    undo.callback(path.replace(earlier[path]).replace, path)
                undo.callback(draft.replace(path).unlink)
        undo.pop_all()
    for replaced in earlier.values():
        replaced.unlink()


def _beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(16).hex()}.part")


@contextmanager
def _naming_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # On Windows, a table that is open in Excel gives only "Access is denied".
        held = isinstance(error, PermissionError) and os.path.isfile(path)  # noqa: PTH113
        advice = " If it is open in a spreadsheet or another program, close it." if held else ""
        cause = error.strerror or error
        raise PleuraError(f"{path} could not be written: {cause}.{advice}") from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Defer Ctrl-C until the block ends. Only the main thread receives signals."""
    waiting: list[int] = []
    with ExitStack() as stack:
        stack.callback(lambda: signal.raise_signal(waiting[0]) if waiting else None)
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if callable(signal.getsignal(number)):
                handler = signal.signal(number, lambda number, _: waiting.append(number))
                stack.callback(signal.signal, number, handler)
        yield
