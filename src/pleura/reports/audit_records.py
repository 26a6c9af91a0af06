"""An audit's findings as plain data."""

from collections.abc import Sequence
from typing import Any

from pleura.evaluation.audit.findings import Finding
from pleura.evaluation.intake import Failure
from pleura.evaluation.roster import Roster
from pleura.reports.discretion import discreet, discreet_failures


def audit_record(
    findings: Sequence[Finding], roster: Roster, failures: Sequence[Failure]
) -> list[dict[str, Any]]:
    records = [finding_record(finding, roster) for finding in findings]
    if failures:
        unusable = Finding("unusable", f"Scans that could not be used: {len(failures)}.")
        named = discreet_failures(failures, roster)
        scans = [{"path": entry.name, "reason": reason} for entry, reason in named]
        records.append(finding_record(unusable, roster) | {"scans": scans})
    return records


def finding_record(finding: Finding, roster: Roster) -> dict[str, Any]:
    """Scans that are copies of each other have the same `picture`."""
    return {
        "kind": finding.kind,
        "undermines": finding.undermines,
        "text": finding.text,
        "figures": dict(finding.figures),
        "scans": [scan_record(roster, row) for row in finding.scans],
    }


def scan_record(roster: Roster, row: int) -> dict[str, Any]:
    entry = discreet(roster.entries[row])
    return {
        "path": entry.name,
        "subject": entry.subject,
        "label": entry.label,
        "picture": int(roster.pictures[row]),
    }
