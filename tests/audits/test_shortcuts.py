from dataclasses import replace

import numpy as np
import pytest
from rosters import roster_of

import pleura
from pleura.audits.shortcuts import find_shortcuts
from pleura.extraction.intake import extract_cohort
from pleura.runner import Runner
from pleura.scans.scan import Modality


def findings(roster, model_auc=None):
    found = find_shortcuts(roster, Modality.XRAY, model_auc)
    return {finding.kind: finding for finding in found}


def undermining(roster):
    return {kind: finding for kind, finding in findings(roster).items() if finding.undermines}


def sources_agreeing(share, patients):
    """Two classes and two sources, which go together in this share of the patients."""
    labels = np.arange(patients) % 2
    return roster_of(labels, sources=labels ^ (np.arange(patients) >= share * patients))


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
    assert all(finding.metrics["auc"] > 0.9 for finding in found.values())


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
        alarms += bool(undermining(roster))
    assert alarms <= 2


def test_a_class_with_its_own_source_is_told_once_even_in_a_tiny_cohort():
    found = undermining(roster_of([0, 0, 1, 2], sources=["here", "here", "there", "here"]))
    assert list(found) == ["source"] and "b shares no source" in found["source"].text


def test_sources_too_small_to_hold_out_still_show_in_the_overlap():
    labels = np.arange(60) % 2
    sources = [f"journal {row}" if labels[row] and row > 4 else "ward" for row in range(60)]
    assert "by only 7%" in undermining(roster_of(labels, sources=sources))["source"].text


@pytest.mark.parametrize(
    ("name", "kind"), [("cxr-multi", "source"), ("cxr-pneumonia", "aspect_ratio")]
)
def test_real_confounds_are_found_and_no_two_patients_are_tied(shared_data, name, kind):
    cohort = pleura.load_cohort(shared_data / name)
    part = replace(cohort, entries=cohort.entries[::4])
    runner = Runner(jobs=1, cache=False, progress=False)
    roster = extract_cohort(part, None, [], Modality.XRAY, runner).roster
    assert undermining(roster)[kind].metrics["auc"] > 0.75
    assert roster.units.max() == roster.patients.max()


@pytest.mark.parametrize("patients", [8, 20, 200])
def test_a_balanced_source_reads_as_chance(patients):
    finding = findings(sources_agreeing(0.5, patients), model_auc=0.5)["source"]
    assert finding.verdict == "no" and finding.metrics["auc"] == 0.5


def test_a_source_reads_at_its_true_strength():
    roster = sources_agreeing(0.78, 64)
    first = findings(roster)["source"]
    assert first.verdict == "yes" and first.metrics["auc"] == pytest.approx(0.78, abs=0.02)


def test_a_weak_shortcut_undermines_only_a_model_that_does_no_better():
    roster = sources_agreeing(0.64, 300)
    verdicts = [findings(roster, model_auc=auc)["source"].verdict for auc in (None, 0.9, 0.67, 0.6)]
    assert verdicts == ["no", "no", "yes", "yes"]


def test_a_perfect_shortcut_in_eight_patients_is_not_cleared():
    found = findings(roster_of(np.arange(8) % 2, lambda row: {"file_type": "AB"[row % 2]}))
    assert found["file_type"].metrics["auc"] == 1 and not found["file_type"].undermines
    assert found["file_type"].verdict == found["source"].verdict == "cannot tell"
    assert found["image_size"].verdict == "no"


@pytest.mark.parametrize(("tainted", "place"), [(0, "training data"), (1, "test set")])
def test_the_training_data_and_the_test_set_are_each_probed(tainted, place):
    rows = np.arange(80)
    marks = np.where(rows // 40 == tainted, rows % 2, rows // 2 % 2)
    roster = roster_of(
        rows % 2, lambda row: {"file_type": "AB"[marks[row]]}, sources=marks, external=40
    )
    found = undermining(roster)
    assert found.keys() == {"source", "file_type"}
    assert all(one.text.startswith(f"In the {place}") for one in found.values())


def test_a_test_set_of_one_class_is_not_an_alarm():
    labels, sources = [0, 1] * 10 + [1] * 4, [0, 0, 1, 1] * 5 + [2, 2, 3, 3]
    assert not undermining(roster_of(labels, sources=sources, external=4))
