"""What a reader must know before trusting a study's metrics. No caution names a patient."""

from collections.abc import Iterator

import numpy as np

from pleura.errors import Abstention
from pleura.evaluation.results import RecipeResult
from pleura.evaluation.splits import (
    MIN_PATIENTS_A_CLASS,
    NEVER_TESTED,
    Protocol,
    Scheme,
    tested_folds,
    training_rows,
)
from pleura.extraction.intake import ExtractedCohort
from pleura.extraction.roster import Roster
from pleura.imaging.chest_encoder import may_have_trained_on
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality
from pleura.uncertainty.chest_checks import ChestDetector
from pleura.uncertainty.decision import EVEN

USUAL_REFUSALS = 0.05


def data_cautions(intake: ExtractedCohort, protocol: Protocol, folds: Codes) -> list[str]:
    """The cautions about the cohort and its folds, which hold for every method."""
    roster = intake.roster
    return [*_about_data(intake), *_about_groups(roster), *_about_classes(roster, protocol, folds)]


def result_cautions(result: RecipeResult, modality: Modality) -> Iterator[str]:
    """The cautions about one method's results."""
    recipe, title, levels = result.recipe, result.title, result.questions[0].levels
    refused, tested = len(result.validation.refusals), len(result.validation.tested)
    if refused > USUAL_REFUSALS * tested:
        yield (
            f"In use, {title} would refuse {refused} of the {tested} test scans as unlike its "
            "training scans. The metrics include them."
        )
    yield from _about_calibration(result)
    if recipe.detector_type() is ChestDetector:
        yield from _about_chest_encoder(result)
    if recipe.made_for != modality:
        yield f"{recipe.name} is for {recipe.made_for}, not {modality}."
    patients = len(np.unique(result.roster.patients[levels["scan"].scores.scans]))
    if mixed := patients - len(levels["subject"].scores.labels):
        yield (
            f"Patients whose scans have different labels: {mixed}. They count by frame and "
            "by scan, but have no single label, so are left out of the metrics by patient."
        )
    if recipe.threshold != EVEN and not np.ptp(levels["scan"].scores.predicted):
        yield f"At its threshold, {title} gave every test scan the same answer."


def _about_calibration(result: RecipeResult) -> Iterator[str]:
    if not (missed := list(filter(result.is_miscalibrated, result.questions))):
        return
    worst = min((one.reliability for one in missed), key=lambda one: one.coverage)
    names = ", ".join(one.question.name for one in missed if one.question.name)
    error = worst.expected_calibration_error
    yield (
        f"On these patients, {result.title} is not calibrated{f' for {names}' if names else ''}: "
        f"the truth was ruled out for {1 - worst.coverage:.0%} of scans, where at most "
        f"{result.recipe.error_rate:.0%} is the aim"
        f"{'' if error is None else f', and the calibration error is {error:.2f}'}. "
        "Do not rely on its probabilities or on the status ok."
    )


def _about_chest_encoder(result: RecipeResult) -> Iterator[str]:
    tested = (result.roster.entries[scan] for scan in result.validation.tested)
    if seen := sum(may_have_trained_on(entry.path, entry.subject) for entry in tested):
        yield (
            f"Pleura's chest encoder was trained on films of ChestX-ray14 and TBX11K, and {seen} "
            "of the test films bear the names of its training patients there. If they are those "
            f"films, {result.title} was not tested on unseen patients, and its metrics are too "
            "high. Use other films, or --set chest=none."
        )


def _about_data(intake: ExtractedCohort) -> Iterator[str]:
    entries = intake.roster.entries
    yield from intake.cohort.left_out
    if intake.test:
        yield from (f"In the test set: {text}" for text in intake.test.left_out)
    if any(entry.source.lower().startswith("synthetic") for entry in entries):
        yield "These scans are synthetic. The metrics say nothing about real patients."
    refused = sum(isinstance(error, Abstention) for _, error in intake.skipped)
    if refused:
        yield (
            f"{refused} of {len(entries) + refused} scans were refused, as they would be in use. "
            "The metrics are for the rest, which may be the easier ones."
        )
    if len(intake.skipped) > refused:
        yield f"Scans left out because they could not be used: {len(intake.skipped) - refused}."
    for name in entries[0].clinical:
        if missing := sum(entry.clinical[name] is None for entry in entries):
            yield (
                f"{name} is missing for {missing} of {len(entries)} scans, and was filled in from "
                "the training patients."
            )


def _about_groups(roster: Roster) -> Iterator[str]:
    ungrouped = sum(not entry.group for entry in roster.entries)
    if 0 < ungrouped < len(roster.entries):
        yield f"Scans with no group, though others have one: {ungrouped}."
    elif ungrouped and roster.units.max() < roster.patients.max():
        yield (
            "Some patients share a DICOM id, a picture, or an id but for its zeros or punctuation. "
            f"They were kept together, which leaves {roster.units.max() + 1} independent ones."
        )


def _about_classes(roster: Roster, protocol: Protocol, folds: Codes) -> Iterator[str]:
    where = "one source" if protocol.scheme == Scheme.SOURCE else "one fold"
    for question, truth in zip(roster.target.questions(), roster.truth.T, strict=True):
        if not question.classes or np.isnan(truth).all():
            continue
        tested, unseen = (folds != NEVER_TESTED) & ~np.isnan(truth), set()
        counts = count_by_class(
            truth[tested].astype(int), roster.units[tested], len(question.classes)
        )
        for fold in tested_folds(folds) if protocol.scheme != Scheme.SAVED else ():
            held = np.flatnonzero(folds == fold)
            unseen |= set(np.setdiff1d(truth[held], truth[training_rows(roster.units, held)]))
        for code, name in enumerate(question.classes):
            if counts[code] < MIN_PATIENTS_A_CLASS:
                yield (
                    f"The class {name} has too few patients to test: {counts[code]}, where "
                    f"{MIN_PATIENTS_A_CLASS} independent ones are needed. It gets no metrics, and "
                    "is left out of the means over classes."
                )
            elif code in unseen:
                yield f"All of the class {name} lies in {where}, so it was tested but not learnt."
        if question.positive is not None and question.well is None:
            yield (
                f"It is not clear which class means no disease. Sensitivity is for "
                f"{question.classes[question.positive]}; --positive chooses."
            )
