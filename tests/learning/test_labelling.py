import numpy as np
import pytest

from pleura.learning import labelling
from pleura.learning.labelling import informative_order, label_doubts

CLUSTERS = np.arange(60) % 3
FEATURES = (np.eye(8)[CLUSTERS] + np.random.default_rng(0).normal(0, 0.1, (60, 8))).astype("f4")


@pytest.mark.parametrize("covered", [30, 60])
def test_clusters_with_no_label_come_first(monkeypatch, covered):
    monkeypatch.setattr(labelling, "MOST_COVERED", covered)
    order = informative_order(FEATURES, np.arange(60) == 0)
    assert set(CLUSTERS[order[:2]]) == {1, 2} and sorted(order) == list(range(1, 60))
    assert len(set(CLUSTERS[informative_order(FEATURES, np.zeros(60, bool))[:3]])) == 3


@pytest.mark.parametrize("graded", [False, True])
def test_only_the_wrong_labels_are_doubted(graded):
    labels = CLUSTERS.copy()
    labels[[0, 2]] = 2, 0
    doubts = label_doubts(FEATURES, labels, np.arange(60) // 2, graded=graded)
    assert np.flatnonzero(doubts > 0).tolist() == [0, 2]


def test_nothing_is_doubted_without_other_patients_to_learn_from():
    for labels, patients in ((CLUSTERS, CLUSTERS * 0), (CLUSTERS * 0, CLUSTERS), (CLUSTERS,) * 2):
        assert not (label_doubts(FEATURES, labels, patients, graded=False) > 0).any()
