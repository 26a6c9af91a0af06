"""The report and the private page: HTML that needs no other file."""

from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from pleura.cohorts.spelling import encodable
from pleura.evaluation.bootstrap import RESAMPLES
from pleura.models.card import NOTICE
from pleura.reports import plots, privacy, sections, wording
from pleura.study import Study, software_versions


def render(template: str, study: Study) -> str:
    """`report.html` has row numbers in place of paths and ids, and no pixels of any scan.

    `private.html` has the worst mistakes and the scans that the report numbers.
    """
    environment = Environment(
        loader=PackageLoader("pleura.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = {"plots": plots, "privacy": privacy, "sections": sections, "wording": wording}
    environment.globals |= modules
    environment.filters["number"] = study.intake.number
    page = environment.get_template(template).render(
        study=study,
        roster=study.roster,
        classes=study.roster.classes,
        resamples=RESAMPLES,
        versions=software_versions(),
        today=date.today().isoformat(),
        notice=NOTICE,
    )
    return encodable(page)
