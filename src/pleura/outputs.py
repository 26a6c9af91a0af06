"""Writing files whole or not at all, and never over earlier work unless told to."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pleura.errors import PleuraError, UsageError


def check_suffix(path: Path, *suffixes: str) -> None:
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
def written_whole(path: Path, *, force: bool) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block ends well."""
    check_free([path], force=force)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PleuraError(f"{path} could not be written: {error.strerror or error}.") from error


def write_files(contents: Mapping[Path, bytes], *, force: bool) -> None:
    """Write files that belong together. None is put in place until all are written."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            drafts.enter_context(written_whole(path, force=force)).write_bytes(content)
