"""A manifest that is made from a folder, and then changed a few cells at a time."""

import csv
import io
import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pleura.apps.durable import sync
from pleura.cohorts.cohort import Entry
from pleura.cohorts.loading import find_manifest, folder_entries, load_inputs
from pleura.cohorts.spelling import encodable, folded, header_key
from pleura.cohorts.subjects import SubjectRule
from pleura.cohorts.table import cell_text, raw_rows, read_table
from pleura.errors import CohortError, PleuraError, ScanError, UsageError
from pleura.outputs import written_whole
from pleura.scans.scan import Modality
from pleura.scans.source import Source, identify_file

Cells = dict[str, str]
"""Text by the name of its column."""
FORMULA_SIGNS = ("=", "+", "-", "@")

_ROLES = ("path", "label", "subject", "zone")
_WRITE_TRIES, _LOCK_SECONDS = 6, 10
_PATIENT = re.compile(r"(?i)(?<![a-z])(patient|pat|pt|p|subject|subj|sub|case|baby|id)[ _-]?\d+")
_ZONE = re.compile(r"(?i)(?<![a-z0-9])([lr])[ _-]?([1-9])(?![a-z0-9])")
_NOT_A_PATIENT = re.compile(
    r"(?i)(?<![a-z])(clip|cine|loop|vid(eo)?|im(g|age)?|scan|frame|series|study|exam|visit|day"
    r"|zone|covid|[lr])[ _-]?\d+"
)
_DATE = re.compile(r"(19|20)\d\d[ ._-]?[01]\d[ ._-]?[0-3]\d|\d\d?[ ._-]\d\d?[ ._-](19|20)\d\d")
_DESCRIPTIONS = ["SeriesDescription", "ImageComments", "ViewName", "ProtocolName"]


class ConflictError(PleuraError):
    """The cells are no longer what the page showed."""


class Sheet:
    """A manifest that several tabs, servers and a spreadsheet can edit without losing work.

    Each change rereads the file under a lock, and has reached the disk when it returns.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._guard, self._content = path, threading.Lock(), b""
        self._load()

    def read(self, columns: Sequence[str]) -> dict[str, Cells]:
        """These columns of every row, by its path. A column that is not there is empty."""
        with self._locked():
            return {name: self._cells(row, columns) for name, row in self._rows.items()}

    def change(self, name: str, cells: Cells, seen: Cells) -> None:
        """Set cells of the row whose path is `name`, if they still hold what was `seen`."""
        with self._locked():
            if name not in self._rows:
                raise ConflictError(f"This scan is no longer listed in {self.path.name}.")
            now = self._cells(self._rows[name], list(cells))
            if now == cells:  # It was saved, but the reply was lost.
                return
            if any(now[column] != seen.get(column, "") for column in cells):
                raise ConflictError(
                    "This scan was changed elsewhere, so your answer was not saved. "
                    "The page now shows that change. Answer again to replace it."
                )
            self._set(self._rows[name], cells)
            self._save()

    def extend(self, rows: Sequence[Cells]) -> None:
        """Add rows under the last scan."""
        with self._locked():
            added: list[list[str]] = [[] for _ in rows]
            for row, cells in zip(added, rows, strict=True):
                self._set(row, cells)
            self._grid[self._end : self._end] = added
            self._save()
            self._content = b""

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """SQLite's lock works on every system, and ends with the process however that ends."""
        lock = self.path.with_name(f".{self.path.name}.lock")
        try:
            with self._guard, closing(sqlite3.connect(lock, timeout=_LOCK_SECONDS)) as claim:
                claim.execute("BEGIN EXCLUSIVE")
                if self.path.read_bytes() != self._content:
                    self._load()
                yield
        except (OSError, sqlite3.Error) as error:
            raise PleuraError(f"{self.path} cannot be read or changed: {error}.") from error

    def _load(self) -> None:
        self._content, content = b"", self.path.read_bytes()
        self._table = table = read_table(self.path)
        self._grid = raw_rows(self.path, table.separator)
        self._header, self._end = self._grid[table.header_row - 1], max(table.rows)
        self._places: dict[str, int | None] = {}
        self._rows: dict[str, list[str]] = {}
        for number, name in zip(table.rows, table.cells(table.require("path")), strict=True):
            if name in self._rows or not name:
                raise CohortError(f"{self.path}: row {number} has no path, or repeats one.")
            if len(table.rows[number]) > len(table.headers):
                raise CohortError(
                    f"{self.path}: row {number} has more cells than there are headers."
                )
            self._rows[name] = self._grid[number - 1]
        self._content = content

    def _place(self, column: str) -> int | None:
        if column not in self._places:
            named = column in _ROLES or header_key(column) in map(header_key, self._table.headers)
            place = self._table.find(column) if named else None
            self._table.checked_cells(place)
            self._places[column] = place
        return self._places[column]

    def _cells(self, row: list[str], columns: Sequence[str]) -> Cells:
        places = zip(columns, map(self._place, columns), strict=True)
        return {
            name: "" if at is None or at >= len(row) else cell_text(row[at]) for name, at in places
        }

    def _set(self, row: list[str], cells: Cells) -> None:
        self._content = b""  # Until it is saved, what is in memory is not what is in the file.
        for column, text in cells.items():
            if (place := self._place(column)) is None:
                if not text:
                    continue
                place = self._places[column] = len(self._header)
                self._header.append(column)
            row += [""] * (place + 1 - len(row))
            row[place] = text

    def _save(self) -> None:
        for row in self._rows.values():
            row += [""] * (len(self._header) - len(row))
        self._content = _write(self.path, self._grid, self._table.separator, force=True)


