import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from pleura.evaluation.class_roles import positive_class
from pleura.evaluation.metrics import measure, paired_differences
from pleura.evaluation.scores import Scores
from pleura.uncertainty.decision import Decision


def scores(seed, classes=2, rows=60, skill=1.0):
    labels = np.arange(rows) % classes
    noise = np.random.default_rng(seed).random((rows, classes))
    # Rounded, so that some probabilities tie.
    odds = (noise + 0.3 * skill * np.eye(classes)[labels]).round(1) + 0.1
    return Scores(
        odds / odds.sum(axis=1, keepdims=True),
        labels,
        np.arange(rows),
        np.arange(rows),
        Decision(positive=1 if classes == 2 else None),
    )


@given(st.integers(0, 1000), st.integers(2, 5))
def test_values_equal_scikit_learns(seed, classes):
    held = scores(seed, classes, rows=61)
    truth, answers, binary = held.labels, held.predicted, classes == 2
    averaging = {"average": "binary" if binary else "macro", "zero_division": 0}
    specificities = [oracle.recall_score(truth != code, answers != code) for code in range(classes)]
    expected = {
        "accuracy": oracle.accuracy_score(truth, answers),
        "balanced_accuracy": oracle.balanced_accuracy_score(truth, answers),
        "sensitivity": oracle.recall_score(truth, answers, **averaging),
        "specificity": specificities[1] if binary else np.mean(specificities),
        "precision": oracle.precision_score(truth, answers, **averaging),
        "f1": oracle.f1_score(truth, answers, **averaging),
        "auc": oracle.roc_auc_score(
            truth, held.probabilities[:, 1] if binary else held.probabilities, multi_class="ovr"
        ),
    }
    ours = measure(held, 0)
    assert {name: figure.value for name, figure in ours.overall.items()} == pytest.approx(expected)
    assert all(
        0 <= figure.low <= figure.value <= figure.high <= 1 for figure in ours.overall.values()
    )
    assert np.array_equal(ours.confusion, oracle.confusion_matrix(truth, answers))


def test_more_frames_of_the_same_patients_do_not_narrow_an_interval():
    once = scores(0)
    columns = (once.probabilities, once.labels, once.units, once.scans)
    repeated = Scores(*(np.repeat(column, 20, axis=0) for column in columns), once.decision)
    for name, figure in measure(once, 0).overall.items():
        assert vars(measure(repeated, 0).overall[name]) == pytest.approx(vars(figure))


def test_intervals_cover_the_truth_about_95_times_in_100():
    truth = measure(scores(0, rows=4000), 0).overall["auc"].value
    intervals = [measure(scores(seed), 0).overall["auc"] for seed in range(1, 151)]
    assert 0.89 <= np.mean([figure.low <= truth <= figure.high for figure in intervals]) <= 0.99


def test_a_perfect_score_on_few_patients_is_not_certain():
    figure = measure(scores(0, rows=10, skill=9), 0).overall["accuracy"]
    assert (figure.value, figure.low) == pytest.approx((1, 0.6915), abs=1e-4)


def test_differences_are_paired():
    weak, strong = measure(scores(0), 0), measure(scores(0, skill=1.5), 0)
    assert vars(paired_differences(weak, weak)["auc"]) == {"value": 0, "low": 0, "high": 0}
    assert strong.overall["auc"].low < weak.overall["auc"].high
    assert paired_differences(strong, weak)["auc"].low > 0


def test_pooling_takes_means_and_leaves_out_an_owner_with_two_labels():
    probabilities = np.array([[1, 0], [0.5, 0.5], [0, 1], [0, 1]])
    rows = Scores(probabilities, np.array([0, 0, 0, 1]), np.arange(4), np.arange(4))
    assert rows.pooled(np.array([7, 7, 9, 9])).probabilities.tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (("covid", "non_covid"), 0),
        (("normal", "pneumonia"), 1),
        (("0", "1"), 1),
        (("Malignant cases", "Normal cases"), 0),
        (("abnormal", "non-small cell"), 1),
        (("ill", "None"), 0),
    ],
)
def test_the_disease_is_the_positive_class(classes, positive):
    assert positive_class(classes, None) == positive
    assert positive_class(classes, classes[1 - positive].upper()) == 1 - positive
