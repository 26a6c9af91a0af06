"""The commands that check a saved model on a clinic's own scans, and adapt it to them."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.study import model_files, save_with_reports
from pleura.apps.command.terminal import say, warn
from pleura.outputs import check_free


def validate(
    context: typer.Context,
    model_name: shared.Model,
    data: shared.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the report and its tables.")
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[FINDING=]COLUMN",
            help="A reader's or another tool's answers to compare.",
        ),
    ] = None,
    by: shared.By = None,
    prevalence: shared.Prevalence = None,
    label: shared.Label = None,
    merge: shared.Merge = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    stress: shared.Stress = None,
    skip_bad: shared.SkipBad = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Test a saved model on your own labelled scans. Without labels, report drift."""
    from pleura.reports.result import result_files

    check_free(result_files(output, biomarkers=False) if output else [], force=force)
    result = pleura.validate(model_name, data, against=against or (), **_options(context))
    read = result.evaluation.intake if isinstance(result, pleura.Result) else result.drift
    warn(*read.cohort.notes)
    say(json.dumps(result.metrics) if as_json else repr(result))
    if output:
        result.save(output, force=force)
        warn(f"Wrote {output / 'report.html'} and its tables")


def adapt(
    context: typer.Context,
    model_name: shared.Model,
    data: shared.Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model: NAME.pleura.")],
    sensitivity: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Set the threshold to find this share.")
    ] = None,
    about: Annotated[str, typer.Option(metavar="TEXT", help="Words for the card.")] = "",
    by: shared.By = None,
    prevalence: shared.Prevalence = None,
    label: shared.Label = None,
    merge: shared.Merge = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    stress: shared.Stress = None,
    skip_bad: shared.SkipBad = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Refit a saved model to your own labelled scans, and save it with its report."""
    check_free(written := model_files(output), force=force)
    options = _options(context)
    model = pleura.adapt(model_name, data, sensitivity=sensitivity, about=about, **options)
    result = save_with_reports(model, output, force=force)
    warn(*result.evaluation.intake.cohort.notes)
    say(json.dumps(result.metrics) if as_json else repr(result))
    warn(f"Wrote {', '.join(map(str, written))}")


def _options(context: typer.Context) -> dict[str, Any]:
    from pleura.api import ValidationOptions
    from pleura.recipes.registry import parse_assignments

    options = shared.keywords(context, ValidationOptions.__optional_keys__)
    return options | {"merge": parse_assignments(options["merge"] or [], "--merge")}