def open_sheet(
    data: Path,
    rule: SubjectRule,
    modality: Modality | None,
    classes: Mapping[str, Sequence[str]],
    *,
    add_new: bool = False,
) -> Sheet:
    """The manifest that `data` is or holds, made if there is none. A workbook is copied to CSV.

    `classes` has the choices of each column to fill in. A class folder gives its scans a label.
    """
    manifest = find_manifest(data)
    if manifest is None:
        if not data.is_dir():
            raise UsageError(f"{data} is neither a folder nor a manifest.")
        rows = _suggested(folder_entries(data, modality), data, rule, classes)
        grid = [list(rows[0]), *(list(row.values()) for row in rows)]
        _write(manifest := data / "manifest.csv", grid, ",", force=False)
        return Sheet(manifest)
    if not (table := read_table(manifest)).separator:
        if (copy := manifest.with_suffix(".csv")).exists():
            raise UsageError(f"Labels are saved as CSV, and {copy} is already there. Give that.")
        _write(manifest := copy, [table.headers, *table.rows.values()], ",", force=False)
    sheet = Sheet(manifest)
    if add_new:
        entries = load_inputs(manifest, modality=modality).entries
        listed = {file.resolve() for e in entries for file in (e.path, *e.series, e.mask) if file}
        found = folder_entries(manifest.parent, modality)
        new = [e for e in found if listed.isdisjoint(f.resolve() for f in (e.path, *e.series))]
        sheet.extend(_suggested(new, manifest.parent, rule, classes))
    return sheet


def suggested_patient(path: str) -> str:
    """The patient that a relative path seems to name, or nothing.

    >>> [suggested_patient(path) for path in ("a/Pt_12_L1.mp4", "031/b.avi", "nb-7-day2-R3.mov")]
    ['Pt_12', '031', 'nb-7']
    """
    *folders, name = path.split("/")
    if named := _PATIENT.search(path):
        return named[0]
    # Only the first number counts. A later one may be the visit, and would split a patient.
    zone = _ZONE.search(name)
    for text in (*folders, name[: zone.start()] if zone else ""):
        plain = _NOT_A_PATIENT.sub("", _DATE.sub("", text))
        if numbered := re.search(r"[^\W_]\D*?\d+|\d", plain):
            return numbered[0]
    return ""


def _suggested_zone(entry: Entry, path: str) -> str:
    texts = path.split("/")[::-1]
    if not _ZONE.search(path) and identify_file(first := entry.location.files[0]) == "DICOM":
        from pydicom import dcmread

        with suppress(ScanError), Source.from_file(str(first)).opened() as stream:
            header = dcmread(stream, stop_before_pixels=True, force=True)
            texts = [str(header.get(keyword, "")) for keyword in _DESCRIPTIONS]
    zone = next(filter(None, map(_ZONE.search, texts)), None)
    return f"{zone[1].upper()}{zone[2]}" if zone else ""


def _suggested(
    entries: Sequence[Entry], folder: Path, rule: SubjectRule, classes: Mapping[str, Sequence[str]]
) -> list[Cells]:
    rows = []
    for entry in rule.apply(entries):
        try:
            path = encodable(Path(os.path.relpath(entry.path, folder)).as_posix())
        except ValueError:  # On Windows, no relative path leads to another drive.
            path = encodable(entry.path.absolute().as_posix())
        subject = entry.subject or ("" if rule.pattern else suggested_patient(path))
        path = f"./{path}" if path.startswith((*FORMULA_SIGNS, " ")) else path
        row = {"path": path, "subject": path if rule.each_file else subject.lstrip("=+-@")}
        row["zone"] = _suggested_zone(entry, path)
        for column, choices in classes.items():
            row[column] = next((one for one in choices if folded(one) == folded(entry.label)), "")
        rows.append(row)
    return rows


def _write(path: Path, grid: Sequence[Sequence[str]], separator: str, *, force: bool) -> bytes:
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(grid)
    content = text.getvalue().encode("utf-8-sig")  # Without the mark, Excel garbles accents.
    for tries_left in reversed(range(_WRITE_TRIES)):
        try:
            with written_whole(path.resolve(), force=force) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            break
        except PleuraError as error:
            # On Windows a file cannot be replaced while a virus scanner or a spreadsheet has it.
            if not (tries_left and isinstance(error.__cause__, PermissionError)):
                raise
            time.sleep(0.1)
    sync(path.parent)
    return content
