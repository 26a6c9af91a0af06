"""What `pleura.validate` returns for scans that have no labels."""

import json
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pleura.audits.drift import Drift, Shift
from pleura.cohorts.loading import StrPath
from pleura.cohorts.spelling import encodable
from pleura.outputs import write_files
from pleura.reports.tables import csv_lines

if TYPE_CHECKING:
    import pandas as pd


class DriftResult:
    """A report of drift as text, data and a page."""

    def __init__(self, drift: Drift) -> None:
        self.drift = drift

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        drift = self.drift
        return {
            "drifted": bool(drift.drifted),
            "scans": len(drift.answers),
            "shares": list(map(asdict, drift.shares)),
            "scores": list(map(asdict, drift.scores)),
            "features": drift.features,
            "unanswered": drift.refusals,
        }

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        """The content of predictions.csv."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    @cached_property
    def html(self) -> str:
        """The content of report.html. It names no file or patient."""
        from pleura.reports.page import templates  # It loads Matplotlib.

        page = templates().get_template("drift.html")
        return encodable(page.render(drift=self.drift, verdict=self._verdict(), rows=self._table()))

    def save(self, folder: StrPath, *, force: bool = False) -> None:
        """Write the report, predictions.csv and metrics.json."""
        texts = {
            "report.html": self.html,
            "predictions.csv": "".join(csv_lines(self._rows())),
            "metrics.json": json.dumps(self.metrics, indent=1),
        }
        files = {Path(folder, name): text.encode() for name, text in texts.items()}
        write_files(files, force=force)

    def __repr__(self) -> str:
        rows, drift = [("", "Here", "Training", ""), *self._table()], self.drift
        width = max(len(row[0]) for row in rows) + 2
        lines = [f"{a:<{width}}{b:<10}{c:<10}{d}".rstrip() for a, b, c, d in rows]
        if drift.features:
            named = "; ".join(f"{words} ({size:.1f})" for words, size in drift.features.items())
            lines += ["", f"What differs most, in standard deviations: {named}."]
        if drift.refusals:
            named = ", ".join(f"{code} {count}" for code, count in drift.refusals.items())
            lines.append(f"Scans with no answer, by reason: {named}.")
        return "\n".join([self._verdict(), "", *lines])

    def _rows(self) -> list[dict[str, Any]]:
        return [answer.row(self.drift.model.classes) for answer in self.drift.answers]

    def _verdict(self) -> str:
        drift = self.drift
        found = "differ clearly" if drift.drifted else "do not differ clearly"
        return (
            f"The answers of {drift.model.name} for these {len(drift.answers):,} scans {found} "
            "from those at its training site. The scans have no labels, so this does not show "
            "whether the answers are right: another mix of patients moves the scores too."
        )

    def _table(self) -> list[tuple[str, str, str, str]]:
        def row(title: str, shift: Shift, style: str) -> tuple[str, str, str, str]:
            usual = "unknown" if shift.training is None else f"{shift.training:{style}}"
            return title, f"{shift.here:{style}}", usual, "drifted" if shift.drifted else ""

        of = "probability of " if self.drift.model.classes else ""
        return [row(f"Scans that are {one.name}", one, ".0%") for one in self.drift.shares] + [
            row(f"Median {of}{one.name}", one, ".2f") for one in self.drift.scores
        ]
