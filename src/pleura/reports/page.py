"""The report and the private page: HTML that needs no other file."""

import math
import re
from dataclasses import dataclass
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from pleura.audits.data import duplicate_sets
from pleura.cohorts.spelling import encodable
from pleura.evaluation.bootstrap import RESAMPLES
from pleura.models.card import NOTICE
from pleura.reports import paper, plots, privacy, sections, wording
from pleura.reports.encoding import data_url
from pleura.study import Study, software_versions


@dataclass(frozen=True)
class Page:
    """A page, and the text of its plots and tables by file name."""

    html: str
    files: dict[str, str]


def render(template: str, study: Study) -> Page:
    """Render `report.html` or `private.html`.

    The report has row numbers in place of paths and ids, and no pixels of any scan. The private
    page shows the worst mistakes, and names the scans that the report numbers.
    """
    files: dict[str, str] = {}

    def keep(pattern: str, name: str, content: str) -> str:
        stem = "-".join(re.findall("[a-z0-9]+", name.lower()))[:60]
        path, number = pattern.format(stem), 1
        while path in files:
            path = pattern.format(f"{stem}-{(number := number + 1)}")
        files[path] = content
        return path

    environment = templates()
    environment.globals |= {"paper": paper, "plots": plots, "privacy": privacy, "keep": keep}
    environment.globals |= {"sections": sections, "wording": wording}
    environment.filters |= {"number": study.intake.number, "styled": _styled}
    environment.filters["svg_url"] = lambda svg: data_url(svg.encode(), "svg+xml")
    page = environment.get_template(template).render(
        study=study,
        roster=study.roster,
        classes=study.roster.classes,
        duplicates=duplicate_sets(study.roster),
        resamples=RESAMPLES,
        versions=software_versions(),
    )
    return Page(wording.isolated(encodable(page)), files)


def templates() -> Environment:
    """The pages' templates, which escape every value."""
    environment = Environment(
        loader=PackageLoader("pleura.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Each page is rendered once, so folding constants only costs time.
    )
    environment.globals |= {"today": date.today().isoformat(), "notice": NOTICE}
    return environment


def _styled(number: float, style: str) -> str:
    return "∞" if math.isinf(number) else style % number
