"""External validation: a saved model on a clinic's own labelled scans, beside its card."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pleura.audits.robustness import RobustnessTest
from pleura.cohorts.cohort import Cohort
from pleura.cohorts.reader_answers import reader_answers
from pleura.evaluation.cross_validation import CrossValidation, Fold
from pleura.evaluation.results import RecipeResult, differences_between, question_results
from pleura.evaluation.splits import Protocol, assign_folds
from pleura.extraction.extractor import Extractor
from pleura.extraction.intake import ExtractedCohort, extract_cohort
from pleura.extraction.roster import Roster
from pleura.learning.samples import Codes
from pleura.models.classifier import Outcomes, ScanClassifier
from pleura.models.model import Model
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.study import Study
from pleura.uncertainty.decision import EVEN


def run_validation(
    model: Model,
    cohort: Cohort,
    protocol: Protocol,
    runner: Runner,
    against: Sequence[str],
    *,
    stated: Modality | None = None,
    skip_bad: bool = False,
) -> Study:
    """Test a model as it is. `against` names columns with a reader's or another tool's answers."""
    columns = {name: reader_answers(cohort, name) for name in against}
    intake, folds, stress = extract_for_model(model, cohort, protocol, runner, stated, skip_bad)
    with runner.as_current():
        stress(model.classifier, np.arange(len(folds)))
    result = saved_model_result(model.name, model.classifier, intake, runner, protocol.seed)
    readers, differences = [], []
    for name, answers in columns.items():
        given = np.array([answers[entry.row] for entry in intake.roster.entries])
        ours, theirs = _beside_reader(result, name, given, protocol.seed)
        readers.append(theirs)
        differences += differences_between(ours, theirs)
    robustness = {model.name: stress.summary(model.name)}
    return Study(
        protocol, intake, folds, [result], differences, robustness, saved=model, readers=readers
    )


def extract_for_model(
    model: Model,
    cohort: Cohort,
    protocol: Protocol,
    runner: Runner,
    stated: Modality | None,
    skip_bad: bool,
) -> tuple[ExtractedCohort, Codes, RobustnessTest]:
    """The scans as the model measures them, their folds, and a robustness test of them."""
    assign_folds(Roster.of_listing(cohort, settled=True), protocol)  # Before the long work.
    extractor = Extractor(model.recipe, model.modality, stated)
    intake = extract_cohort(
        cohort, None, [extractor], model.modality, runner, skip_bad, settled=True
    )
    folds = assign_folds(intake.roster, protocol)
    return intake, folds, RobustnessTest(extractor, intake.roster, folds, protocol.stress)


def saved_model_result(
    title: str, classifier: ScanClassifier, intake: ExtractedCohort, runner: Runner, seed: int
) -> RecipeResult:
    """A fitted classifier's answers for every scan, as one fold."""
    (data,), roster = intake.datasets, intake.roster
    validation = CrossValidation(data, [Fold.of(classifier, data, np.arange(len(data)))])
    questions = question_results(classifier, [(validation, seed)])
    return RecipeResult(title, classifier, validation, questions, roster, runner)


def _beside_reader(
    result: RecipeResult, title: str, given: np.ndarray, seed: int
) -> tuple[RecipeResult, RecipeResult]:
    """The model and the reader, both on the scans that the reader answered.

    `given` has the reader's probabilities, shaped (scans, questions, classes), with NaN for none.
    """
    classifier, data = result.classifier, result.validation.data
    truth = np.where(np.isnan(given[..., 0]), np.nan, data.labels.truth)
    both = replace(data, labels=data.labels._replace(truth=truth))
    plain = [one.model_copy(update={"threshold": EVEN}) for one in classifier.plain_decisions()]
    frames = list(np.nan_to_num(given).transpose(1, 0, 2))
    answers = [decision.decide(own) for decision, own in zip(plain, frames, strict=True)]
    outcomes = Outcomes(frames, answers, [""] * len(data), np.zeros(len(data), bool))
    fold = replace(result.validation.folds[0], outcomes=outcomes, decisions=plain)
    ours = CrossValidation(both, result.validation.folds)
    theirs = CrossValidation(both.without_pictures(), [fold])
    model, reader = (
        replace(result, validation=one, questions=question_results(classifier, [(one, seed)]))
        for one in (ours, theirs)
    )
    return model, replace(reader, title=title)
