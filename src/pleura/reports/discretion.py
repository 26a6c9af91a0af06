"""Keeping the ids and names of DICOM headers out of what is shared."""

from dataclasses import replace

from pleura.cohorts.cohort import Entry
from pleura.scans.patients import header_patient


def discreet(entry: Entry) -> Entry:
    """Exports name their folders after the patient, and manifests repeat record numbers."""
    patient = header_patient(entry.location)
    if patient is None:
        return entry
    named = entry.subject != patient.pseudonym and patient.redact(entry.subject) != entry.subject
    subject = (patient.pseudonym or patient.redact(entry.subject)) if named else entry.subject
    return replace(entry, name=patient.redact(entry.name), subject=subject)
