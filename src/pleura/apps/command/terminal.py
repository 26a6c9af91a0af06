"""Results to standard output and remarks to standard error, with users' text kept harmless."""

import errno
import os
import re
import sys
from typing import TextIO

from pleura.errors import PleuraError

# A file name or a cell could otherwise move the cursor or recolour the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = _CONTROLS.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(shown, file=stream, flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader may have had enough, as `head` does. Any output file must still be finished.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise PleuraError(f"Standard output could not be written: {error.strerror}.") from error


def warn(text: str) -> None:
    say(text, sys.stderr)


def describe(error: OSError) -> str:
    """In words, a failure of the system that nothing nearer to it has explained."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return f"Standard output could not be written: {error.strerror}."
    words = f"{error.filename}: " * bool(error.filename) + f"{error.strerror or error}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        words += (
            " Pleura needs room for its output and its working files. Free some, or name other "
            "folders in PLEURA_CACHE_DIR, NUMBA_CACHE_DIR and TMPDIR."
        )
    return words
