"""A manifest's rows to entries, each with its own problems."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from pleura.cohorts.clinical import read_clinical
from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.cohorts.selection import BOXES_COLUMN, FRAMES_COLUMN, parse_boxes, parse_frames
from pleura.cohorts.spelling import folded, is_missing, unified, zone_key
from pleura.cohorts.table import Table, read_table
from pleura.errors import CohortError, Message, ScanError
from pleura.scans.archives import find_in_zip
from pleura.scans.finding import is_collection, locate_scans, series_first_slice
from pleura.scans.scan import Modality

NOT_FOUND = Message("not_listed_file", "no such file")
MAX_PATH_LENGTH = 4096
_YES = "1 1.0 1,0 y yes true t x + present positive pos ja wahr oui vrai si sí sim verdadero 是"
_NO = "0 0.0 0,0 n no false f absent negative neg nein falsch non faux não nao falso 否"
YES_OR_NO = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_NO_ID = re.compile(
    r"anon(ym(ous|i[sz]ed)?)?|unknown|unk|missing|none|n/k|tb[cd]|no id|redacted|\?+"
)


@dataclass(frozen=True)
class Manifest:
    """A table with a row for each scan."""

    table: Table
    folder: Path
    """Where relative paths start from."""
    in_memory: Mapping[int, Entry] = field(default_factory=dict)
    """By row number, the scans that a `DataFrame` holds in place of paths."""

    @classmethod
    def of_file(cls, path: Path) -> Self:
        """Read a text file or a workbook."""
        return cls(read_table(path), path.parent)

    @classmethod
    def of_frame(cls, frame: Any) -> Self:
        """From a `DataFrame`. Rows are numbered as they would be in a spreadsheet, from 2."""
        frame = frame.reset_index() if any(frame.index.names) else frame
        rows, in_memory, gaps = dict[int, list[str]](), {}, frame.isna().to_numpy()
        for number, cells in enumerate(frame.itertuples(index=False), 2):
            rows[number] = texts = []
            for cell, gap in zip(cells, gaps[number - 2], strict=True):
                if getattr(cell, "shape", ()) or hasattr(cell, "getbands"):
                    in_memory[number] = Entry.of(cell, number)
                    cell = in_memory[number].name
                whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
                texts.append("" if gap else str(int(cell) if whole else cell).strip())
        if not rows:
            raise CohortError("The DataFrame has no rows.")
        return cls(Table("The DataFrame", list(map(str, frame.columns)), rows), Path(), in_memory)

    def entries(
        self,
        columns: Mapping[str, int | None],
        clinical: Mapping[str, ClinicalKind],
        modality: Modality | None = None,
    ) -> list[Entry]:
        """An entry for each row. `columns` says which column fills each text field of `Entry`."""
        table, folder = self.table, self.folder
        texts = {role: _texts(table, role, column) for role, column in columns.items()}
        names = table.checked_cells(table.require("path"), ids=True)
        masks = table.checked_cells(table.find("mask"))
        chosen = table.checked_cells(table.find(FRAMES_COLUMN), names=True)
        boxed = table.checked_cells(table.find(BOXES_COLUMN))
        for name in clinical:
            table.checked_cells(table.find(name), names=True)  # Raises if the column is damaged.
        finder = PathFinder(folder, [*names, *masks])
        rows = zip(table.rows.items(), names, masks, read_clinical(table, clinical), strict=True)
        entries = []
        for index, ((number, cells), name, mask, (values, problems)) in enumerate(rows):
            held = self.in_memory.get(number)
            path = held.path if held else finder.find(name)
            problems += held.problems if held else ()
            if path is None:
                problems.insert(0, NOT_FOUND if name else "no path")
            is_series = path and not held and is_collection(path)
            series = _series(path, modality, problems) if path and is_series else ()
            if table.separator and len(cells) > len(table.headers):
                problems.append(
                    f"has {len(cells)} cells under {len(table.headers)} headers; "
                    f"put quotes around a value that holds {table.separator!r}"
                )
            try:
                frames, overlays = parse_frames(chosen[index]), parse_boxes(boxed[index])
            except ValueError as error:
                frames, overlays = (), ()
                problems.append(str(error))
            text: dict[str, Any] = {role: column[index] for role, column in texts.items()}
            entries.append(
                Entry(
                    name=name,
                    path=path or folder / name,
                    series=series,
                    row=number,
                    scan=held.scan if held else None,
                    mask=None if is_missing(mask) else finder.find(mask) or folder / mask,
                    frames=frames,
                    overlays=overlays,
                    clinical=values,
                    problems=tuple(problems),
                    **text,
                )
            )
        return entries


def _texts(table: Table, role: str, column: int | None) -> list[str]:
    is_id = role in ("subject", "group")
    # A date is not damage in a group or a source, which may be the day of a visit.
    cells = table.checked_cells(column, names=role not in ("group", "source"), ids=is_id)
    gaps = {cell for cell in set(cells) if is_missing(cell)}
    if role == "subject":
        gaps |= {cell for cell in set(cells) if _NO_ID.fullmatch(folded(cell))}
    key = zone_key if role == "zone" else folded
    return unified(["" if cell in gaps else cell for cell in cells], key)


def _series(folder: Path, modality: Modality | None, problems: list[str]) -> tuple[Path, ...]:
    """The files of the one scan that a row's folder must hold."""
    try:
        scans = locate_scans(folder, modality)
    except ScanError as error:
        problems.append(error.reason)
        return ()
    if len(scans) != 1:
        problems.append(f"a folder of {len(scans)} scans; a row names one file or one series")
    return scans[0].files if scans else ()


