"""A row a scan: words on a terminal, CSV in a pipe or a file, or JSON."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pleura.apps.command.terminal import say, warn
from pleura.models.prediction import Status
from pleura.outputs import check_free, check_suffix, written_whole
from pleura.reports.tables import Row, csv_lines

Outcome = TypeVar("Outcome")


@dataclass(frozen=True, kw_only=True)
class RowOutput:
    """Make it before the work, so that a file in the way is found first."""

    file: Path | None
    as_json: bool
    force: bool

    def __post_init__(self) -> None:
        if self.file:
            check_suffix(self.file, ".csv")
            check_free([self.file], force=self.force)

    @property
    def on_screen(self) -> bool:
        return sys.stdout.isatty() and (self.as_json or not self.file)

    def write(
        self,
        outcomes: Iterable[Outcome],
        as_row: Callable[[Outcome], Row],
        in_words: Callable[[Outcome], str],
    ) -> Counter[Status]:
        """Each row as it comes. Returns how many had each status."""
        statuses, errors, on_screen = Counter[Status](), [], self.on_screen

        def rows() -> Iterator[Row]:
            for outcome in outcomes:
                row = as_row(outcome)
                statuses[Status(str(row["status"]))] += 1
                if row["status"] == Status.ERROR and not on_screen:
                    errors.append(in_words(outcome))
                if self.as_json or on_screen:
                    say(json.dumps(row) if self.as_json else in_words(outcome))
                yield row

        if self.file:
            with written_whole(self.file, force=self.force) as draft, draft.open("wb") as file:
                file.writelines(line.encode() for line in csv_lines(rows()))
            tally = (f"{statuses[status]:,} {status}" for status in Status if statuses[status])
            warn(f"Wrote {self.file}: {', '.join(tally)}")
        else:
            for line in csv_lines(rows()):
                if not (self.as_json or on_screen):
                    say(line.removesuffix("\n"))
        for error in errors:
            warn(error)
        return statuses
