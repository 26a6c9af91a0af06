"""Testing every recipe of a study on the same folds."""

from collections import Counter
from itertools import combinations

import numpy as np

from pleura.errors import UsageError
from pleura.evaluation.cautions import cautions
from pleura.evaluation.crossing import HeldOut, cross_predict
from pleura.evaluation.metrics import Metrics, measure, paired_differences
from pleura.evaluation.protocol import Scheme
from pleura.evaluation.results import (
    CLINICAL_ONLY,
    CountCurve,
    Difference,
    Evaluation,
    RecipeResult,
)
from pleura.evaluation.scores import Scores
from pleura.evaluation.study import Measurements, Study
from pleura.learning.predictor import Estimator
from pleura.learning.samples import Codes, Samples
from pleura.learning.selected_lda import SelectedLda
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner

MAX_IMAGES_LEFT_OUT = 5_000
"""Leave-one-image-out fits once a frame, so its time grows with the square of the data."""


def evaluate_study(study: Study, runner: Runner) -> Evaluation:
    results = [
        _evaluate_recipe(study, title, measured, runner)
        for title, measured in study.measurements.items()
    ]
    baseline = _clinical_baseline(study, runner) if study.clinical else None
    contenders = [(result.title, result.levels) for result in results]
    contenders += [(CLINICAL_ONLY, baseline)] if baseline else []
    differences = [
        Difference(
            first,
            second,
            {
                level: paired_differences(ours[level], theirs[level])
                for level in ("scan", "subject")
            },
        )
        for (first, ours), (second, theirs) in combinations(contenders, 2)
    ]
    return Evaluation(study, results, baseline, differences, cautions(study))


def _evaluate_recipe(
    study: Study, title: str, measured: Measurements, runner: Runner
) -> RecipeResult:
    recipe, scans = measured.recipe, measured.scans
    image_out = (
        _image_out(study, measured, runner) if study.protocol.scheme == Scheme.IMAGE else None
    )
    held = _cross(study, recipe.estimator(study.protocol.seed), measured.samples, scans, runner)
    frames = _scores(study, held, scans, recipe)
    levels = {"frame": _measure(study, frames), **_pooled_levels(study, frames)}
    names = recipe.feature_names()
    chosen = Counter({names[feature]: folds for feature, folds in sorted(held.chosen.items())})
    curve = None if held.by_count is None else _count_curve(held.by_count, levels["frame"])
    return RecipeResult(title, measured, levels, chosen, curve, image_out)


def _image_out(study: Study, measured: Measurements, runner: Runner) -> Metrics:
    each = np.arange(len(measured.scans))
    if len(each) > MAX_IMAGES_LEFT_OUT:
        raise UsageError(
            f"Leave-one-image-out is limited to {MAX_IMAGES_LEFT_OUT:,} frames, and there are "
            f"{len(each):,}. Use --cv leave-one-patient-out."
        )
    estimator = measured.recipe.estimator(study.protocol.seed)
    labels = study.roster.labels[measured.scans]
    held = cross_predict(
        estimator, measured.samples, labels, each, each, runner, "Leaving images out"
    )
    return _measure(study, _scores(study, held, measured.scans, measured.recipe))


def _clinical_baseline(study: Study, runner: Runner) -> dict[str, Metrics]:
    entries = study.roster.entries
    no_image = [np.empty((1, 0), np.float32)] * len(entries)
    samples = Samples.of_scans(no_image, [entry.clinical for entry in entries], study.clinical)
    scans = np.arange(len(entries))
    held = _cross(study, SelectedLda(0), samples, scans, runner, "Testing clinical values")
    return _pooled_levels(study, _scores(study, held, scans))


def _cross(
    study: Study,
    estimator: Estimator,
    samples: Samples,
    scans: Codes,
    runner: Runner,
    description: str = "Testing folds",
) -> HeldOut:
    labels, units, folds = study.roster.labels[scans], study.roster.units[scans], study.folds[scans]
    return cross_predict(estimator, samples, labels, units, folds, runner, description)


def _scores(study: Study, held: HeldOut, scans: Codes, recipe: Recipe | None = None) -> Scores:
    tested, roster = scans[held.rows], study.roster
    labels, units = roster.labels[tested], roster.units[tested]
    return Scores(held.probabilities, labels, units, tested, study.decision(recipe))


def _pooled_levels(study: Study, frames: Scores) -> dict[str, Metrics]:
    scans = frames.pooled(frames.scans)
    patients = scans.pooled(study.roster.patients[scans.scans])
    return {"scan": _measure(study, scans), "subject": _measure(study, patients)}


def _measure(study: Study, scores: Scores) -> Metrics:
    return measure(scores, study.protocol.seed)


def _count_curve(by_count: Codes, frames: Metrics) -> CountCurve:
    labels = frames.scores.labels
    right = by_count == labels
    by_class = [right[:, labels == code].mean(axis=1) for code in frames.by_class]
    return CountCurve(right.mean(axis=1), np.mean(by_class, axis=0))
