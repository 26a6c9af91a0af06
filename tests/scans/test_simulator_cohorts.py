"""Synthetic cohorts follow the neonatal paper's tables, and their files can be read."""

import csv
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from pleura.errors import UsageError
from pleura.scans.simulator import (
    BALANCED,
    WHOLE,
    CohortShape,
    Condition,
    Zone,
    plan_cohort,
    write_clip,
    write_cohort,
    write_manifest,
)
from pleura.scans.simulator.clips import render

TINY = CohortShape.even(["normal", "rds"], patients=2, clips=2, frames=5, size=(96, 128))
THICKEST_NORMAL_PLEURA_MM = 0.6


@pytest.fixture(scope="module")
def plans():
    """Many patients' plans, by condition."""
    every = plan_cohort(CohortShape.even(Condition, patients=60, clips=6))
    return {name: [plan for plan in every if plan.patient.condition is name] for name in Condition}


def findings(plans, condition):
    return [plan.findings for plan in plans[condition]]


def read_manifest(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_only_pneumothorax_stops_sliding(plans):
    for condition in Condition:
        slides = {found.sliding for found in findings(plans, condition)}
        assert slides == {condition != "pneumothorax"}


@pytest.mark.parametrize(("condition", "most_b_lines"), [("normal", 2), ("pneumothorax", 0)])
def test_aerated_chests_have_a_lines_and_a_thin_pleura(plans, condition, most_b_lines):
    for found in findings(plans, condition):
        assert found.a_lines >= 2
        assert found.b_lines <= most_b_lines
        assert found.pleural_thickness_mm <= THICKEST_NORMAL_PLEURA_MM
        assert not found.consolidation


def test_ttn_is_aerated_above_and_wet_below(plans):
    for plan in plans["ttn"]:
        found = plan.findings
        assert found.a_lines >= 2 if plan.zone.is_upper else found.b_lines >= 3
        assert found.pleural_thickness_mm <= THICKEST_NORMAL_PLEURA_MM
        assert not found.consolidation


def test_only_ttn_has_a_double_lung_point(plans):
    for condition in Condition:
        seen = any(found.double_lung_point for found in findings(plans, condition))
        assert seen == (condition == "ttn")


@pytest.mark.parametrize("condition", ["rds", "cld"])
def test_premature_lungs_have_a_thick_irregular_pleura(plans, condition):
    for found in findings(plans, condition):
        assert found.pleural_thickness_mm > THICKEST_NORMAL_PLEURA_MM
        assert found.irregularity >= 0.25


def test_rds_spares_no_zone_and_cld_spares_some(plans):
    assert min(found.b_lines for found in findings(plans, "rds")) >= 3
    assert {found.consolidation for found in findings(plans, "rds")} == {True, False}
    assert {found.b_lines >= 3 for found in findings(plans, "cld")} == {True, False}


def test_every_patient_with_consolidation_shows_a_large_one(plans):
    showing = {p.subject for p in plans["consolidation"] if p.findings.consolidation_mm >= 4}
    assert showing == {plan.subject for plan in plans["consolidation"]}


def test_day_of_life_parts_rds_from_cld_though_gestation_overlaps(plans):
    rds, cld = ([plan.patient for plan in plans[name]] for name in ("rds", "cld"))
    assert max(p.day_of_life for p in rds) < 28 <= min(p.day_of_life for p in cld)
    assert min(p.gestation_days for p in rds) < max(p.gestation_days for p in cld)


def test_the_whole_cohort_is_table_2():
    whole = plan_cohort(WHOLE)
    clips = Counter(plan.patient.condition for plan in whole)
    patients = Counter({plan.subject: plan.patient.condition for plan in whole}.values())
    assert {name: (patients[name], clips[name]) for name in clips} == {
        "normal": (6, 37),
        "cld": (6, 36),
        "consolidation": (7, 61),
        "pneumothorax": (5, 21),
        "rds": (7, 49),
        "ttn": (11, 106),
    }
    assert len({plan.file_name for plan in whole}) == 310


def test_the_balanced_cohort_has_every_zone_of_24_patients_and_every_condition_at_every_site():
    balanced = plan_cohort(BALANCED)
    assert len({(plan.subject, plan.zone) for plan in balanced}) == len(balanced) == 24 * len(Zone)
    assert len({(p.patient.condition, p.patient.scanner.site) for p in balanced}) == 6 * 3


def test_the_manifest_has_consistent_ages_and_names_that_hide_the_label(tmp_path):
    def days(pattern, text):
        weeks, extra = re.fullmatch(pattern, text).groups()
        return 7 * int(weeks) + int(extra)

    rows = read_manifest(write_manifest(plan_cohort(WHOLE), tmp_path))
    assert len(rows) == 310
    for row in rows:
        gestation = days(r"(\d\d)\+([0-6])", row["gestational_age"])
        corrected = days(r"(\d\d)w([0-6])d", row["corrected_age"])
        assert corrected == gestation + int(row["day_of_life"])
        assert re.fullmatch(r"synthetic-\d{3}-\d\d-[RL][123]\.mp4", row["path"])
    assert len({row["label"] for row in rows if row["subject"] <= "synthetic-006"}) > 1


def test_written_clips_decode_to_what_was_drawn(tmp_path):
    manifest = write_cohort(tmp_path / "new", TINY)
    paths = [row["path"] for row in read_manifest(manifest)]
    assert sorted(file.name for file in manifest.parent.iterdir()) == ["manifest.csv", *paths]

    plan = plan_cohort(TINY)[0]
    drawn, _ = render(
        plan.patient, plan.zone, plan.findings, seed=plan.seed, frames=plan.frames, size=plan.size
    )
    with av.open(manifest.parent / plan.file_name) as video:
        decoded = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)])
    assert decoded.shape == (5, 96, 128)
    assert np.abs(decoded.astype(int) - drawn).mean() < 3


def test_threads_write_the_same_bytes(tmp_path):
    tiny = plan_cohort(TINY, seed=5)
    in_turn = [write_clip(plan, tmp_path / "one") for plan in tiny]
    with ThreadPoolExecutor(4) as pool:
        at_once = list(pool.map(lambda plan: write_clip(plan, tmp_path / "four"), tiny))
    assert [path.read_bytes() for path in in_turn] == [path.read_bytes() for path in at_once]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conditions": []}, "at least one condition"),
        ({"patients": 0}, "at least one patient"),
        ({"clips": 0}, "a clip for each"),
        ({"size": (65, 64)}, "even number"),
    ],
)
def test_an_impossible_shape_is_explained(settings, message):
    with pytest.raises(UsageError, match=message):
        CohortShape.even(**{"conditions": ["ttn"], "patients": 1, "clips": 1, **settings})
