"""Tables that a spreadsheet can open without running anything."""

import csv
import io
from collections.abc import Iterable, Mapping
from itertools import chain

from pleura.cohorts.spelling import encodable

Row = Mapping[str, object]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show a cell, where it would have computed it."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or text.lstrip()[:1] == "=" else text


def csv_lines(rows: Iterable[Row]) -> Iterable[str]:
    """The first row's keys as a header, then a line a row."""
    rows = iter(rows)
    first = next(rows, None)
    if first is None:
        return
    for cells in chain([list(first)], (row.values() for row in chain([first], rows))):
        line = io.StringIO()
        csv.writer(line).writerow(
            as_text(cell) if isinstance(cell, str) else cell for cell in cells
        )
        yield encodable(line.getvalue().removesuffix("\r\n")) + "\n"