class PathFinder:
    """Looks for files from one folder, listing each folder on the way at most once."""

    def __init__(self, folder: Path, texts: Iterable[str]) -> None:
        self._folder = folder
        typed = (_windows_path(text) for text in texts if ":" in text[:4] or text[:2] == r"\\")
        folders = [[folded(part) for part in path.parts[1:-1]] for path in typed if path.drive]
        # Only what all rows share may be dropped, or two patients' 1.png could become one file.
        shared = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
        self._droppable = 1 + len(list(shared))
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, text: str) -> Path | None:
        """The file or folder that a cell names, however its slashes and letter case are typed."""
        if not text or len(text) > MAX_PATH_LENGTH:
            return None
        path = self._folder / text
        # Unlike Path.exists, this does not raise on a name that is too long.
        if os.path.exists(series_first_slice(path) or path):  # noqa: PTH110
            return path
        if ".zip" in text.lower():
            with suppress(ScanError):
                path = self._folder / text.replace("\\", "/")
                if (member := find_in_zip(path)) and (member.is_file or member.is_folder):
                    return path
        typed = _windows_path(text)
        if not typed.drive:
            start = Path("/") if typed.root else self._folder
            return self._walk(start, typed.parts[1:] if typed.root else typed.parts)
        # The folder was copied from another computer, so only the end of the path still holds.
        endings = (typed.parts[start:] for start in range(1, self._droppable + 1))
        return next(filter(None, (self._walk(self._folder, parts) for parts in endings)), None)

    def _walk(self, path: Path, parts: tuple[str, ...]) -> Path | None:
        for part in parts:
            names = [part] if part == ".." else self._listing(path).get(folded(part), [])
            if not names and part.isdecimal():  # A spreadsheet drops the zeros of a folder 007.
                padded = (part.zfill(width) for width in range(len(part) + 1, 21))
                names = [name for name in padded if name in self._listing(path)]
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path if parts else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            _, folders, files = next(os.walk(folder), ("", [], []))
            for name in (*folders, *files):
                self._listings[folder][folded(name)].append(name)
        return self._listings[folder]


def _windows_path(text: str) -> PureWindowsPath:
    return PureWindowsPath(text.strip('"'))  # Explorer's "Copy as path" adds the quotes.
