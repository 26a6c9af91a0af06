"""The report: one HTML page that needs no other file."""

from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from pleura.cohorts.spelling import encodable
from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.resampling import RESAMPLES
from pleura.evaluation.results import Evaluation
from pleura.models.card import NOTICE
from pleura.models.prediction import percent
from pleura.reports import audit_records, mistakes, plots, sections, wording
from pleura.reports.discretion import discreet_failures


def render_report(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader("pleura.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"plots": plots, "sections": sections, "wording": wording}
    environment.globals |= {"audit_records": audit_records, "mistakes": mistakes}
    environment.filters["percent"] = percent
    page = environment.get_template("report.html").render(
        evaluation=evaluation,
        roster=evaluation.study.roster,
        classes=evaluation.study.roster.classes,
        testing=describe_test(evaluation.study),
        failures=discreet_failures(evaluation.study.skipped, evaluation.study.roster),
        resamples=RESAMPLES,
        versions=software_versions(),
        today=date.today().isoformat(),
        notice=NOTICE,
    )
    return encodable(page)
