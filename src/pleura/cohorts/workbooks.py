"""An XLSX workbook's sheets as rows of text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from pleura.errors import CohortError

MAX_UNPACKED_BYTES = 2**30
# In a number format, what is shown as it is: quoted or escaped text, and marks that only pad.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')


def worksheets(path: Path, content: bytes) -> dict[str, Iterator[list[str]]]:
    """The visible sheets, by title."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # openpyxl has no one error type for a damaged file
        raise _unreadable(path, error) from error
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: _rows(path, sheet, archive) for sheet in visible}


def _rows(path: Path, sheet: Any, archive: zipfile.ZipFile) -> Iterator[list[str]]:
    """A cell that is merged downwards gives its text to each row that it spans."""
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    try:
        merges = _merges_by_first_row(archive.read(sheet._worksheet_path))
        spanning: dict[int, tuple[int, str]] = {}
        for number, cells in enumerate(sheet.iter_rows(), 1):
            row = {
                at: _shown_text(cell.value, cell.number_format or "")
                for at, cell in enumerate(cells)
            }
            spanning |= {at: (last, row.get(at, "")) for at, last in merges.get(number, ())}
            if any(row.values()):
                row |= {at: text for at, (last, text) in spanning.items() if number <= last}
            yield [row.get(at, "") for at in range(max(row, default=-1) + 1)]
    except Exception as error:
        raise _unreadable(path, error) from error


def _merges_by_first_row(markup: bytes) -> dict[int, list[tuple[int, int]]]:
    """Each merge's column and last row. openpyxl tells them only if it loads every cell."""
    merges = defaultdict(list)
    for reference in re.findall(rb"""mergeCell\s+ref=["']([A-Z\d:]+)""", markup):
        column, first, _, last = range_boundaries(reference.decode())
        merges[first].append((column - 1, last))
    return merges


def _shown_text(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).replace("_x000D_", "\r")  # An escape that openpyxl leaves in the text.
    if "%" in number_format and "%" in _LITERALS.sub("", number_format):
        return f"{value * 100:.12g}%"
    if value == int(value):
        # An id shown as 007 is stored as 7 with the format 000.
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return repr(value)


def _unreadable(path: Path, error: Exception) -> CohortError:
    return CohortError(f"{path}: not a readable XLSX workbook ({error}). Save it again.")
