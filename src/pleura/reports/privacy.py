"""What may name or show a patient: it stays out of the report, and goes in a private page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.imaging.resizing import grey_within
from pleura.reports.encoding import picture_url
from pleura.scans.patients import Patient, header_patient
from pleura.scans.reader import read
from pleura.scans.scan import Modality

if TYPE_CHECKING:  # `inspect` uses this file, and these would make it import scikit-learn.
    from pleura.evaluation.results import RecipeResult
    from pleura.extraction.intake import Failure
    from pleura.extraction.roster import Roster

MISTAKES_SHOWN = 12
THUMBNAIL_SIDE = 224


@dataclass(frozen=True)
class Mistake:
    """A wrong answer."""

    entry: Entry
    truth: str
    answer: str


def worst_mistakes(result: "RecipeResult") -> list[Mistake]:
    """The wrong answers that were furthest from the truth."""
    found = [
        (distance, scan, truth, answer)
        for one in result.questions
        for distance, scan, truth, answer in one.levels["scan"].mistakes()
    ]
    worst = sorted(found, key=lambda mistake: -mistake[0])[:MISTAKES_SHOWN]
    return [Mistake(result.roster.entries[scan], *words) for _, scan, *words in worst]


def thumbnail(entry: Entry, modality: Modality) -> str:
    """The middle frame as a data URL, or nothing if the file has moved since it was measured."""
    with suppress(ScanError):
        scan = read(entry.content, modality=modality)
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


def redacted_failures(failures: Sequence["Failure"], roster: "Roster") -> list[tuple[Entry, str]]:
    """The failures without any header's names and ids, since a bad file's own may be lost."""
    entries = [entry for entry, _ in failures]
    patients = map(header_patient, (entry.location for entry in [*entries, *roster.entries]))
    known = {text for one in patients if one for text in one.identifiers} if entries else set()
    redact = Patient(None, tuple(sorted(known))).redact
    return [
        (replace(entry, name=redact(entry.name)), redact(error.reason)) for entry, error in failures
    ]
