"""`pleura signs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pleura.apps.command import options as shared
from pleura.apps.command.terminal import warn
from pleura.errors import listing

if TYPE_CHECKING:
    from pleura.models.signs import ScanSigns


def signs(
    inputs: shared.Inputs,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="FILE.csv.")] = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Measure A-lines, B-lines, lung sliding and other signs in ultrasound."""
    from pleura.apps.command.rows import RowOutput
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.subjects import SubjectRule
    from pleura.models.prediction import Status
    from pleura.models.signs import ScanSigns, signs_of
    from pleura.reports.sign_drawing import SIGNS_CAUTION

    rows = RowOutput(file=output, as_json=as_json, force=force)
    cohort = load_inputs(inputs, rule=SubjectRule(subject, subject_pattern, each_file_a_patient))
    statuses = rows.write(
        signs_of(cohort, modality=modality, jobs=jobs), ScanSigns.row, signs_in_words
    )
    for note in cohort.notes:
        warn(note)
    warn(f"For research only. {SIGNS_CAUTION}")
    raise typer.Exit(1 if statuses[Status.ERROR] else 0)


def signs_in_words(scan: "ScanSigns") -> str:
    if scan.signs is None:
        return f"{scan.path}: {scan.status}: {scan.reason}"
    words = scan.signs.in_words()
    if scan.patient_zones and scan.patient_zones > 1:
        words.append(f"Patient's sum: {scan.patient_grade_sum} over {scan.patient_zones} zones")
    return listing(scan.path, words)
