"""The commands that learn from labelled scans."""

import json
from functools import partial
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
    findings: shared.Findings = None,
    score: shared.Score = None,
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
    by: shared.By = None,
    prevalence: shared.Prevalence = None,
    learning_curve: Annotated[
        bool | None,
        typer.Option(help="Show whether more patients would help.  [default: where it is quick]"),
    ] = None,
    positive: shared.Positive = None,
    pool: shared.Pool = None,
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
    """Evaluate recipes, or train one."""
    from pleura.api import StudyOptions
    from pleura.recipes.registry import parse_assignments, parse_settings
    from pleura.reports.privacy import redacted_failures
    from pleura.reports.result import result_files

    training = context.info_name == "train"
    if training and recipe and len(recipe) > 1:
        raise UsageError("A model has one recipe. Compare several with `pleura evaluate`.")
    if training and biomarkers:
        raise UsageError("--biomarkers belongs to `pleura evaluate`.")
    if about and not training:
        raise UsageError("--about belongs to `pleura train`.")
    written = model_files(output) if training else result_files(output, biomarkers=biomarkers)
    check_free(written, force=force)

    load = partial(_load_cohort, context, allow_missing_files=skip_bad)
    groups = parse_assignments(merge or [], "--merge")
    cohort = load(data, clinical=",".join(clinical or []), merge=groups)
    options = shared.keywords(context, StudyOptions.__optional_keys__)
    options |= {
        "settings": parse_settings(settings or []),
        "test": test and load(test, clinical=cohort.clinical),
        "pool": pool and pool.lower(),
    }
    if training:
        model = pleura.train(cohort, recipe[0] if recipe else None, about=about, **options)
        result = save_with_reports(model, output, force=force)
    else:
        result = pleura.evaluate(cohort, recipe, **options)
        result.save(output, biomarkers=biomarkers, force=force)
    intake = result.evaluation.intake
    for entry, reason in redacted_failures(intake.skipped, intake.roster):
        warn(f"Left out {entry.place}: {reason}")
    say(json.dumps(result.metrics) if as_json else repr(result))
    warn(f"Wrote {', '.join(map(str, written))}")


def _load_cohort(context: typer.Context, data: Path, **more: Any) -> "pleura.Cohort":
    """Load `data` as the command's options say, and print the notes about it."""
    names = ("label", "score", "subject", "subject_pattern", "each_file_a_patient", "modality")
    findings = ",".join(context.params["findings"] or [])
    cohort = pleura.load_cohort(data, findings=findings, **shared.keywords(context, names), **more)
    warn(*cohort.notes)
    return cohort


def model_files(output: Path) -> list[Path]:
    """A model's file, its report and its private page."""
    check_suffix(output, ".pleura")
    return [output, output.with_suffix(".html"), output.with_suffix(".private.html")]


def save_with_reports(model: "pleura.Model", output: Path, *, force: bool) -> "pleura.Result":
    """Write all of `model_files` or none of them, and return the model's result."""
    result = pleura.Result.of(model)
    contents = [model.to_bytes(), result.html.encode(), result.private_html.encode()]
    write_files(dict(zip(model_files(output), contents, strict=True)), force=force)
    return result


SCANS_SHOWN = 20


def audit(
    context: typer.Context,
    data: shared.Data,
    recipe: shared.OneRecipe = None,
    settings: shared.Settings = None,
    label: shared.Label = None,
    findings: shared.Findings = None,
    score: shared.Score = None,
    modality: shared.Modality = None,
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    stress: shared.Stress = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a finding a line.")] = False,
) -> None:
    """Look for near-duplicates, conflicting labels, shortcuts and poor robustness."""
    from pleura.recipes.registry import parse_settings

    cohort = _load_cohort(context, data, allow_missing_files=True, allow_unlabelled=True)
    options = shared.keywords(context, ("modality", "stress", "seed", "jobs", "cache"))
    found = pleura.audit(cohort, recipe, settings=parse_settings(settings or []), **options)
    for finding in found:
        if as_json:
            say(json.dumps(finding))
            continue
        say(f"{'PROBLEM' if finding['undermines'] else 'Note':<8} {finding['text']}")
        for scan in finding["scans"][:SCANS_SHOWN]:
            about = scan.get("reason") or f"picture {scan['picture']}, {scan['label']}"
            say(f"{'':<11}{scan['path']} ({about})")
        if (more := len(finding["scans"]) - SCANS_SHOWN) > 0:
            say(f"{'':<11}and {more} more; --json lists them all")


def train_segmenter(
    data: Annotated[Path, typer.Argument(help="A manifest with path, mask and subject columns.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="NAME.onnx.")],
    network: Annotated[str, typer.Option(metavar="NAME", help="unet or mask-rcnn.")] = "unet",
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Passes over the films.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Use only these rows.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Report Dice for each value of this.")
    ] = None,
    credit: Annotated[
        str, typer.Option(metavar="TEXT", help="Whose data it is, for the card.")
    ] = "",
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Train a lung segmenter on your own masks. Needs the deep extra."""
    from pleura.cohorts.loading import load_masked_films
    from pleura.cohorts.subjects import SubjectRule
    from pleura.imaging.lung_masks import LUNGS
    from pleura.recipes.registry import parse_assignments

    check_suffix(output, ".onnx")
    check_free([output], force=force)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_masked_films(
        data, by=by, where=parse_assignments(where or [], "--where"), rule=rule
    )
    segmenter = pleura.train_segmenter(
        cohort, network, epochs=epochs, credit=credit, seed=seed, jobs=jobs, cache=not no_cache
    )
    write_files({output: segmenter.content}, force=force)
    for name, part in segmenter.card["dice"].items():
        scores = [
            "{} lung {value:.3f} ({low:.3f} to {high:.3f})".format(side, **part[side])
            for side in LUNGS
            if side in part
        ]
        say(
            f"Dice on {part['patients']} unseen patients, {name}: "
            f"{', '.join(scores) or 'too few patients'}. "
            f"Refused: {part['refused']} of {part['films']} films."
        )
    warn(f"Wrote {output}")
