"""A CSV, TSV or XLSX file to rows of text."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pleura.errors import CohortError

MAX_BYTES = 256 * 2**20
MAX_COLUMNS = 2_000
SEPARATORS = ",;\t|"
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: a worksheet, or its text cut at one separator."""

    rows: Iterator[list[str]]
    title: str = ""
    separator: str = ""


def read_sheets(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise CohortError(f"{path}: no such file or folder.")
    if path.stat().st_size > MAX_BYTES:
        raise CohortError(f"{path}: a manifest may be at most {MAX_BYTES // 2**20} MB.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CohortError(f"{path}: {error.strerror}.") from error
    if content.startswith(_OLD_EXCEL_SIGNATURE):
        raise CohortError(f"{path}: an old or password-protected workbook. Save it as XLSX or CSV.")
    if content.startswith(_ZIP_SIGNATURE):
        from pleura.cohorts.workbooks import worksheets

        return [Sheet(rows, title) for title, rows in worksheets(path, content).items()]
    return _text_sheets(path, content)


def _text_sheets(path: Path, content: bytes) -> list[Sheet]:
    from ftfy import guess_bytes

    try:
        # UTF-16, UTF-8 or Windows-1252: the encodings in which Excel saves text.
        text = guess_bytes(content)[0].removeprefix("\ufeff")
    except UnicodeError as error:
        raise CohortError(f"{path}: not a table. Save it as CSV (UTF-8) or XLSX.") from error
    return [Sheet(_text_rows(path, text, mark), separator=mark) for mark in SEPARATORS]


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
