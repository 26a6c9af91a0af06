"""Running a study: extraction, cross-validation of each recipe, and their comparison."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone

from pleura.audits.robustness import RobustnessTest
from pleura.cohorts.cohort import Cohort
from pleura.cohorts.targets import Pool, Target
from pleura.errors import CohortError, UsageError
from pleura.evaluation.cross_validation import cross_validate, without_safeguards
from pleura.evaluation.metrics import Metrics, measure
from pleura.evaluation.results import RecipeResult, differences_between, question_results
from pleura.evaluation.splits import LEAKY_SCHEMES, Protocol, Scheme, assign_folds, leaky_folds
from pleura.extraction.dataset import Dataset
from pleura.extraction.extractor import Extractor, usual_modality
from pleura.extraction.intake import bad_files, check_memory, extract_cohort
from pleura.extraction.roster import Roster
from pleura.learning.adapters import OnFeatures
from pleura.learning.discriminant import SelectedLda
from pleura.learning.predictors import Estimator
from pleura.models.classifier import ScanClassifier, SharedFits
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.study import Study
from pleura.uncertainty.decision import EVEN

CLINICAL_ONLY = "clinical values only"


def run_study(
    cohort: Cohort,
    test: Cohort | None,
    recipes: Mapping[str, Recipe],
    protocol: Protocol,
    runner: Runner,
    *,
    stated: Modality | None = None,
    skip_bad: bool = False,
    pool: Pool | None = None,
    estimator: object = None,
) -> Study:
    """Test every recipe on the same folds.

    The modality comes from the file headers. Failing that it is the `stated` one, then the one
    that the recipes are made for, and last a guess from the pictures.
    """
    if test and dict(test.clinical) != dict(cohort.clinical):
        raise CohortError(f"Load {test.name} with clinical=cohort.clinical, as the training data.")
    # Wrong settings, missing extras and too few patients are reported before the long work.
    listed = Roster.of_listing(cohort, test, protocol.positive)
    _check_settings(listed.target, recipes, pool, protocol.seed)
    assign_folds(listed, protocol)
    made_for = [recipe.made_for for recipe in recipes.values()]
    modality = usual_modality(cohort.entries, stated or (made_for[0] if all(made_for) else None))
    extractors = [
        Extractor.settled(one, cohort.entries, modality, stated) for one in recipes.values()
    ]
    one_split = protocol.scheme in (Scheme.HOLDOUT, Scheme.EXTERNAL)
    for extractor in extractors:
        check_memory(len(cohort), extractor.recipe, 1 if one_split else runner.workers)
    intake = extract_cohort(cohort, test, extractors, modality, runner, skip_bad, protocol.positive)
    try:
        folds = assign_folds(intake.roster, protocol)
    except CohortError as error:
        if not intake.skipped:
            raise
        raise bad_files(intake.skipped, f"{error}\nThese scans were left out:") from error

    roster, results, baselines, robustness = intake.roster, [], [], {}
    for title, extractor, data in zip(recipes, extractors, intake.datasets, strict=True):
        classifier = ScanClassifier(
            recipe=extractor.recipe,
            target=roster.target,
            modality=modality,
            clinical=cohort.clinical,
            pool=pool or _default_pool(roster, extractor.recipe),
            seed=protocol.seed,
            estimator=_adapted(estimator, roster.target, protocol.seed),
        )
        stress = RobustnessTest(extractor, roster, folds, protocol.stress)
        results.append(cross_validated(title, classifier, data, roster, protocol, runner, stress))
        robustness[title] = stress.summary(title)
        if cohort.clinical:
            recipe = extractor.recipe.model_copy(update={"refuse_unfamiliar": False})
            alone = replace(classifier, recipe=recipe, estimator=SelectedLda(0))
            plain = replace(protocol, scheme=protocol.patient_scheme)
            values = data.without_pictures()
            baselines.append(cross_validated(CLINICAL_ONLY, alone, values, roster, plain, runner))
    pairs = [*combinations(results, 2), *zip(results, baselines, strict=False)]
    differences = [one for pair in pairs for one in differences_between(*pair)]
    baseline = baselines[0] if baselines else None
    study = Study(protocol, intake, folds, results, differences, robustness, baseline)
    if protocol.learning_curve:  # A network must be fitted before its checkpoints are discarded.
        _ = study.learning_curves
    return study


def _check_settings(
    target: Target, recipes: Mapping[str, Recipe], pool: Pool | None, seed: int
) -> None:
    question = target.questions()[0]
    one_sided = any(one.threshold != EVEN or one.sensitivity for one in recipes.values())
    if pool not in (None, *target.pools):
        raise UsageError(f"For this target, --pool is one of: {', '.join(target.pools)}.")
    if one_sided and question.positive is None:
        raise UsageError("A threshold or a sensitivity needs two classes, or findings.")
    if question.well is None and (one_sided or pool == "max"):
        advice = "Name the disease with --positive." if len(question.classes) == 2 else ""
        raise UsageError(
            f"It is not clear which of {', '.join(question.classes)} means no disease, and "
            f"{'the threshold' if one_sided else '--pool max'} depends on that. "
            f"{advice or 'Call that class normal, with --merge normal=NAME.'}"
        )
    for recipe in recipes.values():
        if recipe.modality:
            recipe.estimator(seed)


def _adapted(estimator: Any, target: Target, seed: int) -> Estimator | None:
    """A user's scikit-learn estimator, with `seed` wherever it has none of its own."""
    if estimator is None:
        return None
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise UsageError("estimator= takes a scikit-learn estimator, such as LogisticRegression().")
    given = estimator.get_params()
    seeds = {key: seed for key in given if key.endswith("random_state") and given[key] is None}
    return OnFeatures(clone(estimator).set_params(**seeds), getattr(target, "scale", None))


