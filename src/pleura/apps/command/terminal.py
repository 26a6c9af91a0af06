"""Results to standard output and remarks to standard error, with users' text kept harmless."""

import os
import re
import sys
from typing import TextIO

# A file name or a cell could otherwise move the cursor or recolour the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = _CONTROLS.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(shown, file=stream, flush=True)
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Any output file must still be finished.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(text: str) -> None:
    say(text, sys.stderr)
