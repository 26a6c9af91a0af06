import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.uncertainty.calibration import HIGHEST_CONFORMAL_THRESHOLD
from pleura.uncertainty.decision import Decision

SLICES = np.array([[0.99, 0.01]] * 17 + [[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]])


def test_the_least_well_slices_decide_a_volume():
    assert Decision(well=0, deciding_share=0.1).deciding_frames(SLICES).tolist() == [17, 19]


def test_without_a_well_class_the_surest_decide_and_by_default_all_do():
    assert Decision(deciding_share=0.1).deciding_frames(SLICES).tolist() == [0, 1]
    assert len(Decision(well=0).deciding_frames(SLICES)) == 20


def test_a_threshold_is_about_the_positive_class():
    assert Decision(positive=1, threshold=0.3).answers(SLICES[16:]).tolist() == [0, 1, 1, 1]
    assert Decision(positive=0, threshold=0.15).answers(SLICES[16:]).tolist() == [0, 0, 0, 1]


@given(st.floats(0.5, 1), st.floats(0, 0.5), st.integers(25, 600))
def test_a_small_lesion_in_a_long_series_is_never_ruled_out(lesion, background, length):
    ill = np.where(np.arange(length) < 4, lesion, background)
    decision = Decision(well=0, deciding_share=0.15, usual_slices=24)
    (pooled,) = decision.of_scan(np.column_stack([1 - ill, ill]))
    assert HIGHEST_CONFORMAL_THRESHOLD < pooled[
        1
    ] <= lesion + 1e-9 and pooled.sum() == pytest.approx(1)


def test_a_long_series_needs_more_than_a_few_doubtful_slices_to_be_called_ill():
    decision = Decision(well=0, deciding_share=0.15, usual_slices=24)

    def pooled(doubtful, length):
        ill = np.where(np.arange(length) < doubtful, 0.85, 0.05)
        return decision.of_scan(np.column_stack([1 - ill, ill]))[0, 1]

    assert pooled(6, 300) < 0.5 < pooled(6, 24) == pytest.approx(pooled(300, 300))
