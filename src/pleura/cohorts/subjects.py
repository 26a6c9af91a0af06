"""Giving each scan its patient."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pleura.cohorts.cohort import Entry
from pleura.cohorts.spelling import unified
from pleura.errors import UsageError
from pleura.scans.patients import header_patient

WAYS_TO_NAME_PATIENTS = """\
Scans of one patient look alike, so a test is fair only if each patient stays on one side of it.
Say whose scan each is, in one of three ways:
  a 'subject' column in a manifest (another column: --subject COLUMN)
  a pattern for the id in the file name: --subject-pattern '(p\\d+)_' finds p12 in p12_L1.mp4
  --each-file-a-patient, if no patient has more than one file"""


@dataclass(frozen=True)
class SubjectRule:
    """Where patient ids come from. By default: the subject column, else a DICOM header."""

    column: str | None = None
    pattern: str | None = None
    each_file: bool = False

    def __post_init__(self) -> None:
        if sum(map(bool, (self.column, self.pattern, self.each_file))) > 1:
            raise UsageError(
                "Give only one of --subject, --subject-pattern, --each-file-a-patient."
            )
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise UsageError(f"--subject-pattern is not a regular expression: {error}.") from error

    def apply(self, entries: Sequence[Entry]) -> list[Entry]:
        if (self.each_file or self.pattern) and any(entry.subject for entry in entries):
            option = "--each-file-a-patient" if self.each_file else "--subject-pattern"
            raise UsageError(f"The data has patient ids, so leave out {option}.")
        subjects = [self._subject(entry) or entry.group for entry in entries]
        return [
            entry if subject == entry.subject else replace(entry, subject=subject)
            for entry, subject in zip(entries, unified(subjects), strict=True)
        ]

    def _subject(self, entry: Entry) -> str:
        if self.each_file:
            return str(entry.path)
        if not self.pattern:
            return entry.subject or _header_pseudonym(entry)
        in_path = "/" in self.pattern
        text = entry.path.as_posix() if in_path else entry.path.name
        found = [match[min(1, match.re.groups)] for match in re.finditer(self.pattern, text, re.I)]
        # In a path the last match counts, since folders above the data may match too.
        return (found[-1 if in_path else 0] or "") if found else ""


def _header_pseudonym(entry: Entry) -> str:
    patient = None if entry.problems else header_patient(entry.location)
    return (patient and patient.pseudonym) or ""
