import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.learning.predictors import softmax
from pleura.uncertainty.calibration import (
    Calibration,
    ConformalThresholds,
    conformal_threshold,
    lower_bound,
)
from pleura.uncertainty.decision import Decision


def draw(count, seed, classes=3):
    """True probabilities, and labels drawn from them."""
    random = np.random.default_rng(seed)
    true = softmax(random.normal(0, 1.5, (count, classes)))
    return true, (random.random((count, 1)) > true.cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize("distortion", [0.4, 1, 6])
def test_it_undoes_too_much_or_too_little_confidence(distortion):
    true, labels = draw(3000, 0)
    said = softmax(distortion * np.log(true))
    fitted = Calibration.fit(said, labels, np.ones(len(labels)), len(labels))
    assert abs(fitted.apply(said) - true).mean() < 0.02


def test_a_few_patients_luck_does_not_always_change_true_probabilities():
    fits = [Calibration.fit(*draw(24, seed), np.ones(24), 24) for seed in range(40)]
    assert np.mean([fitted.power == pytest.approx(1) for fitted in fits]) > 0.25


def test_a_trees_certainties_become_its_hit_rate():
    labels = np.arange(400) % 2
    said = np.eye(2)[np.where(np.arange(400) < 80, 1 - labels, labels)]
    calibrated = Calibration.fit(said, labels, np.ones(400), 400).apply(said)
    assert calibrated.max(axis=1) == pytest.approx(0.8, abs=0.03)


def test_ten_patients_without_a_mistake_do_not_make_it_certain():
    labels = np.arange(10) % 2
    said = np.eye(2)[labels]
    assert Calibration.fit(said, labels, np.ones(10), 10).apply(said).max() <= 11 / 12 + 1e-9


@given(st.integers(0, 1000), st.integers(2, 6))
def test_calibration_keeps_the_likeliest_class(seed, classes):
    said, labels = draw(20, seed, classes)
    calibrated = Calibration.fit(said, labels, np.ones(20), 20).apply(said)
    assert (calibrated.argmax(axis=1) == said.argmax(axis=1)).all()
    assert calibrated.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(("rate", "scans_each"), [(0.05, 1), (0.1, 1), (0.1, 6)])
def test_sets_cover_as_stated_even_if_each_patients_scans_are_alike(rate, scans_each):
    missed = []
    for seed in range(200):
        true, labels = draw(239, seed)
        units = np.repeat(np.arange(39), scans_each)
        floor = conformal_threshold(true[units], labels[units], units, rate)
        missed.append((true[np.arange(39, 239), labels[39:]] < floor).mean())
    assert rate / 2 < np.mean(missed) < rate + 0.01


def test_with_too_few_patients_nothing_is_ruled_out():
    values = np.linspace(0.5, 1, 80)
    assert lower_bound(values, np.arange(80) % 8, 0.1) == 0
    assert lower_bound(values[:9], np.arange(9), 0.1) == 0.5


def test_nothing_is_ruled_out_for_an_unusual_scan():
    decision = Decision(conformal=ConformalThresholds(error_rate=0.1, scan=0.2, patient=0.05))
    sets = decision.decide(np.array([[0.99, 0.01]] * 2), unusual=[False, True]).sets
    assert sets.tolist() == [[True, False], [True, True]]


def test_a_set_holds_the_answer_and_every_class_at_the_floor():
    decision = Decision(conformal=ConformalThresholds(error_rate=0.1, scan=0.2, patient=0.05))
    rows = np.array([[0.9, 0.06, 0.04], [0.7, 0.2, 0.1]])
    assert decision.decide(rows).sets.tolist() == [[True, False, False], [True, True, False]]
    assert decision.decide(rows, counts=np.ones(2)).sets.sum(axis=1).tolist() == [2, 3]
