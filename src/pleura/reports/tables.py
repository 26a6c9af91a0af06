"""Tables that a spreadsheet can open without running anything."""

import csv
import io
from collections.abc import Iterable, Mapping

from pleura.cohorts.spelling import encodable

Row = Mapping[str, object]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or text.lstrip()[:1] == "=" else text


def csv_lines(rows: Iterable[Row]) -> Iterable[str]:
    """The first row's keys as a header, then a line a row."""
    for number, row in enumerate(rows):
        if not number:
            yield csv_line(row)
        yield csv_line(row.values())


def csv_line(cells: Iterable[object]) -> str:
    """One row, with its line ending."""
    line = io.StringIO()
    csv.writer(line).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return encodable(line.getvalue().removesuffix("\r\n")) + "\n"
