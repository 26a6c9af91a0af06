"""`pleura predict`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.outputs import check_free, check_suffix, written_whole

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
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.subjects import SubjectRule
    from pleura.models.prediction import Status
    from pleura.reports.tables import csv_lines

    if output:
        check_suffix(output, ".csv")
        check_free([output], force=force)
    model = pleura.load_model(model_name)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_inputs(inputs, clinical=model.clinical, rule=rule)
    # Results that scroll past on the screen are their own progress bar.
    on_screen = sys.stdout.isatty() and (as_json or not output)
    answers = model.predict_each(
        cohort,
        modality=modality,
        jobs=jobs,
        cluster=cluster,
        cache=not no_cache,
        progress=not on_screen,
    )
    failed = []

    def rows() -> Iterator[dict[str, str | float | None]]:
        for answer in answers:
            if answer.status == Status.ERROR:
                failed.append(answer)
            row = answer.row(model.classes)
            if as_json or on_screen:
                say(json.dumps(row) if as_json else in_words(answer))
            yield row

    if output:
        with written_whole(output, force=force) as draft, draft.open("wb") as file:
            file.writelines(line.encode() for line in csv_lines(rows()))
        warn(f"Wrote {output}")
    else:
        for line in csv_lines(rows()):
            if not (as_json or on_screen):
                say(line.removesuffix("\n"))
    for answer in [] if on_screen else failed:
        warn(in_words(answer))
    warn(model.card.notice)
    raise typer.Exit(1 if failed else 0)


def in_words(answer: "Prediction") -> str:
    return f"{answer.path}: {answer.in_words()}"
