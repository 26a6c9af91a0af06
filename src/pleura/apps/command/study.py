"""`pleura evaluate` and `pleura train`, which differ only in what they write."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.errors import UsageError
from pleura.outputs import check_free, check_suffix, write_files


def study(
    context: typer.Context,
    data: shared.Data,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="For evaluate, a folder. For train, the model: NAME.pleura."
        ),
    ],
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="The method; see `pleura recipes`. Repeat it in evaluate to compare several.",
        ),
    ] = None,
    settings: shared.Settings = None,
    label: shared.Label = None,
    clinical: shared.Clinical = None,
    merge: shared.Merge = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    cv: shared.Scheme = None,
    folds: shared.Folds = None,
    holdout: shared.Holdout = None,
    repeats: shared.Repeats = 1,
    stress: shared.Stress = None,
    test: shared.Test = None,
    positive: shared.Positive = None,
    skip_bad: shared.SkipBad = False,
    biomarkers: Annotated[
        bool, typer.Option("--biomarkers", help="In evaluate, also write biomarkers.csv.")
    ] = False,
    about: Annotated[
        str, typer.Option(metavar="TEXT", help="In train, words for the card: population, credit.")
    ] = "",
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    from pleura.recipes.registry import parse_assignments, parse_settings
    from pleura.reports.privacy import redacted_failures
    from pleura.reports.result import result_files

    training = context.info_name == "train"
    if training:
        check_suffix(output, ".pleura")
    if training and recipe and len(recipe) > 1:
        raise UsageError("A model has one recipe. Compare several with `pleura evaluate`.")
    if training and biomarkers:
        raise UsageError("--biomarkers belongs to `pleura evaluate`.")
    if about and not training:
        raise UsageError("--about belongs to `pleura train`.")
    if training:
        written = [output, output.with_suffix(".html"), output.with_suffix(".private.html")]
    else:
        written = result_files(output, biomarkers=biomarkers)
    check_free(written, force=force)

    reading: dict[str, Any] = {
        "label": label,
        "subject": subject,
        "subject_pattern": subject_pattern,
        "each_file_a_patient": each_file_a_patient,
        "allow_missing_files": skip_bad,
        "modality": modality,
    }
    groups = parse_assignments(merge or [], "--merge")
    cohort = pleura.load_cohort(data, clinical=",".join(clinical or []), merge=groups, **reading)
    external = test and pleura.load_cohort(test, clinical=cohort.clinical, **reading)
    for note in (*cohort.notes, *(external.notes if external else ())):
        warn(note)
    options: dict[str, Any] = {
        "settings": parse_settings(settings or []),
        "test": external,
        "modality": modality,
        "cv": cv,
        "folds": folds,
        "holdout": holdout,
        "repeats": repeats,
        "stress": stress,
        "positive": positive,
        "skip_bad": skip_bad,
        "seed": seed,
        "jobs": jobs,
        "cluster": cluster,
        "cache": not no_cache,
    }
    if training:
        model = pleura.train(cohort, recipe[0] if recipe else None, about=about, **options)
        result = pleura.Result.of(model)
        contents = [model.to_bytes(), result.html.encode(), result.private_html.encode()]
        write_files(dict(zip(written, contents, strict=True)), force=force)
    else:
        result = pleura.evaluate(cohort, recipe, **options)
        result.save(output, biomarkers=biomarkers, force=force)
    done = result.evaluation.study
    for entry, reason in redacted_failures(done.skipped, done.roster):
        warn(f"Left out {entry.place}: {reason}")
    say(json.dumps(result.metrics) if as_json else repr(result))
    warn(f"Wrote {', '.join(map(str, written))}")
