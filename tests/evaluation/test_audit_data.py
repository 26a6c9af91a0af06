import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import pleura
from pleura.audit.shortcuts import _aucs
from pleura.cohorts.cohort import Entry
from pleura.evaluation.audit.data import audit_data
from pleura.evaluation.audit.glance import Glance
from pleura.evaluation.intake import Intake
from pleura.evaluation.roster import Roster
from pleura.imaging.perceptual_hash import PerceptualHash, reduced
from pleura.imaging.surroundings import outside_lungs
from pleura.reports import records
from pleura.runner import Runner
from pleura.scans.scan import Modality

PLAIN = Glance(
    PerceptualHash(np.ones((1, 32, 32)), np.zeros((1, 5))), np.zeros((0, 2)), 100, 100, 1, 0, "PNG"
)


def roster_of(labels, looks=lambda row: {}, *, patients=None, sources=None, digests=None, near=()):
    rows = range(len(labels))
    entries = [
        Entry(
            name=f"<file {row}>",
            path=Path(f"{row}.png"),
            label="abc"[labels[row]],
            subject=f"patient {row if patients is None else patients[row]}",
            source="" if sources is None else str(sources[row]),
        )
        for row in rows
    ]
    glances = [replace(PLAIN, **looks(row)) for row in rows]
    digests = digests or [str(row) for row in rows]
    return Roster.build(entries, digests, [False] * len(rows), None, glances, near)


def undermining(roster, seed=0):
    findings = audit_data(roster, Modality.XRAY, seed).findings
    return {finding.kind: finding for finding in findings if finding.undermines}


@pytest.mark.parametrize(
    ("kinds", "looks"),
    [
        ({"image_size"}, lambda row: dict.fromkeys(["rows", "columns"], 99 + row % 2 * 99 + row)),
        ({"image_size", "aspect_ratio"}, lambda row: {"columns": 100 + row % 2 * 50}),
        ({"file_type"}, lambda row: {"file_type": ["PNG", "JPEG"][row % 2]}),
        ({"frames"}, lambda row: {"frame_count": 30, "frame_rate": 15 + row % 2 * 10}),
        ({"outside_lungs"}, lambda row: {"surroundings": np.array([row % 2, row / 9, np.nan])}),
    ],
)
def test_a_planted_shortcut_is_named_and_no_other(kinds, looks):
    found = undermining(roster_of(np.arange(40) % 2, looks))
    assert found.keys() == kinds
    assert all(finding.figures["auc"] > 0.9 for finding in found.values())


def test_random_labels_seldom_raise_an_alarm_though_a_patients_scans_are_alike():
    alarms, patients = 0, np.arange(64) // 4
    for seed in range(40):
        random = np.random.default_rng(seed)
        sizes, borders = random.integers(99, 999, (16, 2)), random.normal(size=(16, 20))
        looks = [
            {"rows": sizes[one, 0], "columns": sizes[one, 1], "surroundings": borders[one]}
            for one in patients
        ]
        labels, sources = random.permutation(16)[patients] % 2, random.integers(0, 3, 16)[patients]
        roster = roster_of(labels, looks.__getitem__, patients=patients, sources=sources)
        alarms += bool(undermining(roster, seed))
    assert alarms <= 2


def test_a_class_with_its_own_source_is_told_once_even_in_a_tiny_cohort():
    found = undermining(roster_of([0, 0, 1, 2], sources=["here", "here", "there", "here"]))
    assert list(found) == ["source"] and "b shares no source" in found["source"].text


def test_sources_too_small_to_hold_out_still_show_in_the_overlap():
    labels = np.arange(60) % 2
    sources = [f"journal {row}" if labels[row] and row > 4 else "ward" for row in range(60)]
    assert "by only 7%" in undermining(roster_of(labels, sources=sources))["source"].text


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1]])
def test_a_cohort_too_small_to_evaluate_gets_a_finding_for_every_check(labels):
    audit = audit_data(roster_of(labels, sources=["here"] * 3), Modality.CT, 0)
    assert len(audit.findings) == 7 and not audit.shortcuts
    assert not any(finding.undermines for finding in audit.findings)


def test_copies_and_their_conflicts_are_counted():
    roster = roster_of(np.arange(20) % 2, digests=list("aabcdefghijklmnopqrs"), near=[("b", "d")])
    audit = audit_data(roster, Modality.XRAY, 0)
    conflicts, copies = audit.findings[:2]
    assert conflicts.scans == (0, 1) and conflicts.undermines
    assert copies.figures == {"exact": 1, "near": 1, "across_patients": 2}
    assert roster.units[2] == roster.units[4] != roster.units[3]
    record = json.loads(json.dumps(records.finding_record(copies, roster)))
    assert [scan["path"] for scan in record["scans"]] == [f"<file {n}>" for n in (0, 1, 2, 4)]


@given(seed=st.integers(0, 10_000))
def test_weighted_auc_with_ties_is_scikit_learns(seed):
    random, inside = np.random.default_rng(seed), np.arange(30) % 3 == 0
    scores, weights = random.integers(0, 5, 30).astype(float), random.uniform(0.1, 1, 30)
    expected = roc_auc_score(inside, scores, sample_weight=weights)
    assert _aucs(scores, inside * weights, weights) == pytest.approx(expected)


def test_a_corner_mark_is_outside_the_lungs_and_their_mottling_is_not():
    plain, mottled = (synthetic_film(0, mottled=ill)[0] / np.float32(255) for ill in (False, True))
    marked = plain.copy()
    marked[:12, :12] = 0
    first, ill, mark = (outside_lungs(reduced(film)) for film in (plain, mottled, marked))
    assert np.nanmax(abs(ill - first)) < 0.03 < 0.2 < np.nanmax(abs(mark - first))


@pytest.mark.parametrize(
    ("name", "kind"), [("cxr-multi", "source"), ("cxr-pneumonia", "aspect_ratio")]
)
def test_real_confounds_are_found_and_no_two_patients_are_tied(shared_data, name, kind):
    cohort = pleura.load_cohort(shared_data / name)
    part = replace(cohort, entries=cohort.entries[::4])
    intake = Intake(part, None, Runner(jobs=1, cache=False, progress=False))
    intake.admit(Modality.XRAY)
    roster = intake.roster()
    assert undermining(roster)[kind].figures["auc"] > 0.75
    assert roster.units.max() == roster.patients.max()
