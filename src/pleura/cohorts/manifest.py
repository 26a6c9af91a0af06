"""A manifest's rows to entries, each with its own problems."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from pleura.cohorts.clinical import read_clinical
from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.cohorts.numbers import decimal_mark, parse_number
from pleura.cohorts.selection import BOXES_COLUMN, FRAMES_COLUMN, parse_boxes, parse_frames
from pleura.cohorts.spelling import folded, header_key, is_missing, is_unrecorded, unified, zone_key
from pleura.cohorts.table import Table
from pleura.cohorts.targets import well_class
from pleura.errors import Message, ScanError
from pleura.scans.archives import find_in_zip
from pleura.scans.finding import is_collection, locate_scans, marked_slice
from pleura.scans.scan import Modality

NOT_FOUND = Message("not_listed_file", "no such file")
MAX_PATH_LENGTH = 4096
_YES = "1 1.0 1,0 y yes true t x + present positive pos ja wahr oui vrai si sí sim verdadero 是"
_NO = "0 0.0 0,0 n no false f absent negative neg nein falsch non faux não nao falso 否"
YES_OR_NO = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_NO_ID = re.compile(
    r"anon(ym(ous|i[sz]ed)?)?|unknown|unk|missing|none|n/k|tb[cd]|no id|redacted|\?+"
)


def manifest_entries(
    table: Table,
    folder: Path,
    *,
    columns: Mapping[str, int | None],
    clinical: Mapping[str, ClinicalKind],
    modality: Modality | None = None,
    in_memory: Mapping[int, Entry] | None = None,
) -> list[Entry]:
    """`columns` says which column fills each text field. `in_memory` has scans by their row."""
    texts = {field: _texts(table, field, column) for field, column in columns.items()}
    names = table.sound_cells(table.require("path"), ids=True)
    masks = table.sound_cells(table.find("mask"))
    chosen = table.sound_cells(table.find(FRAMES_COLUMN), names=True)
    boxed = table.sound_cells(table.find(BOXES_COLUMN))
    for name in clinical:
        table.sound_cells(table.find(name), names=True)
    finder = PathFinder(folder, [*names, *masks])
    rows = zip(table.rows.items(), names, masks, read_clinical(table, clinical), strict=True)
    entries = []
    for index, ((number, cells), name, mask, (values, problems)) in enumerate(rows):
        held = (in_memory or {}).get(number)
        path = held.path if held else finder.find(name)
        problems += held.problems if held else ()
        if path is None:
            problems.insert(0, NOT_FOUND if name else "no path")
        series = (
            _series(path, modality, problems) if path and not held and is_collection(path) else ()
        )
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
        text = {field: column[index] for field, column in texts.items()}
        entries.append(
            Entry(
                name=name,
                path=path or folder / name,
                series=series,
                row=number,
                scan=held.scan if held else None,
                label=text.get("label", ""),
                subject=text.get("subject", ""),
                group=text.get("group", ""),
                source=text.get("source", ""),
                zone=text.get("zone", ""),
                mask=None if is_missing(mask) else finder.find(mask) or folder / mask,
                frames=frames,
                overlays=overlays,
                clinical=values,
                problems=tuple(problems),
            )
        )
    return entries


def with_findings(entries: Sequence[Entry], table: Table, names: Sequence[str]) -> list[Entry]:
    """The entries with a yes or a no for each finding. An empty cell is unknown, not no."""
    columns = {name: table.sound_cells(table.require(name, exact=True)) for name in names}
    labelled, signed = [], {name for name in names if "+" in columns[name]}
    for index, entry in enumerate(entries):
        cells = {name: column[index] for name, column in columns.items()}
        values = {
            name: YES_OR_NO[key] for name in names if (key := folded(cells[name])) in YES_OR_NO
        }
        problems = [
            f"{name} is {cell!r}; write yes or no, 1 or 0, or leave it empty if it is unknown"
            for name, cell in cells.items()
            if name not in values and not is_unrecorded(cell)
        ]
        dashes = [name for name in names if cells[name] == "-" and name in signed]
        values |= dict.fromkeys(dashes, 0.0)
        labelled.append(replace(with_values(entry, values), problems=(*entry.problems, *problems)))
    return labelled


def with_values(entry: Entry, findings: Mapping[str, float]) -> Entry:
    """The entry with these findings, and a label that lists those present."""
    present = ";".join(name for name in findings if findings[name])
    return replace(entry, label=present or ("none" if findings else "unknown"), values=findings)


def implied_findings(entries: Sequence[Entry], names: Sequence[str]) -> list[dict[str, float]]:
    """What each label says of these findings. One that no label names stays unknown.

    A label may list several. Beside a label that means no disease, every other is `abnormal`.
    """
    listed = [{header_key(part) for part in re.split("[;|]", one.label)} for one in entries]
    labels = sorted({entry.label for entry in entries} - {""})
    well = None if (code := well_class(labels)) is None else labels[code]
    for entry, keys in zip(entries, listed, strict=True):
        keys |= {"abnormal"} if well and entry.label not in ("", well) else set()
    named = [name for name in names if any(header_key(name) in keys for keys in listed)]
    return [
        {name: float(header_key(name) in keys) for name in named} if entry.label else {}
        for entry, keys in zip(entries, listed, strict=True)
    ]


def with_score(entries: Sequence[Entry], table: Table, name: str) -> list[Entry]:
    """The entries with the number in that column."""
    cells = table.sound_cells(table.require(name, exact=True), names=True)
    known = [cell for cell in cells if not is_unrecorded(cell)]
    mark, scored = (
        decimal_mark(known, table.separator, map(table.cells, range(len(table.headers)))),
        [],
    )
    for entry, cell in zip(entries, cells, strict=True):
        try:
            value = None if is_unrecorded(cell) else parse_number(cell, mark)
        except ValueError as error:
            entry = replace(entry, label=cell, problems=(*entry.problems, f"{name} {error}"))
        else:
            entry = entry if value is None else replace(entry, label=cell, values={name: value})
        scored.append(entry)
    return scored


def _texts(table: Table, field: str, column: int | None) -> list[str]:
    is_id = field in ("subject", "group")
    # The day of a visit is a fair group or source.
    cells = table.sound_cells(column, names=field not in ("group", "source"), ids=is_id)
    gaps = {cell for cell in set(cells) if is_missing(cell)}
    if field == "subject":
        gaps |= {cell for cell in set(cells) if _NO_ID.fullmatch(folded(cell))}
    key = zone_key if field == "zone" else folded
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
        # Unlike Path.exists, this does not raise on a name that is too long.
        if os.path.exists(marked_slice(self._folder / text) or self._folder / text):  # noqa: PTH110
            return self._folder / text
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
