"""What may name or show a patient: it stays out of the report, and goes in a private page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.extraction import Extractor
from pleura.evaluation.intake import Failure
from pleura.evaluation.results import RecipeResult
from pleura.evaluation.roster import Roster
from pleura.imaging.resizing import grey_within
from pleura.reports.encoding import picture_url
from pleura.scans.patients import Patient, header_patient

MISTAKES_SHOWN = 12
THUMBNAIL_SIDE = 224


@dataclass(frozen=True)
class Mistake:
    scan: int
    entry: Entry
    predicted: str
    confidence: float
    true_chance: float


def worst_mistakes(roster: Roster, result: RecipeResult) -> list[Mistake]:
    """The wrong answers that gave the true class the least probability."""
    scores = result.levels["scan"].scores
    wrong = np.flatnonzero(scores.predicted != scores.labels)
    worst = wrong[np.argsort(scores.probabilities[wrong, scores.labels[wrong]], kind="stable")]
    mistakes = []
    for row in worst[:MISTAKES_SHOWN]:
        scan, answer = scores.scans[row], scores.predicted[row]
        chances = scores.probabilities[row, [answer, scores.labels[row]]]
        mistakes.append(Mistake(scan, roster.entries[scan], roster.classes[answer], *chances))
    return mistakes


def thumbnail(extractor: Extractor, entry: Entry) -> str:
    """The middle frame as a data URL, or nothing if the file has moved since it was measured."""
    with suppress(ScanError):
        scan = extractor.open(entry)
        return picture_url(grey_within(scan.frames([scan.frame_count // 2])[0], THUMBNAIL_SIDE))
    return ""


def redacted(entry: Entry) -> Entry:
    """The entry with its DICOM header's names and ids blanked, since exports name files so."""
    patient = header_patient(entry.location)
    if patient is None:
        return entry
    named = entry.subject != patient.pseudonym and patient.redact(entry.subject) != entry.subject
    subject = (patient.pseudonym or patient.redact(entry.subject)) if named else entry.subject
    return replace(entry, name=patient.redact(entry.name), subject=subject)


def redacted_failures(failures: Sequence[Failure], roster: Roster) -> list[tuple[Entry, str]]:
    """A bad file's own header may be lost, so every header in the study is held against it."""
    entries = [entry for entry, _ in failures]
    patients = map(header_patient, (entry.location for entry in [*entries, *roster.entries]))
    known = {text for one in patients if one for text in one.identifiers} if entries else set()
    redact = Patient(None, tuple(sorted(known))).redact
    return [
        (replace(entry, name=redact(entry.name)), redact(error.reason)) for entry, error in failures
    ]
