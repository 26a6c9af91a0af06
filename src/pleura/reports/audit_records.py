"""An audit's findings as plain data."""

from typing import Any

from pleura.evaluation.audit.findings import Finding
from pleura.evaluation.roster import Roster
from pleura.reports.discretion import discreet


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
