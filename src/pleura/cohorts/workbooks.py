"""An XLSX, XLS or ODS workbook's visible sheets as rows of text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from pleura.errors import CohortError

UNCALCULATED = "=(no stored value)"
"""The text of a workbook's formula that was never calculated."""

MAX_UNPACKED_BYTES = 2**30
MAX_ODS_CELLS = 20_000_000
ZIP_SIGNATURE = b"PK\x03\x04"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# In a number format, what is shown as it is: quoted or escaped text, and marks that only pad.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)


@dataclass
class Sheet:
    """One way to read a file: a worksheet, or its text cut at one separator.

    Rows count from 1, as a spreadsheet shows them, and columns from 0.
    """

    rows: Iterator[list[str]] = field(default_factory=lambda: iter(()))
    title: str = ""
    separator: str = ""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    merges: dict[int, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """By first row and column, the last row of each merged cell."""


def worksheets(path: Path, content: bytes) -> list[Sheet]:
    """The visible sheets. A cell that is merged downwards gives its text to each of its rows."""
    with _reading(path):
        if content.startswith(XLS_SIGNATURE):
            sheets = list(_xls_sheets(content))
        else:
            archive = zipfile.ZipFile(io.BytesIO(content))
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB")
            is_ods = "content.xml" in archive.namelist()
            sheets = list(_ods_sheets(archive) if is_ods else _xlsx_sheets(archive, content))
    for sheet in sheets:
        sheet.rows = _merged(path, sheet.rows, sheet.merges)
    return sheets


def _merged(
    path: Path, rows: Iterable[list[str]], merges: dict[int, dict[int, int]]
) -> Iterator[list[str]]:
    spanning: dict[int, tuple[int, str]] = {}
    with _reading(path):
        for number, cells in enumerate(rows, 1):
            row = dict(enumerate(cells))
            spanning |= {at: (last, row.get(at, "")) for at, last in merges.get(number, {}).items()}
            if any(cells):
                row |= {at: text for at, (last, text) in spanning.items() if number <= last}
            yield [row.get(at, "") for at in range(max(row, default=-1) + 1)]


def _xlsx_sheets(archive: zipfile.ZipFile, content: bytes) -> Iterator[Sheet]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    # Programs that cannot calculate store 0 for every formula, and ask Excel to do it.
    stale = any(
        re.search(rb"""fullCalcOnLoad=["'](1|true)""", archive.read(name))
        for name in archive.namelist()
        if name.endswith("workbook.xml")
    )
    for worksheet in book.worksheets:
        if worksheet.sheet_state == "visible":
            sheet = Sheet(title=worksheet.title)
            sheet.rows = _xlsx_rows(worksheet, archive, sheet, stale)
            yield sheet


def _xlsx_rows(
    worksheet: Any, archive: zipfile.ZipFile, sheet: Sheet, stale: bool
) -> Iterator[list[str]]:
    """The rows as text. Also notes hidden and merged cells, which read-only openpyxl omits."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    uncalculated, number = set(), 0
    for _, element in iterparse(archive.open(worksheet._worksheet_path)):
        tag = element.tag.rpartition("}")[2]
        hidden = element.get("hidden") in ("1", "true")
        if tag == "row":
            number = int(element.get("r", number + 1))
            if hidden or float(element.get("ht", 1)) == 0:
                sheet.hidden_rows.add(number)
            for place, cell in enumerate(element, 1):
                if _lacks_result(cell, stale):
                    name = cell.get("r")
                    uncalculated.add(coordinate_to_tuple(name) if name else (number, place))
            element.clear()
        elif tag == "col" and hidden:
            last = min(int(element.get("max", 0)), 2**14)
            sheet.hidden_columns.update(range(max(int(element.get("min", 1)) - 1, 0), last))
        elif tag == "mergeCell":
            column, first, _, last = range_boundaries(element.get("ref"))
            sheet.merges[first][column - 1] = last
    worksheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    for number, cells in enumerate(worksheet.iter_rows(), 1):
        yield [
            UNCALCULATED
            if (number, place) in uncalculated
            else _shown_text(cell.value, cell.number_format or "")
            for place, cell in enumerate(cells, 1)
        ]


def _lacks_result(cell: Element, stale: bool) -> bool:
    if not any(part.tag.endswith("}f") for part in cell):
        return False
    result = cell.findtext("{*}v")
    # A formula may well come to empty text, which is then stored as such.
    return (not result and (stale or cell.get("t") != "str")) or (stale and result == "0")


def _xls_sheets(content: bytes) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return str(xlrd.xldate_as_datetime(cell.value, book.datemode))
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        style = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown_text(value, (style and style.format_str) or "")

    for worksheet in book.sheets():
        if not worksheet.visibility:
            sheet = Sheet(
                rows=(list(map(shown, row)) for row in worksheet.get_rows()),
                title=worksheet.name,
                hidden_rows={at + 1 for at, row in worksheet.rowinfo_map.items() if row.hidden},
                hidden_columns={at for at, it in worksheet.colinfo_map.items() if it.hidden},
            )
            for above, last, column, _ in worksheet.merged_cells:
                sheet.merges[above + 1][column] = last
            yield sheet


def _ods_sheets(archive: zipfile.ZipFile) -> Iterator[Sheet]:
    """OpenDocument 1.3, part 3, section 9.1. The libraries for it do not tell what is hidden."""
    sheet, rows, hidden_styles = Sheet(), list[list[str]](), set()
    next_row, next_column, size = 1, 0, 0
    for _, element in iterparse(archive.open("content.xml")):
        hidden = element.get(f"{_TABLE}visibility") in ("collapse", "filter")
        if element.tag == f"{_STYLE}style":
            if any(part.get(f"{_TABLE}display") == "false" for part in element):
                hidden_styles.add(element.get(f"{_STYLE}name"))
        elif element.tag == f"{_TABLE}table-column":
            first, next_column = next_column, next_column + _count(element, "columns-repeated")
            if hidden:
                sheet.hidden_columns.update(range(first, min(next_column, 2**14)))
        elif element.tag == f"{_TABLE}table-row":
            first, next_row = next_row, next_row + _count(element, "rows-repeated")
            # The empty rest of a sheet is stored as one row, repeated a million times.
            if cells := _ods_row(element, first, sheet):
                size += first - len(rows) + len(cells) * (next_row - first)
                if size > MAX_ODS_CELLS:
                    raise ValueError(f"it has over {MAX_ODS_CELLS:,} cells")
                rows += [[]] * (first - 1 - len(rows)) + [cells] * (next_row - first)
                if hidden:
                    sheet.hidden_rows.update(range(first, next_row))
            element.clear()
        elif element.tag == f"{_TABLE}table":
            sheet.rows, sheet.title = iter(rows), element.get(f"{_TABLE}name") or "Sheet"
            if element.get(f"{_TABLE}style-name") not in hidden_styles:
                yield sheet
            sheet, rows, next_row, next_column = Sheet(), [], 1, 0


def _ods_row(row: Element, number: int, sheet: Sheet) -> list[str]:
    cells, column = list[str](), 0
    for cell in row:
        first, column = column, column + _count(cell, "columns-repeated")
        if (height := _count(cell, "rows-spanned")) > 1:
            sheet.merges[number][first] = number + height - 1
        if text := _ods_text(cell):
            if column > 2**14:
                raise ValueError("a row is wider than a sheet can be")
            cells += [""] * (first - len(cells)) + [text] * (column - first)
    return cells


def _count(element: Element, what: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{what}", 1)), 1)


def _ods_text(cell: Element) -> str:
    paragraphs = cell.findall(f"{_TEXT}p")
    for space in cell.iter(f"{_TEXT}s"):
        space.text = " " * min(int(space.get(f"{_TEXT}c", 1)), 255)
    shown = "\n".join("".join(paragraph.itertext()) for paragraph in paragraphs)
    kind, value = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_OFFICE}value")
    if kind == "date":
        return f"{cell.get(f'{_OFFICE}date-value', '')[:10]} 00:00:00"
    if value and kind in ("float", "percentage", "currency") and not re.match(r"#\w|Err:", shown):
        zeros = "0" * len(shown) if shown.isdigit() else ""
        return _shown_text(float(value), "%" if kind == "percentage" else zeros)
    if cell.get(f"{_TABLE}formula") and not kind and not paragraphs:
        return UNCALCULATED
    return shown or cell.get(f"{_OFFICE}string-value") or cell.get(f"{_OFFICE}boolean-value", "")


def _shown_text(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).replace("_x000D_", "\r")  # An escape that openpyxl leaves in the text.
    if "%" in number_format and "%" in _LITERALS.sub("", number_format):
        return f"{value * 100:.12g}%"
    if value == int(value):
        whole = value if isinstance(value, int) else int(Decimal(f"{value:.15g}"))
        # An id shown as 007 is stored as 7 with the format 000.
        return str(whole).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return repr(value)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # No reader has one error type for a damaged file.
        advice = "Save it again, without a password"
        raise CohortError(f"{path}: not a readable workbook ({error}). {advice}.") from error
