"""Keeping the ids and names of DICOM headers out of what is shared."""

from collections.abc import Sequence
from dataclasses import replace

from pleura.cohorts.cohort import Entry
from pleura.evaluation.intake import Failure
from pleura.evaluation.roster import Roster
from pleura.scans.patients import Patient, header_patient


def discreet(entry: Entry) -> Entry:
    """Exports name their folders after the patient, and manifests repeat record numbers."""
    patient = header_patient(entry.location)
    if patient is None:
        return entry
    named = entry.subject != patient.pseudonym and patient.redact(entry.subject) != entry.subject
    subject = (patient.pseudonym or patient.redact(entry.subject)) if named else entry.subject
    return replace(entry, name=patient.redact(entry.name), subject=subject)


def discreet_failures(failures: Sequence[Failure], roster: Roster) -> list[tuple[Entry, str]]:
    """A bad file's own header may be lost, so every header in the study is held against it."""
    entries = [entry for entry, _ in failures]
    patients = map(header_patient, (entry.location for entry in [*entries, *roster.entries]))
    known = {text for one in patients if one for text in one.identifiers} if entries else set()
    redact = Patient(None, tuple(sorted(known))).redact
    return [
        (replace(entry, name=redact(entry.name)), redact(error.reason)) for entry, error in failures
    ]
