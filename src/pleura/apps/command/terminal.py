"""Printing results and remarks, with control characters in users' text replaced."""

import errno
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar

from pleura.errors import PleuraError
from pleura.outputs import check_free, check_suffix, written_whole

if TYPE_CHECKING:
    from pleura.models.prediction import Status
    from pleura.reports.tables import Row

# A file name or a cell could otherwise move the cursor or recolour the screen.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Outcome = TypeVar("Outcome")


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line without control characters, in whatever the terminal can show."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = _CONTROLS.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(shown, file=stream, flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader may have had enough, as `head` does. Any output file must still be finished.
        # Windows reports that as EINVAL.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EINVAL):
            raise PleuraError(f"Standard output could not be written: {error.strerror}.") from error


def warn(*lines: str) -> None:
    """Print each line on standard error, as `say` does."""
    for line in lines:
        say(line, sys.stderr)


def describe(error: OSError) -> str:
    """Explain an operating system error that no other code has handled."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return f"Standard output could not be written: {error.strerror}."
    words = f"{error.strerror or error}."
    words = f"{error.filename}: {words}" if error.filename else words
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        words += (
            " Pleura needs room for its output and its working files. Free some, or name other "
            "folders in PLEURA_CACHE_DIR, NUMBA_CACHE_DIR and TMPDIR."
        )
    return words


@dataclass(frozen=True, kw_only=True)
class RowOutput:
    """Where rows go. Create it before the work, so that an existing file is reported early."""

    file: Path | None
    as_json: bool
    force: bool

    def __post_init__(self) -> None:
        if self.file:
            check_suffix(self.file, ".csv")
            check_free([self.file], force=self.force)

    @property
    def on_screen(self) -> bool:
        """Whether rows are shown in a terminal."""
        return sys.stdout.isatty() and (self.as_json or not self.file)

    def write(
        self,
        outcomes: Iterable[Outcome],
        as_row: Callable[[Outcome], "Row"],
        in_words: Callable[[Outcome], str],
    ) -> Counter["Status"]:
        """Write each row as it comes, and return how many had each status."""
        from pleura.models.prediction import Status  # Late, so that --help needs no NumPy.
        from pleura.reports.tables import csv_lines

        statuses, errors, on_screen = Counter[Status](), [], self.on_screen

        def rows() -> Iterator["Row"]:
            for outcome in outcomes:
                row = as_row(outcome)
                statuses[Status(str(row["status"]))] += 1
                if row["status"] == Status.ERROR and not on_screen:
                    errors.append(in_words(outcome))
                if self.as_json or on_screen:
                    say(json.dumps(row) if self.as_json else in_words(outcome))
                yield row

        if self.file:
            with written_whole(self.file, force=self.force) as file:
                file.writelines(line.encode() for line in csv_lines(rows()))
            tally = (f"{statuses[status]:,} {status}" for status in Status if statuses[status])
            warn(f"Wrote {self.file}: {', '.join(tally)}")
        else:
            for line in csv_lines(rows()):
                if not (self.as_json or on_screen):
                    say(line.removesuffix("\n"))
        warn(*errors)
        return statuses
