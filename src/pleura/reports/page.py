"""The report: one HTML page that needs no other file."""

from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from pleura.cohorts.spelling import encodable
from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.resampling import RESAMPLES
from pleura.evaluation.results import Evaluation
from pleura.models.card import NOTICE
from pleura.models.prediction import percent
from pleura.reports import plots, privacy, sections, wording


def render_report(evaluation: Evaluation) -> str:
    """The page to pass on. It has row numbers in place of paths and ids, and no scan's pixels."""
    return _render("report.html", evaluation)


def render_private_page(evaluation: Evaluation) -> str:
    """The worst mistakes and the scans that the report numbers, with pictures, paths and ids."""
    return _render("private.html", evaluation)


def _render(template: str, evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader("pleura.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"plots": plots, "sections": sections, "wording": wording}
    environment.globals["privacy"] = privacy
    environment.filters |= {"percent": percent, "number": evaluation.study.number}
    page = environment.get_template(template).render(
        evaluation=evaluation,
        roster=evaluation.study.roster,
        classes=evaluation.study.roster.classes,
        testing=describe_test(evaluation.study),
        number=evaluation.study.number,
        resamples=RESAMPLES,
        versions=software_versions(),
        today=date.today().isoformat(),
        notice=NOTICE,
    )
    return encodable(page)
