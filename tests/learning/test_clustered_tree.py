import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from pleura.learning.clustered_tree import ClusteredTree
from pleura.learning.samples import Samples
from pleura.learning.tree import drawn_tree, tree_columns

PATIENTS = np.arange(200) // 2


def blobs(seed):
    labels = PATIENTS % 3
    values = (
        np.random.default_rng(seed).normal(size=(200, 12)) + 1.2 * np.eye(3).repeat(4, 1)[labels]
    )
    return Samples(values.astype(np.float32)), labels


def test_the_stored_tree_answers_as_scikit_learns():
    (train, labels), (test, _) = blobs(0), blobs(1)
    fitted = ClusteredTree(4).fit(train, labels, PATIENTS)
    stored = fitted.predictor_
    seen, unseen = (tree_columns(part, (), stored.projection) for part in (train, test))
    oracle = DecisionTreeClassifier(class_weight="balanced", random_state=0, **fitted.best_params_)
    assert np.array_equal(fitted.predict(test), oracle.fit(seen, labels).predict(unseen))
    assert (fitted.predict(test) == labels).mean() > 0.8


def test_tuning_by_patient_is_not_fooled_by_a_patients_own_copies():
    random = np.random.default_rng(0)
    patients = np.arange(60).repeat(8)
    samples, labels = (
        Samples(random.normal(size=(60, 6)).astype(np.float32)[patients]),
        patients % 2,
    )
    by_row = ClusteredTree().fit(samples, labels, np.arange(480)).best_params_
    by_patient = ClusteredTree().fit(samples, labels, patients).best_params_
    assert by_patient["max_depth"] < by_row["max_depth"]


def test_the_drawn_tree_asks_the_question_that_decides():
    samples, _ = blobs(0)
    smoker = np.array(["no", "yes"], object)[PATIENTS % 2]
    fitted = ClusteredTree().fit(
        Samples(samples.values, {"smoker": smoker}), PATIENTS % 2, PATIENTS
    )
    root = drawn_tree(fitted.predictor_, ["well", "ill"]).root
    assert (root.text, root.yes.text, root.no.text) in {
        ("smoker is not yes?", "well (99%)", "ill (99%)"),
        ("smoker is not no?", "ill (99%)", "well (99%)"),
    }


@pytest.mark.parametrize(
    ("part", "factor"), [("no", 0), ("no", 99), ("column", 99), ("shares", -1)]
)
def test_a_stored_tree_that_loops_or_points_nowhere_is_refused(part, factor):
    samples, labels = blobs(0)
    stored = ClusteredTree(2).fit(samples, labels, PATIENTS).predictor_
    with pytest.raises(ValueError, match="do not fit together"):
        type(stored)(**stored.model_dump() | {part: getattr(stored, part) * factor})
