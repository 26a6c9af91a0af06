"""Evaluating, training and extracting, as the command and Python users call them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from pleura.adaptation import run_adaptation
from pleura.audits.data import audit_data, duplicates_finding
from pleura.audits.drift import measure_drift
from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import Cohort
from pleura.cohorts.labels import merge_labels
from pleura.cohorts.loading import (
    Data,
    Inputs,
    StrPath,
    load_cohort,
    load_for_model,
    load_inputs,
    target_options,
)
from pleura.cohorts.spelling import parse_modality
from pleura.cohorts.subjects import SubjectRule
from pleura.cohorts.targets import Pool
from pleura.errors import CohortError, UsageError
from pleura.evaluation.splits import Protocol, Scheme, choose_scheme
from pleura.experiment import run_study
from pleura.extraction.extractor import Extractor, usual_modality
from pleura.extraction.intake import ExtractedCohort, extract_cohort
from pleura.extraction.roster import Roster
from pleura.models.model import Model, load_model
from pleura.recipes.recipe import Recipe
from pleura.recipes.registry import DEFAULT_RECIPE, make_recipe, make_recipes
from pleura.reports.drift import DriftResult
from pleura.reports.records import audit_record
from pleura.reports.result import Result
from pleura.runner import Runner, RunOptions
from pleura.study import Study
from pleura.validation import run_validation

if TYPE_CHECKING:
    import pandas as pd


class StudyOptions(RunOptions, total=False):
    """The keywords of `evaluate` and `train`. Each is the command's option of the same name."""

    modality: str | None
    cv: str | None
    folds: int | None
    holdout: float | None
    repeats: int
    test: Cohort | Data | None
    positive: str | None
    pool: Pool | None
    seed: int
    skip_bad: bool
    stress: int | None
    by: str | Sequence[str] | None
    prevalence: float | None
    learning_curve: bool | None


def evaluate(
    cohort: Cohort | Data,
    recipe: str | Recipe | Sequence[str | Recipe] | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    estimator: object = None,
    **options: Unpack[StudyOptions],
) -> Result:
    """Test one recipe, or several on the same folds, on patients that it has not seen.

    `estimator` is any scikit-learn estimator, to fit on the recipe's features in place of its own.
    """
    requests = [recipe] if isinstance(recipe, str | Recipe) else recipe or [DEFAULT_RECIPE]
    study = _study(cohort, make_recipes(requests, settings), options, estimator)
    study.results[0].runner.discard_checkpoints()
    return Result(study)


def train(
    cohort: Cohort | Data,
    recipe: str | Recipe | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    about: str = "",
    **options: Unpack[StudyOptions],
) -> Model:
    """Evaluate a recipe, then fit it to the whole cohort. The model's card holds the metrics."""
    study = _study(cohort, make_recipes([recipe or DEFAULT_RECIPE], settings), options)
    model = study.model(about)
    study.results[0].runner.discard_checkpoints()
    return model


class ValidationOptions(RunOptions, total=False):
    """The keywords of `validate` and `adapt`. Each is the command's option of the same name."""

    label: str | None
    merge: Mapping[str, Sequence[str]] | None
    subject: str | None
    subject_pattern: str | None
    each_file_a_patient: bool
    modality: str | None
    seed: int
    skip_bad: bool
    stress: int | None
    by: str | Sequence[str] | None
    prevalence: float | None


def validate(
    model: Model | StrPath,
    data: Cohort | Data,
    *,
    against: str | Sequence[str] = (),
    **options: Unpack[ValidationOptions],
) -> Result | DriftResult:
    """Test a saved model on labelled scans that it has not seen, and say whether it holds there.

    `against` names columns with a reader's or another tool's answers, to compare it with. If no
    scan has a label, the result is a report of drift.
    """
    model, cohort = _model_and_cohort(model, data, options)
    if not cohort.classes:
        if against or options.get("by") or options.get("prevalence"):
            raise UsageError(
                f"--against, --by and --prevalence need labels; {cohort.name} has none."
            )
        stated = parse_modality(options.get("modality"))
        return DriftResult(measure_drift(model, cohort, _runner(options), stated))
    protocol, runner = _protocol(Scheme.SAVED, options), _runner(options)
    readers = [against] if isinstance(against, str) else against
    return Result(run_validation(model, cohort, protocol, runner, readers, **_reading(options)))


def adapt(
    model: Model | StrPath,
    data: Cohort | Data,
    *,
    sensitivity: float | None = None,
    about: str = "",
    **options: Unpack[ValidationOptions],
) -> Model:
    """A model for one clinic, from a saved one and that clinic's labelled scans.

    `Result.of(model)` gives the cross-validated metrics of the new model beside its parent's.
    """
    model, cohort = _model_and_cohort(model, data, options)
    if not cohort.classes:
        raise CohortError(
            f"{cohort.name} has no labels, so there is nothing to adapt the model to."
        )
    protocol, runner = _protocol(Scheme.KFOLD, options), _runner(options)
    return run_adaptation(model, cohort, protocol, runner, sensitivity, about, **_reading(options))


