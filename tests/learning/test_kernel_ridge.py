from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.metrics import roc_auc_score

from pleura.learning import design, kernel_ridge
from pleura.learning.kernel_ridge import MultipleKernelRidge
from pleura.learning.ridge import Ridge
from pleura.learning.samples import NO_COPY, Samples

NAMES = [f"{source}.all.{column}" for source in ("noise", "signal") for column in range(10)]
PATIENTS = np.arange(120)
LABELS = PATIENTS % 2


def samples(seed, shift=0.8):
    values = np.random.default_rng(seed).normal(size=(120, 20)).astype(np.float32)
    values[:, 10:] += shift * LABELS[:, None]
    return Samples(values)


def accuracy(blend, tested):
    return (blend.predict(tested) == LABELS).mean()


@given(st.integers(0, 100), st.sampled_from([5, 60]))
def test_ridge_agrees_with_scikit_learn_whether_rows_or_columns_are_fewer(seed, columns):
    random = np.random.default_rng(seed)
    design, targets = (random.normal(size=(30, n)).astype(np.float32) for n in (columns, 3))
    rows = np.arange(4, 29)
    targets, row_weights = targets[rows], random.uniform(0.2, 1, len(rows))
    weights, bias = Ridge.of(design).solve(rows, targets, row_weights, 0.5)
    oracle = linear_model.Ridge(0.5, fit_intercept=False)
    oracle.fit(np.column_stack([design[rows], np.ones(len(rows))]), targets, row_weights)
    assert np.vstack([weights, bias]) == pytest.approx(oracle.coef_.T, abs=1e-3)


def test_it_weighs_the_source_that_helps():
    blend = MultipleKernelRidge(NAMES).fit(samples(0), LABELS, PATIENTS)
    others = [
        MultipleKernelRidge(NAMES).fit(samples(seed), LABELS, PATIENTS) for seed in range(2, 6)
    ]
    assert np.mean([one.shares_["signal"] for one in (blend, *others)]) > 0.6
    assert sum(blend.shares_.values()) == pytest.approx(1)
    assert accuracy(blend, samples(1)) > 0.8


def test_its_probabilities_are_about_as_sure_as_it_is_right():
    fitted, tested = (
        MultipleKernelRidge(NAMES).fit(samples(0, 0.5), LABELS, PATIENTS),
        samples(1, 0.5),
    )
    confidence = fitted.predict_proba(tested).max(axis=1).mean()
    assert confidence == pytest.approx(accuracy(fitted, tested), abs=0.1)


def test_a_clinical_column_is_a_source_too():
    def with_age(seed):
        return replace(samples(seed, shift=0), clinical={"age": 40.0 + 20 * LABELS + PATIENTS % 7})

    blend = MultipleKernelRidge(NAMES).fit(with_age(0), LABELS, PATIENTS)
    assert max(blend.shares_, key=blend.shares_.get) == "clinical"
    assert accuracy(blend, with_age(1)) == 1


def test_a_constant_column_or_one_patients_own_value_gets_no_weight_and_is_not_kept():
    clinical = {"ward": np.full(120, 5.0), "rare": np.where(PATIENTS, np.nan, 1234.5)}
    blend = MultipleKernelRidge(NAMES).fit(replace(samples(0), clinical=clinical), LABELS, PATIENTS)
    assert blend.shares_["clinical"] == 0 and "1234" not in repr(blend.predictor_)


def test_altered_copies_teach_it_to_ignore_what_alteration_changes():
    plain = samples(0)
    plain.values[:, :10] += 3 * LABELS[:, None]
    altered = replace(plain, copies=(np.hstack([plain.values[::-1, :10], plain.values[:, 10:]]),))
    tested = samples(1)
    tested.values[:, :10] += 3 * LABELS[::-1, None]
    assert accuracy(MultipleKernelRidge(NAMES).fit(plain, LABELS, PATIENTS), tested) < 0.3
    assert accuracy(MultipleKernelRidge(NAMES).fit(altered, LABELS, PATIENTS), tested) > 0.8


def test_it_learns_what_no_straight_line_separates():
    def rings(seed):
        values = np.random.default_rng(seed).normal(size=(120, 2)).astype(np.float32)
        return Samples(values * (1 + 3 * LABELS[:, None]).astype(np.float32))

    assert accuracy(MultipleKernelRidge(NAMES[:2]).fit(rings(0), LABELS, PATIENTS), rings(1)) > 0.7


def test_gaps_constants_and_wild_values_give_finite_probabilities():
    train, tested = samples(0), samples(1)
    train.values[:, 0], train.values[:, 1], train.values[::3, 12] = 7, np.nan, np.nan
    tested.values[:, :3], tested.values[::2, 12] = 1e30, np.nan
    assert accuracy(MultipleKernelRidge(NAMES).fit(train, LABELS, PATIENTS), tested) > 0.75


