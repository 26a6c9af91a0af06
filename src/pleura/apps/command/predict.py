"""`pleura predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import warn

if TYPE_CHECKING:
    from pleura.models.prediction import Prediction


def predict(
    model_name: shared.Model,
    inputs: shared.Inputs,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="FILE.csv.")] = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Classify new scans with a model."""
    from pleura.apps.command.rows import RowOutput
    from pleura.apps.model_facts import limits_of
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.subjects import SubjectRule
    from pleura.models.prediction import Status

    rows = RowOutput(file=output, as_json=as_json, force=force)
    model = pleura.load_model(model_name)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_inputs(inputs, clinical=model.clinical, rule=rule, modality=model.modality)
    answers = model.predict_each(
        cohort,
        modality=modality,
        jobs=jobs,
        cluster=cluster,
        cache=not no_cache,
        progress=not rows.on_screen,  # Results that scroll past are their own progress bar.
    )
    statuses = rows.write(answers, lambda answer: answer.row(model.classes), in_words)
    for note in cohort.notes:
        warn(note)
    warn(limits_of(model.card))
    raise typer.Exit(1 if statuses[Status.ERROR] else 0)


def in_words(answer: "Prediction") -> str:
    return f"{answer.path}: {answer.in_words()}"