def _default_pool(roster: Roster, recipe: Recipe) -> Pool:
    """Max pooling if disease can be confined to one series or zone, else the target's default."""
    target, training = roster.target, ~roster.external
    kinds = np.unique(np.column_stack([roster.patients, roster.labels])[training], axis=0)
    mixed = np.bincount(kinds[:, 0]) > 1
    several = np.bincount(roster.patients[training]) > 1
    focal = recipe.deciding_share() < 1 or mixed.sum() > several.sum() / 10
    worst = target.kind == "classes" and target.questions()[0].well is not None and focal
    return "max" if worst else target.pools[0]


def cross_validated(
    title: str,
    classifier: ScanClassifier,
    data: Dataset,
    roster: Roster,
    protocol: Protocol,
    runner: Runner,
    robustness: RobustnessTest | None = None,
) -> RecipeResult:
    """Cross-validate a classifier, once for each repeat of the protocol."""
    kfold, shared, runs = protocol.patient_scheme == Scheme.KFOLD, SharedFits(), []
    leaky = _leaky(classifier, data, protocol, runner) if protocol.scheme in LEAKY_SCHEMES else {}
    for repeat in range(protocol.repeats):
        seed = (protocol.seed + repeat) % 2**32
        folds = assign_folds(roster, replace(protocol, seed=seed))
        validation = cross_validate(
            replace(classifier, seed=seed),
            data,
            folds,
            runner,
            shared=(SharedFits() if repeat else shared) if kfold else None,
            description="Testing folds" if robustness else "Testing clinical values",
            also=None if repeat else robustness,
        )
        runs.append((validation, seed))
    questions = [
        replace(one, leaky=leaky[one.question.name]["scan"]) if leaky else one
        for one in question_results(classifier, runs)
    ]
    return RecipeResult(title, classifier, runs[0][0], questions, roster, runner, shared)


def _leaky(
    classifier: ScanClassifier, data: Dataset, protocol: Protocol, runner: Runner
) -> dict[str, dict[str, Metrics]]:
    frames = data.by_frame()
    folds = leaky_folds(classifier.target.strata(frames.labels.truth), protocol)
    plain = without_safeguards(classifier)
    validation = cross_validate(plain, frames, folds, runner, description="Splitting by image")
    # The confidence intervals still draw whole patients.
    units = frames.labels._replace(units=data.labels.units[data.owners])
    by_patient = replace(validation, data=replace(frames, labels=units))
    return measure(by_patient, classifier.target, protocol.seed)
