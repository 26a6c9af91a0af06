"""Finding the table in a manifest file, and its columns by name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from pleura.cohorts.headers import header_key, role_of
from pleura.cohorts.sheets import MAX_COLUMNS, Sheet, read_sheets
from pleura.cohorts.spelling import folded, trimmed
from pleura.errors import CohortError

MAX_ROWS = 2_000_000
MAX_ROWS_ABOVE_HEADER = 50


@dataclass(frozen=True)
class Table:
    name: str
    headers: list[str]
    rows: dict[int, list[str]]
    """By row number. A row may be shorter or longer than the headers."""
    separator: str = ""

    def cells(self, column: int | None) -> list[str]:
        """A column's text, or all empty if there is no such column."""
        return [
            row[column] if column is not None and column < len(row) else ""
            for row in self.rows.values()
        ]

    def find(self, name: str) -> int | None:
        """The column called `name`, or else by another usual name for the same thing."""
        role = role_of(name)
        columns = list(enumerate(self.headers))
        matches = [index for index, text in columns if header_key(text) == header_key(name)]
        if len(matches) > 1:
            matches = [index for index in matches if self.headers[index] == name] or matches
        if not matches and role:
            matches = [index for index, text in columns if role_of(text) == role]
        if any(self.cells(other) != self.cells(matches[0]) for other in matches[1:]):
            rivals = " and ".join(repr(self.headers[index]) for index in matches)
            raise CohortError(
                f"{self.name}: {rivals} could each be the {name} column. "
                f"Leave just one column named {name!r}."
            )
        return matches[0] if matches else None

    def require(self, name: str, advice: str = "", *, exact: bool = False) -> int:
        """With `exact`, no other usual name will do."""
        named = header_key(name) in map(header_key, self.headers)
        column = self.find(name) if named or not exact else None
        if column is None:
            known = ", ".join(filter(None, self.headers))
            raise CohortError(f"{self.name} has no column {name!r}. It has: {known}.{advice}")
        return column

    def where(self, name: str, value: str) -> "Table":
        """Only the rows that hold `value` in that column."""
        cells = zip(self.rows.items(), self.cells(self.require(name)), strict=True)
        rows = dict(row for row, cell in cells if folded(cell) == folded(value))
        if not rows:
            raise CohortError(f"{self.name}: no row has {name} = {value!r}.")
        return replace(self, rows=rows)


@dataclass(frozen=True)
class _Heading:
    sheet: Sheet
    row: int
    headers: list[str]
    known_roles: int
    below: Iterator[list[str]]


def read_table(path: Path) -> Table:
    """The rows under the header: the first row that names a path column and most else."""
    headings = [heading for sheet in read_sheets(path) if (heading := _find_heading(sheet))]
    if not headings:
        raise CohortError(
            f"{path}: found no header row with a 'path' (or 'file') column in the first "
            f"{MAX_ROWS_ABOVE_HEADER} rows. A manifest has the columns path, label and subject."
        )
    best = max(headings, key=lambda heading: (heading.known_roles, len(heading.headers)))
    rivals = [
        heading.sheet.title
        for heading in headings
        if heading.known_roles >= min(2, best.known_roles)
    ]
    if best.sheet.title and len(rivals) > 1:
        raise CohortError(
            f"{path}: the sheets {', '.join(rivals)} each hold a manifest. Keep one, or join them."
        )
    rows = {}
    for number, cells in enumerate(best.below, best.row + 1):
        if number > MAX_ROWS:
            raise CohortError(f"{path}: a manifest may have at most {MAX_ROWS:,} rows.")
        row = _tidied(cells)
        if row and row != best.headers:
            rows[number] = row
    if len(best.headers) > MAX_COLUMNS:
        raise CohortError(f"{path}: a manifest may have at most {MAX_COLUMNS:,} columns.")
    if not rows:
        raise CohortError(f"{path}: there are no rows under the header.")
    return Table(str(path), best.headers, rows, best.sheet.separator)


def _find_heading(sheet: Sheet) -> _Heading | None:
    top: list[list[str]] = []
    rest = sheet.rows
    try:
        for cells in islice(sheet.rows, MAX_ROWS_ABOVE_HEADER):
            top.append(_tidied(cells))
    except CohortError as error:
        # Quotes look stray at the wrong separator, so this matters only if this one is chosen.
        rest = _raising(error)
    roles = [{role_of(cell) for cell in row[:MAX_COLUMNS]} - {None} for row in top]
    candidates = [index for index, found in enumerate(roles) if "path" in found]
    if not candidates:
        return None
    index = max(candidates, key=lambda index: len(roles[index]))
    return _Heading(sheet, index + 1, top[index], len(roles[index]), chain(top[index + 1 :], rest))


def _raising(error: CohortError) -> Iterator[list[str]]:
    yield from ()
    raise error


def _tidied(cells: list[str]) -> list[str]:
    row = [trimmed(cell) for cell in cells]
    while row and not row[-1]:
        row.pop()
    return row
