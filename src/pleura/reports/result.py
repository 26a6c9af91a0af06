"""What `pleura.evaluate` returns."""

import html
import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pleura.cohorts.loading import StrPath
from pleura.errors import UsageError
from pleura.models.model import Model
from pleura.outputs import write_files
from pleura.reports.records import biomarker_rows, metrics_record, prediction_rows
from pleura.reports.tables import csv_lines
from pleura.reports.wording import summary
from pleura.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from pleura.reports.page import Page


def result_files(folder: Path, *, biomarkers: bool) -> list[Path]:
    """What `Result.save` writes, apart from the report's plots and tables."""
    names = ["report.html", "private.html", "predictions.csv", "metrics.json"]
    names += ["biomarkers.csv"] if biomarkers else []
    return [folder / name for name in names]


class Result:
    """An evaluation as text, data and a page. It shows itself in a notebook."""

    def __init__(self, evaluation: Study) -> None:
        self.evaluation = evaluation

    @classmethod
    def of(cls, model: Model) -> Self:
        """The evaluation that `pleura.train` ran for this model."""
        if model.evaluation is None:
            raise UsageError(
                "A model file keeps only the totals of its evaluation: see model.card."
            )
        return cls(model.evaluation)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return metrics_record(self.evaluation)

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        """The content of predictions.csv: each scan's answer from a fold that never saw it."""
        import pandas as pd

        return pd.DataFrame(prediction_rows(self.evaluation))

    @cached_property
    def biomarkers(self) -> "pd.DataFrame":
        """The content of biomarkers.csv: how each feature differs between the classes."""
        import pandas as pd

        return pd.DataFrame(biomarker_rows(self.evaluation))

    @property
    def html(self) -> str:
        """The content of report.html."""
        return self._page.html

    @cached_property
    def _page(self) -> "Page":
        from pleura.reports.page import render

        return render("report.html", self.evaluation)

    @cached_property
    def private_html(self) -> str:
        """The content of private.html, which shows patients' scans and names their files."""
        from pleura.reports.page import render

        return render("private.html", self.evaluation).html

    def save(self, folder: StrPath, *, biomarkers: bool = False, force: bool = False) -> None:
        """Write the report with its plots and tables, the private page, predictions and metrics."""
        contents = [
            self.html,
            self.private_html,
            "".join(csv_lines(prediction_rows(self.evaluation))),
            json.dumps(self.metrics, indent=1, allow_nan=False) + "\n",
        ]
        if biomarkers:
            contents.append("".join(csv_lines(biomarker_rows(self.evaluation))))
        paths = result_files(Path(folder), biomarkers=biomarkers)
        files = {Path(folder, name): text for name, text in self._page.files.items()}
        files |= zip(paths, contents, strict=True)
        earlier = paths[0].read_bytes() if force and paths[0].is_file() else b""
        write_files({path: text.encode() for path, text in files.items()}, force=force)
        # A plot or table of the report that was replaced would pass for one of this report's.
        for name in re.findall(rb'data-file="((?:plots|tables)/[a-z0-9-]+\.(?:svg|csv))"', earlier):
            if (stale := Path(folder, name.decode())) not in files:
                with suppress(OSError):
                    stale.unlink()

    def __repr__(self) -> str:
        return summary(self.evaluation)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        return (
            '<iframe title="Pleura report" sandbox style="width:100%;height:48rem;border:0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )
