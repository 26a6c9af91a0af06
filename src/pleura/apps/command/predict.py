"""The commands that answer for new scans."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import RowOutput, say, warn
from pleura.errors import ScanError, UsageError, listing
from pleura.outputs import check_free, check_suffix, write_files

if TYPE_CHECKING:
    from pleura.models.prediction import Prediction
    from pleura.models.signs import ScanSigns


def predict(
    model_name: shared.Model,
    inputs: shared.Inputs,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="FILE.csv.")] = None,
    by_patient: Annotated[
        bool, typer.Option("--by-patient", help="A row a patient, pooled from their scans.")
    ] = False,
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
    from pleura.apps.answers import scope_and_notice
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.subjects import WAYS_TO_NAME_PATIENTS, SubjectRule
    from pleura.models.prediction import Status

    rows = RowOutput(file=output, as_json=as_json, force=force)
    model = pleura.load_model(model_name)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_inputs(inputs, clinical=model.clinical, rule=rule, modality=model.modality)
    if by_patient and not any(entry.subject for entry in cohort):
        raise UsageError(f"--by-patient needs patient ids.\n{WAYS_TO_NAME_PATIENTS}")
    answers: Iterable[Prediction] = model.predict_each(
        cohort,
        modality=modality,
        jobs=jobs,
        cluster=cluster,
        cache=not no_cache,
        progress=not rows.on_screen,  # Results that scroll past are their own progress bar.
    )
    failed = []
    if by_patient:
        answers = list(answers)
        failed = [_in_words(one) for one in answers if one.subject and one.status == Status.ERROR]
        answers = model.pool_by_patient(answers)
    in_words = partial(_in_words, by_patient=by_patient)
    statuses = rows.write(answers, lambda answer: answer.row(model.classes), in_words)
    warn(*failed, *cohort.notes, scope_and_notice(model.card))
    raise typer.Exit(1 if failed or statuses[Status.ERROR] else 0)


def _in_words(answer: "Prediction", *, by_patient: bool = False) -> str:
    name = answer.subject if by_patient and answer.subject else answer.path
    return f"{name}: {answer.in_words()}"


def explain(
    model_name: shared.Model,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="One scan, or a DICOM series.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="FILE.png.")],
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--value", metavar="NAME=VALUE", help="A clinical value that the model needs."
        ),
    ] = None,
    finding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a model's findings, the one to show.")
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="A lung mask of your own.")] = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Draw the saliency map of an answer, and give its top reasons."""
    from pleura.apps.answers import scope_and_notice
    from pleura.cohorts.spelling import header_key
    from pleura.recipes.registry import parse_assignments
    from pleura.reports.explanation_picture import explanation_lines, explanation_png

    check_suffix(output, ".png")
    check_free([output], force=force)
    model, clinical = pleura.load_model(model_name), parse_assignments(values or [], "--value")
    if {header_key(name) for name in clinical} != {header_key(name) for name in model.clinical}:
        needed = " ".join(f"--value {name}=..." for name in model.clinical)
        advice = f"This model needs {needed}. Leave a value empty if it is unknown."
        raise UsageError(advice if needed else "This model takes no --value.")
    explanation = pleura.explain(model, path, clinical, mask=mask, finding=finding)
    write_files({output: explanation_png(explanation)}, force=force)
    say("\n".join(explanation_lines(explanation)))
    warn(f"Wrote {output}\n{scope_and_notice(model.card)}")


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
    from pleura.cohorts.loading import load_inputs
    from pleura.cohorts.subjects import SubjectRule
    from pleura.models.prediction import Status
    from pleura.models.signs import ScanSigns, signs_of
    from pleura.reports.sign_drawing import SIGNS_CAUTION

    rows = RowOutput(file=output, as_json=as_json, force=force)
    cohort = load_inputs(inputs, rule=SubjectRule(subject, subject_pattern, each_file_a_patient))
    statuses = rows.write(
        signs_of(cohort, modality=modality, jobs=jobs), ScanSigns.row, _signs_in_words
    )
    warn(*cohort.notes, f"For research only. {SIGNS_CAUTION}")
    raise typer.Exit(1 if statuses[Status.ERROR] else 0)


def _signs_in_words(scan: "ScanSigns") -> str:
    if scan.signs is None:
        return f"{scan.path}: {scan.status}: {scan.reason}"
    words = scan.signs.in_words()
    if scan.patient_zones and scan.patient_zones > 1:
        words.append(f"Patient's sum: {scan.patient_grade_sum} over {scan.patient_zones} zones")
    return listing(scan.path, words)


def segment(
    inputs: shared.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the masks.")],
    segmenter: Annotated[
        str, typer.Option(metavar="FILE", help="One from `pleura train-segmenter`.")
    ] = "built-in",
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Write a mask for each chest film: 1 is the patient's right lung, 2 the left."""
    from pleura.cohorts.cohort import Entry
    from pleura.cohorts.loading import load_inputs
    from pleura.extraction.extractor import attempt
    from pleura.imaging.lung_masks import encode_mask
    from pleura.imaging.segmenter import load_segmenter
    from pleura.models.prediction import Prediction
    from pleura.models.segmenting import mask_paths
    from pleura.runner import Runner

    network = load_segmenter(segmenter)
    entries = list({entry.path: entry for entry in load_inputs(inputs)}.values())
    paths = mask_paths(entries, output)
    check_free(paths, force=force)

    def encoded_mask(entry: Entry) -> bytes:
        return encode_mask(pleura.segment(pleura.read(entry.content), network))

    failures = []
    masks = Runner(jobs=jobs).map(partial(attempt, encoded_mask), entries, "Finding lungs")
    for entry, path, mask in zip(entries, paths, masks, strict=True):
        if isinstance(mask, ScanError):
            failures.append(_in_words(Prediction.unanswered(entry, mask)))
        else:
            write_files({path: mask}, force=force)
    warn(*failures)
    say(f"Wrote {len(entries) - len(failures)} of {len(entries)} masks to {output}")
    raise typer.Exit(1 if failures else 0)