def test_contributions_add_up_to_the_log_odds():
    predictor, one = (
        MultipleKernelRidge(NAMES).fit(samples(0), LABELS, PATIENTS).predictor_,
        samples(1)[[3]],
    )
    (first, second), bias = predictor.probabilities(one)[0], predictor.bias[1] - predictor.bias[0]
    total = predictor.contributions(one, 1, 0).features.sum() + bias
    assert total == pytest.approx(np.log(second / first), abs=1e-4)


def partly_augmented(seed):
    plain, copied = samples(seed), PATIENTS % 3 == 0
    copy = samples(seed + 50).values[copied]
    places = np.where(copied, np.cumsum(copied) - 1, NO_COPY)
    return replace(plain, copies=(copy,), copy_rows=places, clinical={"age": 40.0 + PATIENTS % 7})


def test_chosen_rows_share_one_table_and_keep_their_own_copies():
    whole = partly_augmented(0)
    part = whole[np.arange(3, 60)][np.array([0, 1, 6])]
    assert part.table is whole.table and part.originals.tolist() == [0, 1, 2, 0, 2]
    expected = np.vstack([whole.values[[3, 4, 9]], whole.copies[0][[1, 3]]])
    assert np.array_equal(part.augmented(), expected)
    assert np.array_equal(part.augmented(np.array([2, 5])), expected[:, [2, 5]])


def test_a_fit_in_batches_is_about_that_of_all_rows_at_once(monkeypatch):
    def scores():
        fitted = MultipleKernelRidge(NAMES).fit(partly_augmented(0), LABELS, PATIENTS)
        return fitted.predictor_.scores(partly_augmented(1))[:, 1]

    at_once = scores()
    monkeypatch.setattr(kernel_ridge, "MOST_VALUES", 13_000)
    monkeypatch.setattr(kernel_ridge, "MOST_SCANS", 60)
    in_batches = scores()
    assert 0.95 < np.corrcoef(at_once, in_batches)[0, 1] < 0.99999
    assert in_batches.std() == pytest.approx(at_once.std(), rel=0.4)


def test_scans_outside_the_sample_are_learnt_too(monkeypatch):
    def auc(count):
        labels = np.arange(count + 500) % 2
        values = np.random.default_rng(0).normal(size=(len(labels), 200)) + 0.12 * labels[:, None]
        data, names = Samples(values.astype(np.float32)), [f"a.all.{n}" for n in range(200)]
        rows = np.arange(500, len(labels))
        fitted = MultipleKernelRidge(names).fit(data[rows], labels[rows], rows)
        return roc_auc_score(labels[:500], fitted.predict_proba(data[np.arange(500)])[:, 1])

    monkeypatch.setattr(kernel_ridge, "MOST_VALUES", 73_000)
    assert auc(2000) > auc(100) + 0.05


def test_a_sample_keeps_a_rare_class_and_the_others_proportions():
    strata = np.repeat([0, 1, 2], [6000, 3000, 5])
    counts = np.bincount(strata[kernel_ridge._sampling_ranks(strata, 0) < 905])
    assert counts == pytest.approx([600, 300, 5], rel=0.03)


@pytest.mark.parametrize("kind", [kernel_ridge.FindingsRidge, kernel_ridge.ScoreRidge])
def test_a_small_sample_does_not_change_the_scale_of_the_answers(kind, monkeypatch):
    random, patients = np.random.default_rng(0), np.arange(1500)
    truth = (random.random((1500, 1)) < 0.3).astype(float)
    data = Samples((random.normal(size=(1500, 20)) + 0.4 * truth).astype(np.float32))
    at_once = kind(NAMES).fit(data, truth, patients).predictor_.probabilities(data)
    monkeypatch.setattr(kernel_ridge, "MOST_VALUES", 40_000)
    in_batches = kind(NAMES).fit(data, truth, patients).predictor_.probabilities(data)
    assert abs(at_once - in_batches).mean() < 0.04


def test_the_size_of_the_blocks_of_columns_changes_nothing(monkeypatch):
    data = replace(partly_augmented(0), clinical={"age": LABELS + np.sin(PATIENTS)})
    whole = MultipleKernelRidge(NAMES).fit(data, LABELS, PATIENTS).predict_proba(data)
    monkeypatch.setattr(design, "VALUES_A_BLOCK", 7 * len(data))
    in_blocks = MultipleKernelRidge(NAMES).fit(data, LABELS, PATIENTS).predict_proba(data)
    assert in_blocks == pytest.approx(whole, abs=1e-3)


def test_a_large_cohort_of_one_patient_a_class_is_fitted_without_inner_folds(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_VALUES", 2_000)
    fitted = MultipleKernelRidge(NAMES).fit(samples(0), LABELS, LABELS)
    assert accuracy(fitted, samples(1)) > 0.7
