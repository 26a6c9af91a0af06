"""What the scans and labels themselves show, before any model is fitted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pleura.audits.shortcuts import AuditFinding, find_shortcuts
from pleura.extraction.roster import Roster
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality
from pleura.uncertainty.out_of_distribution import RULE_BROKEN_BY


@dataclass(frozen=True)
class DataAudit:
    """What the checks of the data found."""

    findings: list[AuditFinding]
    """One for each check, the worst first."""
    copies: list[tuple[int, ...]]
    """The roster's rows, for each picture that is there more than once."""
    shortcuts: dict[str, AuditFinding]
    """Those that could be tried, by title."""


def audit_data(roster: Roster, modality: Modality, model_auc: float | None = None) -> DataAudit:
    """Look for duplicates, conflicting labels and shortcuts."""
    with threadpool_limits(1):
        tried = find_shortcuts(roster, modality, model_auc)
    ranked = sorted(tried.values(), key=lambda finding: -finding.figures.get("auc", 0))
    copies = _sets(roster.pictures)
    findings = [_conflicts(roster, copies), *ranked, duplicates_finding(roster)]
    findings.sort(key=lambda finding: not finding.undermines)
    return DataAudit(findings, copies, {title: one for title, one in tried.items() if one.figures})


def _sets(pictures: Codes) -> list[tuple[int, ...]]:
    sets: dict[int, list[int]] = {}
    for row in np.flatnonzero(np.bincount(pictures)[pictures] > 1).tolist():
        sets.setdefault(pictures[row], []).append(row)
    return [tuple(rows) for rows in sets.values()]


def _varied(codes: Codes, sets: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [rows for rows in sets if len({codes[row] for row in rows}) > 1]


def duplicates_finding(roster: Roster) -> AuditFinding:
    """The exact and near copies. No label is needed."""
    copies = _sets(roster.pictures)
    rows = tuple(row for same in copies for row in same)
    distinct = len({roster.contents[row] for row in rows})
    exact, near = len(rows) - distinct, distinct - len(copies)
    crossing = len(_varied(roster.patients, copies))
    figures = {"exact": exact, "near": near, "across_patients": crossing}
    if not copies:
        return AuditFinding("duplicates", "No scan is a copy of another.", False, figures)
    text = f"Scans that are copies of another: {exact} exact and {near} near."
    if crossing:
        text += (
            f" Pictures filed under more than one patient: {crossing}. Those patients were kept "
            "in one fold, but other ids may be wrong too."
        )
    else:
        text += " Each is filed under one patient, and so stays in one fold."
    return AuditFinding("duplicates", text, bool(crossing), figures, rows)


def _conflicts(roster: Roster, copies: list[tuple[int, ...]]) -> AuditFinding:
    conflicts = _varied(roster.target.strata(roster.truth), copies)
    text = "No picture has two labels."
    if conflicts:
        text = (
            "Some copies have different labels, which cannot all be right. "
            f"Pictures with more than one: {len(conflicts)}."
        )
    rows = tuple(row for same in conflicts for row in same)
    return AuditFinding(
        "conflicting_labels", text, bool(conflicts), {"pictures": len(conflicts)}, rows
    )


def misfit_finding(misfits: NDArray[np.bool_], modality: Modality) -> AuditFinding:
    """Enough of them teach a model to answer for such pictures too."""
    rows = np.flatnonzero(misfits)
    many = len(rows) > max(1, RULE_BROKEN_BY * len(misfits))
    text = f"Scans that do not look like {modality}: {len(rows)} of {len(misfits)}."
    if many:
        text += " A model that learns from so many will not refuse their like. Check the modality."
    return AuditFinding("wrong_pictures", text, many, {"scans": len(rows)}, tuple(rows.tolist()))
