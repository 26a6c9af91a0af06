"""What the scans and labels themselves show, before any model is fitted."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pleura.audits.shortcuts import AuditFinding, find_shortcuts
from pleura.extraction.roster import Roster
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality
from pleura.uncertainty.out_of_distribution import RULE_BROKEN_BY


def audit_data(
    roster: Roster, modality: Modality, model_auc: float | None = None
) -> list[AuditFinding]:
    """Look for duplicates, conflicting labels and shortcuts. The worst finding comes first."""
    with threadpool_limits(1):
        shortcuts = find_shortcuts(roster, modality, model_auc)
    shortcuts.sort(key=lambda finding: -finding.metrics.get("auc", 0))
    findings = [_conflicts_finding(roster), *shortcuts, duplicates_finding(roster)]
    return sorted(findings, key=lambda finding: not finding.undermines)


def duplicate_sets(roster: Roster) -> list[tuple[int, ...]]:
    """The roster's rows, for each picture that occurs more than once."""
    codes, sets = roster.duplicates, defaultdict(list)
    for row in np.flatnonzero(np.bincount(codes)[codes] > 1).tolist():
        sets[codes[row]].append(row)
    return [tuple(rows) for rows in sets.values()]


def _disagreeing(codes: Codes, sets: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [rows for rows in sets if len({codes[row] for row in rows}) > 1]


def duplicates_finding(roster: Roster) -> AuditFinding:
    """The finding on exact duplicates and near-duplicates, which needs no labels."""
    duplicates = duplicate_sets(roster)
    rows = tuple(row for same in duplicates for row in same)
    distinct = len({roster.contents[row] for row in rows})
    exact, near = len(rows) - distinct, distinct - len(duplicates)
    across_patients = len(_disagreeing(roster.patients, duplicates))
    metrics = {"exact": exact, "near": near, "across_patients": across_patients}
    if not duplicates:
        return AuditFinding("duplicates", "No scan is a duplicate of another.", False, metrics)
    text = f"Duplicates of another scan: {exact} exact and {near} nearly identical."
    if across_patients:
        text += (
            f" Pictures filed under more than one patient: {across_patients}. Those patients were "
            "kept in one fold, but other ids may be wrong too."
        )
    else:
        text += " Each is filed under one patient, and so stays in one fold."
    return AuditFinding("duplicates", text, bool(across_patients), metrics, rows)


def _conflicts_finding(roster: Roster) -> AuditFinding:
    conflicts = _disagreeing(roster.target.strata(roster.truth), duplicate_sets(roster))
    text = "No picture has two labels."
    if conflicts:
        text = (
            "Some copies have different labels, which cannot all be right. "
            f"Pictures with more than one: {len(conflicts)}."
        )
    rows = tuple(row for same in conflicts for row in same)
    metrics = {"pictures": len(conflicts)}
    return AuditFinding("conflicting_labels", text, bool(conflicts), metrics, rows)


def modality_finding(misfits: NDArray[np.bool_], modality: Modality) -> AuditFinding:
    """The finding on scans that do not look like their modality, which `misfits` marks."""
    rows = np.flatnonzero(misfits)
    many = len(rows) > max(1, RULE_BROKEN_BY * len(misfits))
    text = f"Scans that do not look like {modality}: {len(rows)} of {len(misfits)}."
    if many:
        text += " A model trained on so many will not refuse such pictures. Check the modality."
    return AuditFinding("wrong_pictures", text, many, {"scans": len(rows)}, tuple(rows.tolist()))
