import numpy as np

from pleura.learning.decision import Decision

SLICES = np.array([[0.99, 0.01]] * 17 + [[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]])


def test_the_least_well_slices_decide_a_volume():
    assert Decision(well=0, deciding_share=0.1).deciding_frames(SLICES).tolist() == [17, 19]


def test_without_a_well_class_the_surest_decide_and_by_default_all_do():
    assert Decision(deciding_share=0.1).deciding_frames(SLICES).tolist() == [0, 1]
    assert len(Decision(well=0).deciding_frames(SLICES)) == 20


def test_a_threshold_is_about_the_positive_class():
    assert Decision(positive=1, threshold=0.3).answers(SLICES[16:]).tolist() == [0, 1, 1, 1]
    assert Decision(positive=0, threshold=0.15).answers(SLICES[16:]).tolist() == [0, 0, 0, 1]
