"""Finding the table in a manifest file, and its columns by name."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from pleura.cohorts.numbers import decimal_mark
from pleura.cohorts.spelling import folded, header_key, role_of, trimmed
from pleura.cohorts.workbooks import UNCALCULATED, XLS_SIGNATURE, ZIP_SIGNATURE, Sheet, worksheets
from pleura.errors import CohortError, listing

MAX_BYTES = 256 * 2**20
MAX_COLUMNS = 2_000
MAX_ROWS = 2_000_000
MAX_ROWS_ABOVE_HEADER = 50
SEPARATORS = ",;\t|"
_FOOTER = re.compile(r"(?i)((grand )?totals?|sum(me)?|gesamt|mean|average|median|count|sd):?|```")
# Exports write ="007" so that a spreadsheet keeps the zeros.
_GUARDED_TEXT = re.compile(r'^="([^"]*)"$')

_MONTH = (
    "(Jan|Feb|Mar|Mär|Mrz|Apr|May|Mai|Jun|Jul|Aug|Sep|Oct|Okt|Nov|Dec|Dez"
    "|janv|févr|mars|avr|mai|juin|juil|août|sept|oct|nov|déc"
    "|ene|gen|feb|mar|abr|apr|may|mag|jun|giu|jul|lug|ago|sep|set|ott|dic)"
)
_RESTORE = "Format the column as text, and fill it in again from its source"
_IN_ANY_COLUMN = {
    "is a formula with no stored value. Open the file in a spreadsheet, and save it again": (
        rf"{re.escape(UNCALCULATED)}|=[^=]{{0,99}}?(\$?[A-Z]{{1,3}}\$?\d|[A-Z]\().*"
    ),
    "is what a spreadsheet shows in a narrow column. Widen the column, and export it again": "##+",
    "is a broken formula. Mend it, or empty the cell": (
        r"#(REF!|BEZUG!|¡REF!|RIF!|NAME\?|NOM\?|NOME\?|¿NOMBRE\?|SPILL!|CALC!|NULL!)|Err:\d+"
    ),
}
_IN_NAMES = {
    f"was turned into a date or time by a spreadsheet. {_RESTORE}": (
        rf"(\d{{4}}-\d\d-\d\d )?\d\d?:\d\d:\d\d|\d\d?[./]\d\d?[./](19|20)\d\d"
        rf"|\d\d?(-|\. ?){_MONTH}\.?(-\d\d)?|(?=[A-Z]){_MONTH}[- ]\d\d"
    )
}
_IN_IDS = {
    f"is in scientific notation, so its last digits are lost and ids run together. {_RESTORE}": (
        r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+"
    )
}


@dataclass(frozen=True)
class Table:
    """A manifest's cells as text."""

    name: str
    headers: list[str]
    rows: dict[int, list[str]]
    """By row number. A row may be shorter or longer than the headers."""
    separator: str = ""
    hidden_columns: frozenset[int] = frozenset()
    header_row: int = 1

    def cells(self, column: int | None) -> list[str]:
        """A column's text, or all empty if there is no such column."""
        return [
            row[column] if column is not None and column < len(row) else ""
            for row in self.rows.values()
        ]

    def checked_cells(
        self, column: int | None, *, names: bool = False, ids: bool = False
    ) -> list[str]:
        """As `cells`, but raises `CohortError` if a spreadsheet has damaged any of them.

        Set `names` for a column such as labels, where a date is damage. Set `ids` for a column
        where a rounded number is damage.
        """
        cells = self.cells(column)
        if column is None:
            return cells
        lines = []
        for cause, texts in _damage_in(set(cells), names=names, ids=ids):
            from openpyxl.utils import get_column_letter

            found = {row: text for row, text in zip(self.rows, cells, strict=True) if text in texts}
            first = next(iter(found.values()))
            places = first_few([f"{get_column_letter(column + 1)}{row}" for row in found])
            lines.append(f"{places}: {'this' if first == UNCALCULATED else repr(first)} {cause}.")
        if lines:
            heading = f"{self.name}: the column {self.headers[column]!r} has damaged cells:"
            raise CohortError(listing(heading, lines))
        return cells

    def by_row(self, column: int | None, *, names: bool = False) -> dict[int | None, str]:
        """As `checked_cells`, by row number."""
        return dict(zip(self.rows, self.checked_cells(column, names=names), strict=True))

    def decimal_mark(self, cells: Iterable[str]) -> str | None:
        """The decimal mark of one column's cells, or None if the table leaves it in doubt."""
        return decimal_mark(cells, self.separator, map(self.cells, range(len(self.headers))))

    def find(self, name: str) -> int | None:
        """The column called `name`, or else by another usual name for the same thing."""
        role = role_of(name)
        columns = list(enumerate(self.headers))
        matches = [index for index, text in columns if header_key(text) == header_key(name)]
        if len(matches) > 1:
            matches = [index for index in matches if self.headers[index] == name] or matches
        # A hidden column may be an old version of the one that the user sees.
        if role and self.hidden_columns.issuperset(matches):
            matches = [index for index, text in columns if role_of(text) == role]
        if any(self.cells(other) != self.cells(matches[0]) for other in matches[1:]):
            candidates = " and ".join(repr(self.headers[index]) for index in matches)
            raise CohortError(
                f"{self.name}: {candidates} could each be the {name} column. "
                f"Leave just one column named {name!r}."
            )
        return matches[0] if matches else None

    def require(self, name: str, advice: str = "", *, exact: bool = False) -> int:
        """As `find`, but a missing column is an error. With `exact`, no synonym is accepted."""
        named = header_key(name) in map(header_key, self.headers)
        column = self.find(name) if named or not exact else None
        if column is None:
            known = ", ".join(filter(None, self.headers))
            raise CohortError(f"{self.name} has no column {name!r}. It has: {known}.{advice}")
        return column

    def where(self, name: str, value: str) -> "Table":
        """Only the rows that hold `value` in that column."""
        cells = self.by_row(self.require(name))
        rows = {at: row for at, row in self.rows.items() if folded(cells[at]) == folded(value)}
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
    """Read a manifest. Its header is the row with a path column and the most known columns."""
    headings = [heading for sheet in _read_sheets(path) if (heading := _find_heading(sheet))]
    if not headings:
        raise CohortError(
            f"{path}: found no header row with a 'path' (or 'file') column in the first "
            f"{MAX_ROWS_ABOVE_HEADER} rows. A manifest has the columns path, label and subject."
        )
    best = max(headings, key=lambda heading: (heading.known_roles, len(heading.headers)))
    titles = [one.sheet.title for one in headings if one.known_roles >= min(2, best.known_roles)]
    if best.sheet.title and len(titles) > 1:
        raise CohortError(
            f"{path}: the sheets {', '.join(titles)} each hold a manifest. Keep one, or join them."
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
    _drop_units_and_totals(rows, best.headers)
    if not rows:
        raise CohortError(f"{path}: there are no rows under the header.")
    if hidden := sorted(best.sheet.hidden_rows & rows.keys()):
        raise CohortError(
            f"{path}: these rows are hidden or filtered out: {first_few(hidden)}. Are they meant "
            "to be used? If so, show them again; if not, delete them or copy the rest elsewhere."
        )
    hidden_columns = frozenset(best.sheet.hidden_columns)
    return Table(str(path), best.headers, rows, best.sheet.separator, hidden_columns, best.row)


def _drop_units_and_totals(rows: dict[int, list[str]], headers: list[str]) -> None:
    """Remove a row of units under the header, and the totals under the last scan."""
    naming = [at for at, text in enumerate(headers) if role_of(text) in ("path", "label")]

    def names(row: list[str]) -> list[str]:
        return [row[at] for at in naming if at < len(row) and row[at]]

    for number, row in list(islice(rows.items(), 1)):
        if not names(row) and not any(cell[:1].isdigit() or cell[-2:].isdigit() for cell in row):
            del rows[number]
    for number, row in list(islice(reversed(rows.items()), 5)):
        first = next(filter(None, row))
        if not _FOOTER.fullmatch(first) or any(text != first for text in names(row)):
            break
        del rows[number]


def first_few(items: Sequence[object], most: int = 20) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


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


def cell_text(cell: str) -> str:
    """The text of a cell of `raw_rows`, trimmed and without a guard for leading zeros."""
    return trimmed(_GUARDED_TEXT.sub(r"\1", cell) if cell[:1] == "=" else cell)


def _tidied(cells: list[str]) -> list[str]:
    row = list(map(cell_text, cells))
    while row and not row[-1]:
        row.pop()
    return row


def _read_sheets(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise CohortError(f"{path}: no such file or folder.")
    if path.stat().st_size > MAX_BYTES:
        raise CohortError(f"{path}: a manifest may be at most {MAX_BYTES // 2**20} MB.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CohortError(f"{path}: {error.strerror}.") from error
    if content.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return worksheets(path, content)
    text = _decoded(path, content)
    return [Sheet(_text_rows(path, text, mark), separator=mark) for mark in SEPARATORS]


def raw_rows(path: Path, separator: str) -> list[list[str]]:
    """Every row of a text manifest as it was typed, titles and totals too."""
    return list(_text_rows(path, _decoded(path, path.read_bytes()), separator))


def _decoded(path: Path, content: bytes) -> str:
    from ftfy import guess_bytes

    try:
        # UTF-16, UTF-8 or Windows-1252: the encodings in which Excel saves text.
        return guess_bytes(content)[0].removeprefix("\ufeff")
    except UnicodeError as error:
        raise CohortError(f"{path}: not a table. Save it as CSV (UTF-8) or XLSX.") from error


def _text_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    # Strict, or one stray quote would swallow the rows below it in silence.
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    finished = 0
    try:
        for finished, cells in enumerate(reader, 1):  # noqa: B007
            yield cells
    except csv.Error as error:
        raise CohortError(
            f'{path}: row {finished + 1} has a stray quote (") or an overlong cell ({error}).'
        ) from error


def _damage_in(texts: Collection[str], *, names: bool, ids: bool) -> Iterator[tuple[str, set[str]]]:
    """Each cause, with the texts that show it. `names` and `ids` say what the column holds."""
    causes = _IN_ANY_COLUMN | (_IN_NAMES if names else {}) | (_IN_IDS if ids else {})
    for cause, pattern in causes.items():
        if found := set(filter(re.compile(pattern).fullmatch, texts)):
            yield cause, found
    long = {
        text for text in texts if ids and len(text) > 15 and text.isdecimal() and text[0] != "0"
    }
    # One long id may end in zeros by chance, but not all of them.
    if long and not any(text[15:].strip("0") for text in long):
        yield f"was rounded to 15 digits by a spreadsheet, so ids run together. {_RESTORE}", long
