import json

import numpy as np
import pytest
from chest_films import synthetic_film
from rosters import roster_of

from pleura.audits.data import audit_data
from pleura.imaging.perceptual_hash import reduced
from pleura.imaging.surroundings import outside_lungs
from pleura.reports import records
from pleura.scans.scan import Modality


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1]])
def test_a_cohort_too_small_to_evaluate_gets_a_finding_for_every_check(labels):
    findings = audit_data(roster_of(labels, sources=["here"] * 3), Modality.CT)
    assert len(findings) == 7 and not any("auc" in finding.metrics for finding in findings)
    assert not any(finding.undermines for finding in findings)


def test_copies_and_their_conflicts_are_counted():
    roster = roster_of(np.arange(20) % 2, digests=list("aabcdefghijklmnopqrs"), near=[("b", "d")])
    findings = audit_data(roster, Modality.XRAY)
    conflicts, copies = findings[:2]
    assert conflicts.scans == (0, 1) and conflicts.undermines
    assert copies.metrics == {"exact": 1, "near": 1, "across_patients": 2}
    assert roster.units[2] == roster.units[4] != roster.units[3]
    record = json.loads(json.dumps(records.finding_record(copies, roster)))
    assert [scan["path"] for scan in record["scans"]] == [f"<file {n}>" for n in (0, 1, 2, 4)]


def test_a_corner_mark_is_outside_the_lungs_and_their_mottling_is_not():
    plain, mottled = (synthetic_film(0, mottled=ill)[0] / np.float32(255) for ill in (False, True))
    marked = plain.copy()
    marked[:12, :12] = 0
    first, ill, mark = (outside_lungs(reduced(film)) for film in (plain, mottled, marked))
    assert np.nanmax(abs(ill - first)) < 0.03 < 0.2 < np.nanmax(abs(mark - first))
