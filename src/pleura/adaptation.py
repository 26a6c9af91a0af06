"""Adapting a saved model to a clinic's own labelled scans."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from pleura.cohorts.cohort import Cohort
from pleura.cohorts.targets import Findings
from pleura.errors import UsageError
from pleura.evaluation.results import RecipeResult, differences_between
from pleura.evaluation.splits import Protocol
from pleura.experiment import cross_validated
from pleura.learning.last_layer import LEAST_PATIENTS, LastLayer
from pleura.learning.predictors import LinearPredictor
from pleura.models.card import Parent
from pleura.models.classifier import ScanClassifier
from pleura.models.model import Model
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.study import Study
from pleura.validation import extract_for_model, saved_model_result

BEFORE, AFTER = "the model before adapting", "the adapted model"
# Half the width of the 95% confidence interval that a sensitivity should be known within.
PRECISION = 0.05


def run_adaptation(
    parent: Model,
    cohort: Cohort,
    protocol: Protocol,
    runner: Runner,
    sensitivity: float | None,
    about: str,
    *,
    stated: Modality | None = None,
    skip_bad: bool = False,
) -> Model:
    """A local model, tested by cross-validation beside its parent on the same patients."""
    classifier = adaptable(parent.classifier, sensitivity, protocol.seed)
    intake, folds, stress = extract_for_model(parent, cohort, protocol, runner, stated, skip_bad)
    (data,), roster = intake.datasets, intake.roster
    if isinstance(target := classifier.target, Findings):
        # A finding that the clinic labelled is ruled out by its own threshold alone, so that it
        # keeps its own error rate.
        unlabelled = set(compress(target.names, np.isfinite(roster.truth).sum(axis=0) == 0))
        implies = {name: broad for name, broad in target.implies.items() if name in unlabelled}
        classifier = replace(classifier, target=target.model_copy(update={"implies": implies}))
    after = cross_validated(AFTER, classifier, data, roster, protocol, runner, stress)
    before = saved_model_result(BEFORE, parent.classifier, intake, runner, protocol.seed)
    notes = [*_what_changed(after), *_patients_needed(after)]
    differences, robustness = differences_between(after, before), {AFTER: stress.summary(AFTER)}
    study = Study(
        protocol, intake, folds, [after, before], differences, robustness, saved=parent, notes=notes
    )

    model = study.model(f"{about} {parent.card.about}".strip())
    own = model.card.findings
    kept = {name: own[name] for name in _refitted(after) if name in own}
    inherited = Parent(
        name=parent.name,
        sha256=hashlib.sha256(parent.to_bytes()).hexdigest(),
        created=parent.card.created,
        training=parent.card.training,
        testing=parent.card.testing,
        cautions=parent.card.cautions,
    )
    cautions = tuple(text for text in model.card.cautions if BEFORE not in text)
    update = {"parent": inherited, "findings": parent.card.findings | kept, "cautions": cautions}
    return replace(model, card=model.card.model_copy(update=update))


def adaptable(fitted: ScanClassifier, sensitivity: float | None, seed: int) -> ScanClassifier:
    """A classifier whose `fit` starts from this one, and keeps what has too few new labels."""
    questions = fitted.target.questions()
    if sensitivity is not None and questions[0].positive is None:
        raise UsageError("--sensitivity needs a model of two classes, or of findings.")
    settings = {"calibrate": True, "sensitivity": sensitivity or fitted.recipe.sensitivity}
    if sensitivity is not None and not 0 < sensitivity < 1:
        raise UsageError(f"--sensitivity is a share between 0 and 1, not {sensitivity}.")
    layer = LastLayer(fitted.fitted_predictor, [one.width for one in questions], seed)
    return replace(
        fitted, recipe=fitted.recipe.model_copy(update=settings), estimator=layer, seed=seed
    )


def _refitted(result: RecipeResult) -> list[str]:
    """The names of the questions whose decisions are no longer the parent's."""
    pairs = zip(result.final.decisions, result.classifier.decisions, strict=True)
    questions = result.classifier.target.questions()
    return [one.name for one, (new, old) in zip(questions, pairs, strict=True) if new is not old]


def _what_changed(result: RecipeResult) -> Iterator[str]:
    names, refitted = [one.name for one in result.classifier.target.questions()], _refitted(result)
    about = f" for {', '.join(refitted)}" if any(refitted) else ""
    if refitted:
        yield f"The calibration, thresholds and conformal sets were refitted{about}."
    if kept := [name for name in names if name not in refitted]:
        yield f"Too few labels were given to refit {', '.join(kept)}; those stay as they were."
    moved = list(compress(names, getattr(result.final.estimator, "moved_", ())))
    if moved:
        about = f" for {', '.join(moved)}" if any(moved) else ""
        yield f"The last layer was refitted{about}, since cross-validation showed a gain."
    elif not isinstance(result.classifier.predictor, LinearPredictor):
        yield "The model has no linear last layer to refit, so it ranks scans as its parent does."
    elif result.roster.units.max() + 1 < LEAST_PATIENTS:
        yield f"The last layer was left as it was: refitting it needs {LEAST_PATIENTS} patients."
    else:
        yield "The last layer was left as it was, since cross-validation showed no gain."


def _patients_needed(result: RecipeResult) -> Iterator[str]:
    """Sample sizes: the conformal bound to set a threshold, and Buderer's formula to test it."""
    if not (wanted := result.recipe.sensitivity):
        return
    to_set = math.ceil(wanted / (1 - wanted) - 1e-9)
    to_measure = max(to_set, math.ceil(1.96**2 * wanted * (1 - wanted) / PRECISION**2))
    for one in result.questions:
        scores = one.levels["scan"].scores
        patients = len(np.unique(scores.units))
        if not (cases := len(np.unique(scores.units[scores.labels == one.question.positive]))):
            continue
        more = [max(math.ceil((n - cases) * patients / cases), 0) for n in (to_set, to_measure)]
        needs = [
            f"about {count:,} more patients" if count else "no more patients" for count in more
        ]
        disease = one.question.classes[one.question.positive or 0]
        yield (
            f"{cases} of {patients} patients have {disease}. "
            f"Setting a threshold for a sensitivity of {wanted:g} takes {to_set} such patients "
            f"({needs[0]} at this prevalence). Knowing the sensitivity to within {PRECISION} "
            f"takes {to_measure} ({needs[1]})."
        )
