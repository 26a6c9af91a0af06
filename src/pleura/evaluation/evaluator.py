"""Testing every recipe of a study on the same folds."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np

from pleura.errors import UsageError
from pleura.evaluation.audit.data import audit_data
from pleura.evaluation.audit.stress import summarise_stress
from pleura.evaluation.crossing import cross_predict
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.metrics import Estimate, Metrics, measure, paired_differences
from pleura.evaluation.protocol import LEAKY_SCHEMES, Scheme
from pleura.evaluation.repeats import Run, significance
from pleura.evaluation.results import (
    CLINICAL_ONLY,
    CountCurve,
    Difference,
    Evaluation,
    RecipeResult,
)
from pleura.evaluation.splits import assign_folds
from pleura.evaluation.study import Study
from pleura.evaluation.trial import run_trial
from pleura.learning.discriminant import SelectedLda
from pleura.learning.folds import patient_folds
from pleura.learning.samples import Codes, Samples
from pleura.runner import Runner

MAX_IMAGES_LEFT_OUT = 5_000
"""Leave-one-image-out fits once a frame, so its time grows with the square of the data."""


def evaluate_study(study: Study, runner: Runner) -> Evaluation:
    results = [
        _evaluate_recipe(study, title, measured, runner)
        for title, measured in study.measurements.items()
    ]
    differences = []
    for first, second in combinations(results, 2):
        tests = significance(first.runs, second.runs) if len(first.runs) > 1 else None
        levels = _gaps(first.levels, second.levels)
        differences.append(Difference(first.title, second.title, levels, tests))
    baseline = _clinical_baseline(study, runner) if study.clinical else None
    if baseline:
        differences += [
            Difference(result.title, CLINICAL_ONLY, _gaps(result.levels, baseline))
            for result in results
        ]
    audit = audit_data(study.roster, study.modality, study.protocol.seed)
    return Evaluation(study, results, baseline, differences, audit)


def _evaluate_recipe(
    study: Study, title: str, measured: Measurements, runner: Runner
) -> RecipeResult:
    flattered = (
        _flattered(study, measured, runner) if study.protocol.scheme in LEAKY_SCHEMES else None
    )
    trial, seed = run_trial(study, measured, runner), study.protocol.seed
    levels = {level: measure(scores, seed) for level, scores in trial.levels.items()}
    runs = [Run.of(levels["scan"], study.folds)]
    for repeat in range(1, study.protocol.repeats):
        protocol = replace(study.protocol, seed=(seed + repeat) % 2**32, stress=0)
        again = replace(study, protocol=protocol, folds=assign_folds(study.roster, protocol))
        scans = run_trial(again, measured, runner).levels["scan"]
        runs.append(Run.of(measure(scans, protocol.seed), again.folds))
    names, held = measured.recipe.feature_names(), trial.held
    chosen = Counter({names[feature]: folds for feature, folds in sorted(held.chosen.items())})
    curve = None if held.by_count is None else _count_curve(held.by_count, levels["frame"])
    stress = summarise_stress(title, trial.stressed, trial.levels["scan"])
    return RecipeResult(title, measured, trial, levels, runs, chosen, curve, flattered, stress)


def _flattered(study: Study, measured: Measurements, runner: Runner) -> Metrics:
    """By frame, with each frame taken for a patient of its own."""
    protocol, each = study.protocol, np.arange(len(measured.scans))
    labels, folds = study.roster.labels[measured.scans], each
    if protocol.scheme == Scheme.IMAGE_KFOLD:
        folds = patient_folds(labels, each, protocol.folds, protocol.seed)
    elif len(each) > MAX_IMAGES_LEFT_OUT:
        raise UsageError(
            f"Leave-one-image-out is limited to {MAX_IMAGES_LEFT_OUT:,} frames, and there are "
            f"{len(each):,}. Use --cv {Scheme.IMAGE_KFOLD}."
        )
    estimator = measured.recipe.estimator(protocol.seed)
    held = cross_predict(
        estimator, measured.samples, labels, each, folds, runner, "Splitting by image"
    )
    return measure(study.scores(held.probabilities, measured.scans, measured.recipe), protocol.seed)


def _clinical_baseline(study: Study, runner: Runner) -> dict[str, Metrics]:
    entries = study.roster.entries
    no_image = [np.empty((1, 0), np.float32)] * len(entries)
    samples = Samples.of_scans(no_image, [entry.clinical for entry in entries], study.clinical)
    about = (study.roster.labels, study.roster.units, study.folds)
    held = cross_predict(SelectedLda(0), samples, *about, runner, "Testing clinical values")
    scans, seed = study.scores(held.probabilities, held.rows), study.protocol.seed
    patients = scans.pooled(study.roster.patients[scans.scans])
    return {"scan": measure(scans, seed), "subject": measure(patients, seed)}


def _gaps(ours: dict[str, Metrics], theirs: dict[str, Metrics]) -> dict[str, dict[str, Estimate]]:
    return {level: paired_differences(ours[level], theirs[level]) for level in ("scan", "subject")}


def _count_curve(by_count: Codes, frames: Metrics) -> CountCurve:
    labels = frames.scores.labels
    right = by_count == labels
    by_class = [right[:, labels == code].mean(axis=1) for code in frames.by_class]
    return CountCurve(right.mean(axis=1), np.mean(by_class, axis=0))
