"""An audit's findings as plain data."""

from collections.abc import Callable, Sequence
from typing import Any

from pleura.cohorts.cohort import Entry
from pleura.evaluation.audit.findings import Finding
from pleura.evaluation.intake import Failure
from pleura.evaluation.roster import Roster
from pleura.reports.privacy import redacted, redacted_failures


def audit_record(
    findings: Sequence[Finding], roster: Roster, failures: Sequence[Failure]
) -> list[dict[str, Any]]:
    records = [finding_record(finding, roster) for finding in findings]
    if failures:
        unusable = Finding("unusable", f"Scans that could not be used: {len(failures)}.")
        named = redacted_failures(failures, roster)
        scans = [{"path": entry.name, "reason": reason} for entry, reason in named]
        records.append(finding_record(unusable, roster) | {"scans": scans})
    return records


def finding_record(
    finding: Finding, roster: Roster, number: Callable[[Entry], str] | None = None
) -> dict[str, Any]:
    """Copies of each other have the same `picture`. With `number`, no scan or patient is named."""

    def scan(row: int) -> dict[str, Any]:
        entry = roster.entries[row] if number else redacted(roster.entries[row])
        named = (
            {"scan": number(entry)} if number else {"path": entry.name, "subject": entry.subject}
        )
        return named | {"label": entry.label, "picture": int(roster.pictures[row])}

    return {
        "kind": finding.kind,
        "undermines": finding.undermines,
        "text": finding.text,
        "figures": dict(finding.figures),
        "scans": [scan(row) for row in finding.scans],
    }
