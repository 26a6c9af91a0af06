import numpy as np
import pytest
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pleura.learning.discriminant import SelectedLda
from pleura.learning.predictors import ColumnCoding
from pleura.learning.samples import Samples

PATIENTS = np.arange(240) // 4
LABELS = np.digitize(PATIENTS, [10, 30])


def samples(seed=0, **clinical):
    """Only columns 3, 7 and 11 tell the classes apart."""
    values = np.random.default_rng(seed).normal(size=(240, 40)).astype(np.float32)
    values[:, [3, 7, 11]] += 2 * np.eye(3, dtype=np.float32)[LABELS]
    return Samples(values, clinical)


@pytest.mark.parametrize(("priors", "theirs"), [("equal", [1 / 3] * 3), ("empirical", None)])
def test_probabilities_equal_scikit_learns(priors, theirs):
    train, test = samples(), samples(1)
    ours = SelectedLda(8, priors=priors).fit(train, LABELS, PATIENTS)
    oracle = LinearDiscriminantAnalysis(priors=theirs).fit(train.values[:, ours.chosen_], LABELS)
    assert set(ours.chosen_[:3]) == {3, 7, 11}
    expected = oracle.predict_proba(test.values[:, ours.chosen_])
    np.testing.assert_allclose(ours.predict_proba(test), expected, atol=1e-4)


def test_the_curve_equals_a_fresh_fit_at_each_count():
    age = np.random.default_rng(2).normal(LABELS, 2)
    train, test = samples(age=age), samples(1, age=age)
    estimator = SelectedLda(max_features=20)
    curve = clone(estimator).fit(train, LABELS, PATIENTS).predict_by_count(test)
    assert curve.shape == (20, 240)
    for count in (1, 2, 9, 20):
        fresh = clone(estimator).set_params(features=count).fit(train, LABELS, PATIENTS)
        assert np.array_equal(curve[count - 1], fresh.predict(test))


def test_inner_folds_choose_enough_features_and_not_all():
    chosen = SelectedLda("auto", max_features=40).fit(samples(), LABELS, PATIENTS).chosen_
    assert 3 <= len(chosen) < 20


def test_clinical_columns_are_kept_however_useless_or_collinear():
    random = np.random.default_rng(3)
    born, days = random.uniform(24, 41, 240), random.uniform(0, 60, 240)
    clinical = {"ga": born, "dol": days, "cga": born + days / 7, "same": np.full(240, 0.1)}
    fitted = SelectedLda(3).fit(samples(**clinical), LABELS, PATIENTS)
    assert fitted.predictor_.weights.shape == (7, 3)
    test = samples(1, **clinical | {"same": np.full(240, 900.0)})
    assert (fitted.predict(test) == LABELS).mean() > 0.8


def test_a_missing_number_gets_the_median_of_training_patients():
    column = np.array([1.0, 1, 1, 1, 5, 6, np.nan])
    coding = ColumnCoding.fit("crp", column, np.array([0, 0, 0, 0, 1, 2, 3]))
    assert coding.encode(np.array([np.nan, 100])).tolist() == [[5], [100]]


def test_an_answer_that_one_patient_gave_is_not_stored():
    column = np.array(["f", "f", "m", "m", "jane roe", "jane roe", ""], object)
    coding = ColumnCoding.fit("sex", column, np.array([0, 1, 2, 3, 4, 4, 5]))
    assert coding.categories == ("f", "m")
    encoded = coding.encode(np.array(["m", "", "other"], object))
    assert encoded.tolist() == [[0, 1], [0.4, 0.4], [0.4, 0.4]]
