import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.uncertainty.calibration import HIGHEST_CONFORMAL_THRESHOLD
from pleura.uncertainty.decision import Aims, Decision, Labelled

SLICES = np.array([[0.99, 0.01]] * 17 + [[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]])


def test_the_least_well_slices_decide_a_volume():
    assert Decision(well=0, deciding_share=0.1).deciding_frames(SLICES).tolist() == [17, 19]


def test_without_a_well_class_the_surest_decide_and_by_default_all_do():
    assert Decision(deciding_share=0.1).deciding_frames(SLICES).tolist() == [0, 1]
    assert len(Decision(well=0).deciding_frames(SLICES)) == 20


def test_a_threshold_is_about_the_positive_class():
    assert Decision(positive=1, threshold=0.3).decide(SLICES[16:]).predicted.tolist() == [
        0,
        1,
        1,
        1,
    ]
    assert Decision(positive=0, threshold=0.15).decide(SLICES[16:]).predicted.tolist() == [
        0,
        0,
        0,
        1,
    ]


@given(st.floats(0.5, 1), st.floats(0, 0.5), st.integers(25, 600))
def test_a_small_lesion_in_a_long_series_is_never_ruled_out(lesion, background, length):
    ill = np.where(np.arange(length) < 4, lesion, background)
    decision = Decision(well=0, deciding_share=0.15, usual_slices=24)
    (pooled,) = decision.of_scans(np.column_stack([1 - ill, ill]), np.zeros(length, int))
    assert HIGHEST_CONFORMAL_THRESHOLD < pooled[
        1
    ] <= lesion + 1e-9 and pooled.sum() == pytest.approx(1)


def test_a_long_series_needs_more_than_a_few_doubtful_slices_to_be_called_ill():
    decision = Decision(well=0, deciding_share=0.15, usual_slices=24)

    def pooled(doubtful, length):
        ill = np.where(np.arange(length) < doubtful, 0.85, 0.05)
        return decision.of_scans(np.column_stack([1 - ill, ill]), np.zeros(length, int))[0, 1]

    assert pooled(6, 300) < 0.5 < pooled(6, 24) == pytest.approx(pooled(300, 300))


def test_without_a_well_class_a_few_sure_slices_still_keep_their_class_possible():
    rare = np.where(np.arange(300) < 5, 0.9, 0.02)
    decision = Decision(deciding_share=0.15, usual_slices=24)
    assert decision.of_scans(np.column_stack([1 - rare, rare]), np.zeros(300, int))[0, 1] > 0.2


def scans_of(ill, labels):
    ill, each = np.array(ill, float), np.ones(len(ill), int)
    return Labelled(np.column_stack([1 - ill, ill]), np.array(labels), each, each)


def test_one_diseased_zone_makes_a_patient_ill_and_the_worst_zone_finds_it():
    zones, patients = (
        scans_of([0.1, 0.9, 0.2, 0.1, 0.3], [0, 1, 0, 0, 0]),
        np.array([4, 4, 4, 2, 2]),
    )
    for pool, expected in {"max": [0.3, 0.9], "mean": [0.2, 0.4]}.items():
        pooled, first = Decision(well=0, pool=pool).of_patients(zones, patients)
        assert pooled.probabilities[:, 1] == pytest.approx(expected)
        assert (pooled.labels.tolist(), first.tolist()) == ([0, 1], [3, 0])
    assert Decision().of_patients(zones, patients)[1].tolist() == [3]


@pytest.mark.parametrize("aims", [Aims(), Aims(sensitivity=0.9)])
def test_a_patients_threshold_is_fitted_on_patients(aims):
    def cohort(seed):
        patients = np.arange(400).repeat(6)
        labels = (patients % 2) * (np.arange(2400) % 6 == 0)
        logits = np.random.default_rng(seed).normal(4.5 * (2 * labels - 1), 3)
        return scans_of(1 / (1 + np.exp(-logits)), labels), patients

    (zones, patients), (new, _) = cohort(0), cohort(1)
    plain = Decision(positive=1, well=0, pool="max")
    fitted = plain.fit(zones.probabilities, np.arange(2400), zones.labels, patients, patients, aims)
    pooled, _ = fitted.of_patients(
        scans_of(fitted.calibrated(new.probabilities)[:, 1], new.labels), patients
    )
    right = fitted.decide(pooled.probabilities, counts=pooled.counts).predicted == pooled.labels
    assert right[pooled.labels == 0].mean() > 0.7 and 0.78 < right[pooled.labels == 1].mean() < 0.96
