"""A manifest's rows to entries, each with its own problems."""

from collections.abc import Mapping
from pathlib import Path

from pleura.cohorts.clinical import read_clinical
from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.cohorts.paths import PathFinder
from pleura.cohorts.spelling import is_missing, unified
from pleura.cohorts.table import Table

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
        field: unified(["" if is_missing(cell) else cell for cell in table.cells(column)])
        for field, column in columns.items()
    }
    finder = PathFinder(folder)
    rows = zip(
        table.rows.items(),
        table.cells(table.require("path")),
        read_clinical(table, clinical),
        strict=True,
    )
    entries = []
    for index, ((number, cells), name, (values, problems)) in enumerate(rows):
        path = finder.find(name)
        if path is None:
            problems.insert(0, NOT_FOUND if name else "no path")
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
                row=number,
                label=text.get("label", ""),
                subject=text.get("subject", ""),
                group=text.get("group", ""),
                source=text.get("source", ""),
                zone=text.get("zone", ""),
                clinical=values,
                problems=tuple(problems),
            )
        )
    return entries
