"""A manifest's rows to entries, each with its own problems."""

from collections.abc import Mapping
from pathlib import Path

from pleura.cohorts.clinical import read_clinical
from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.cohorts.paths import PathFinder
from pleura.cohorts.spelling import folded, is_missing, unified, zone_key
from pleura.cohorts.table import Table
from pleura.errors import ScanError
from pleura.scans.finding import is_collection, locate_scans

NOT_FOUND = "no such file"


def manifest_entries(
    table: Table,
    folder: Path,
    *,
    columns: Mapping[str, int | None],
    clinical: Mapping[str, ClinicalKind],
) -> list[Entry]:
    """`columns` says which column fills each text field of an entry."""
    texts = {
        field: unified(
            ["" if is_missing(cell) else cell for cell in table.cells(column)],
            zone_key if field == "zone" else folded,
        )
        for field, column in columns.items()
    }
    names, masks = table.cells(table.require("path")), table.cells(table.find("mask"))
    finder = PathFinder(folder, [*names, *masks])
    rows = zip(table.rows.items(), names, masks, read_clinical(table, clinical), strict=True)
    entries = []
    for index, ((number, cells), name, mask, (values, problems)) in enumerate(rows):
        path = finder.find(name)
        if path is None:
            problems.insert(0, NOT_FOUND if name else "no path")
        series = _series(path, problems) if path and is_collection(path) else ()
        if table.separator and len(cells) > len(table.headers):
            problems.append(
                f"has {len(cells)} cells under {len(table.headers)} headers; "
                f"put quotes around a value that holds {table.separator!r}"
            )
        text = {field: column[index] for field, column in texts.items()}
        entries.append(
            Entry(
                name=name,
                path=path or folder / name,
                series=series,
                row=number,
                label=text.get("label", ""),
                subject=text.get("subject", ""),
                group=text.get("group", ""),
                source=text.get("source", ""),
                zone=text.get("zone", ""),
                mask=None if is_missing(mask) else finder.find(mask) or folder / mask,
                clinical=values,
                problems=tuple(problems),
            )
        )
    return entries


def _series(folder: Path, problems: list[str]) -> tuple[Path, ...]:
    """The files of the one scan that a row's folder must hold."""
    try:
        scans = locate_scans(folder)
    except ScanError as error:
        problems.append(error.reason)
        return ()
    if len(scans) != 1:
        problems.append(f"a folder of {len(scans)} scans; a row names one file or one series")
    return scans[0].files if scans else ()