def audit(
    cohort: Cohort | Data,
    recipe: str | Recipe | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    **options: Unpack[StudyOptions],
) -> list[dict[str, Any]]:
    """The findings of an evaluation's audit, worst first. Bad files are a finding too.

    Scans with no label are checked for duplicates and bad files alone.
    """
    stated = options.get("modality")
    if not isinstance(cohort, Cohort):
        cohort = load_cohort(
            cohort, allow_missing_files=True, allow_unlabelled=True, modality=stated
        )
    if not cohort.classes:
        return _audit_files(cohort, options)
    try:
        options["skip_bad"] = True
        study = evaluate(cohort, recipe, settings=settings, **options).evaluation
        findings, intake = study.findings, study.intake
    except CohortError as error:  # Data can be audited even if no model can be tested on it.
        Roster.of_listing(cohort)
        intake = _without_features(cohort, options)
        untried = AuditFinding("altered_scans", f"The robustness test could not be run. {error}")
        findings = [*audit_data(intake.roster, intake.modality), untried]
    if not cohort.unlabelled:
        return audit_record(findings, intake.roster, intake.skipped)
    records = audit_record([one for one in findings if one.kind != "duplicates"], intake.roster, [])
    return sorted(records + _audit_files(cohort, options), key=lambda one: not one["undermines"])


def _audit_files(cohort: Cohort, options: StudyOptions) -> list[dict[str, Any]]:
    """The checks that need no label, on all scans: duplicates and bad files."""
    entries = (
        replace(
            entry, label=entry.label if known else "unlabelled", subject=entry.subject or entry.name
        )
        for scans, known in ((cohort, cohort.classes), (cohort.unlabelled, False))
        for entry in scans
    )
    intake = _without_features(Cohort(cohort.name, tuple(entries)), options)
    text = "No scan has a label, so the shortcut and robustness tests could not be run."
    if cohort.classes:
        count = len(cohort.unlabelled)
        text = f"Unlabelled scans, checked for duplicates and bad files alone: {count:,}."
    untried = AuditFinding("no_labels", text, inconclusive=True)
    return audit_record([duplicates_finding(intake.roster), untried], intake.roster, intake.skipped)


def _without_features(cohort: Cohort, options: StudyOptions) -> ExtractedCohort:
    modality = usual_modality(cohort.entries, parse_modality(options.get("modality")))
    return extract_cohort(cohort, None, [], modality, _runner(options), skip_bad=True)


def extract_features(
    data: Inputs,
    recipe: str | Recipe | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    modality: str | None = None,
    **run: Unpack[RunOptions],
) -> pd.DataFrame:
    """A table with a row for each frame and a column for each feature.

    A scan that cannot be measured gets one row, which gives the reason.
    """
    import pyarrow as pa

    from pleura.reports.feature_table import feature_batches

    cohort = load_inputs(data, rule=SubjectRule(), label=True, modality=modality)
    extractor = Extractor.without_model(
        make_recipe(recipe, settings), cohort.entries, parse_modality(modality)
    )
    batches = feature_batches(extractor, cohort, Runner(**run))
    return pa.concat_tables(batches).to_pandas()


def _study(
    data: Cohort | Data,
    recipes: Mapping[str, Recipe],
    options: StudyOptions,
    estimator: object = None,
) -> Study:
    if "estimator" in options:
        raise UsageError(
            "A model file cannot hold a scikit-learn object, so estimator= belongs to `evaluate`."
        )
    if unknown := options.keys() - StudyOptions.__optional_keys__:
        raise UsageError(
            f"There is no option {min(unknown)!r}. Columns are chosen in load_cohort, and a "
            "recipe's settings in settings={...}."
        )
    test, skip_bad = options.get("test"), options.get("skip_bad", False)
    runner = _runner(options)
    protocol = _protocol(choose_scheme(options.get("cv"), has_test_set=test is not None), options)
    for option, scheme in (("folds", Scheme.KFOLD), ("holdout", Scheme.HOLDOUT)):
        if options.get(option) is not None and protocol.patient_scheme != scheme:
            raise UsageError(f"--{option} belongs to --cv {scheme}.")
    load = partial(load_cohort, allow_missing_files=skip_bad, modality=options.get("modality"))
    cohort = data if isinstance(data, Cohort) else load(data)
    if test is not None and not isinstance(test, Cohort):
        test = load(test, clinical=cohort.clinical, **target_options(cohort.target))
    if test and test.target.kind != cohort.target.kind:
        raise UsageError(
            "Load the test set with the same label, findings or score as the training data."
        )
    test = test and merge_labels(test, cohort.merged, strict=False)
    choices = {"estimator": estimator, "pool": options.get("pool"), **_reading(options)}
    return run_study(cohort, test, recipes, protocol, runner, **choices)


def _model_and_cohort(
    model: Model | StrPath, data: Cohort | Data, options: ValidationOptions
) -> tuple[Model, Cohort]:
    if unknown := options.keys() - ValidationOptions.__optional_keys__:
        raise UsageError(f"There is no option {min(unknown)!r}.")
    model = model if isinstance(model, Model) else load_model(model)
    patients = options.get("subject"), options.get("subject_pattern")
    cohort = load_for_model(
        data,
        model.classifier.target,
        model.clinical,
        rule=SubjectRule(*patients, options.get("each_file_a_patient", False)),
        allow_missing_files=options.get("skip_bad", False),
        modality=model.modality,
        **_only(options, "label", "merge"),
    )
    return model, cohort


def _protocol(scheme: Scheme, options: Mapping[str, Any]) -> Protocol:
    by = [options["by"]] if isinstance(options.get("by"), str) else options.get("by") or ()
    columns = tuple(name.strip() for names in by for name in names.split(","))
    names = ("folds", "holdout", "repeats", "seed", "positive", "stress", "prevalence")
    return Protocol(scheme=scheme, by=columns, **_only(options, *names, "learning_curve"))


def _reading(options: Mapping[str, Any]) -> dict[str, Any]:
    return {"stated": parse_modality(options.get("modality")), **_only(options, "skip_bad")}


def _runner(options: RunOptions) -> Runner:
    return Runner(**_only(options, "jobs", "cache", "progress", "cluster"))


def _only(options: Mapping[str, object], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}
