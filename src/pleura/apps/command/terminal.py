"""Results to standard output and remarks to standard error, with users' text kept harmless."""

import re
import sys
from typing import TextIO

# A file name or a cell could otherwise move the cursor or recolour the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = _CONTROLS.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    print(shown, file=stream, flush=True)


def warn(text: str) -> None:
    say(text, sys.stderr)
