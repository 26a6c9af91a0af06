import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from pleura.evaluation.bootstrap import class_draws, mean_draws, score_draws, weighted_auc


def binary(labels, scores, units=None):
    units = np.arange(len(labels)) if units is None else units
    probabilities, answers = np.c_[1 - scores, scores], (scores > 0.5).astype(int)
    return class_draws(labels, probabilities, answers, units, positive=1, counted=[0, 1], seed=0)[0]


@pytest.mark.parametrize("seed", range(3))
def test_class_metrics_are_scikit_learns(seed):
    random, labels = np.random.default_rng(seed), np.arange(60) % 3
    probabilities = random.multinomial(8, [1 / 3] * 3, 60) / 8
    answers, units = probabilities.argmax(axis=1), random.integers(0, 25, 60)
    overall, by_class = class_draws(
        labels, probabilities, answers, units, positive=None, counted=[0, 1, 2], seed=seed
    )
    assert {name: draws.value for name, draws in overall.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, answers),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, answers),
            "sensitivity": metrics.recall_score(labels, answers, average="macro"),
            "specificity": np.mean([(answers != code)[labels != code].mean() for code in range(3)]),
            "precision": metrics.precision_score(labels, answers, average="macro"),
            "f1": metrics.f1_score(labels, answers, average="macro"),
            "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        }
    )
    assert by_class[2]["f1"].value == pytest.approx(metrics.f1_score(labels == 2, answers == 2))


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auc_with_ties_is_scikit_learns(seed):
    random, inside = np.random.default_rng(seed), np.arange(30) % 3 == 0
    scores, weights = random.integers(0, 5, 30).astype(float), random.uniform(0.1, 1, (30, 2))
    expected = [metrics.roc_auc_score(inside, scores, sample_weight=one) for one in weights.T]
    assert weighted_auc(scores, inside, np.arange(30), weights) == pytest.approx(expected)


def test_auc_within_folds_ignores_an_offset_between_them():
    scores, inside = np.array([0.0, 1, 1, 2]), np.array([False, True, False, True])
    rows, weights = np.arange(4), np.ones((4, 1))
    assert weighted_auc(scores, inside, rows, weights) == 0.875
    assert weighted_auc(scores, inside, rows, weights, folds=rows // 2) == 1
    assert weighted_auc(scores, inside, rows, weights, folds=rows) == 0.5


def test_score_metrics_are_scikit_learns_and_scipys():
    random = np.random.default_rng(0)
    truth = random.choice([0, 1, 4], 50)
    predicted = (truth + random.normal(size=50)).clip(0, 4).round(1)
    found = score_draws(truth, predicted, np.arange(50) // 2, ordinal=True, seed=0)
    grades = np.rint(predicted).astype(int)
    kappa = metrics.cohen_kappa_score(truth, grades, labels=range(5), weights="quadratic")
    assert found["weighted_kappa"].value == pytest.approx(kappa)
    assert found["mae"].value == pytest.approx(metrics.mean_absolute_error(truth, predicted))
    assert found["spearman"].value == pytest.approx(stats.spearmanr(truth, predicted).statistic)
    lin = 2 * np.cov(truth, predicted, ddof=0)[0, 1]
    lin /= truth.var() + predicted.var() + (truth.mean() - predicted.mean()) ** 2
    found = score_draws(truth, predicted, np.arange(50), ordinal=False, seed=0)
    assert found["weighted_kappa"].value == pytest.approx(lin)


@pytest.mark.parametrize("truth", [np.arange(12) % 4, np.ones(12), np.full(12, 0.1)])
@pytest.mark.parametrize("ordinal", [True, False])
def test_a_constant_prediction_has_no_correlation_and_a_finite_interval(truth, ordinal):
    found = score_draws(truth, np.ones(12), np.arange(12), ordinal=ordinal, seed=0)
    for name in ("spearman", "weighted_kappa"):
        estimate = found[name].estimate
        assert estimate.value == pytest.approx(0) and -1 <= estimate.low < 0 < estimate.high <= 1


@pytest.mark.parametrize(("right", "patients"), [(0, 5), (4, 5), (5, 5), (15, 20), (198, 200)])
def test_a_proportion_gets_the_clopper_pearson_interval_however_often_it_is_copied(right, patients):
    exact = stats.binomtest(right, patients).proportion_ci()
    units = np.repeat(np.arange(patients), 6)
    found = mean_draws(units < right, units, seed=0).estimate
    assert (found.low, found.high) == pytest.approx(exact, abs=0.07 * (exact.high - exact.low))


def test_mistakes_never_raise_a_bound_and_a_rare_class_keeps_the_interval_wide():
    labels = np.repeat([0, 1], [100, 4])
    scores = np.linspace(0, 0.4, 104) + 0.5 * labels
    before = binary(labels, scores)
    assert before["balanced_accuracy"].estimate.low < 0.75
    for row in (0, 1, 2, 3, 4, 103, 102):
        scores[row] = 1 - labels[row]
        after = binary(labels, scores)
        for name, draws in after.items():
            assert draws.estimate.low <= before[name].estimate.low + 1e-9, name
            assert draws.estimate.high <= before[name].estimate.high + 1e-9, name
        before = after


def test_a_paired_difference_is_narrower_than_either_interval_but_never_a_point():
    labels = np.arange(200) % 2
    scores = np.random.default_rng(0).normal(0.4 + 0.2 * labels, 0.2)
    first, second = binary(labels, scores), binary(labels, scores)
    for name, draws in first.items():
        alone, paired = draws.estimate, (draws - second[name]).estimate
        assert paired.low < paired.value == 0 < paired.high
        assert paired.high - paired.low < (alone.high - alone.low) / 2


@pytest.mark.parametrize("auc", [0.6, 0.95])
def test_intervals_cover_the_truth_with_five_patients_in_a_class(auc):
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [50, 5])
    gap = np.sqrt(2) * stats.norm.ppf(auc)
    studies = [binary(labels, random.normal(0.5 + gap * (labels - 0.5))) for _ in range(100)]
    for name, truth in {"auc": auc, "balanced_accuracy": stats.norm.cdf(gap / 2)}.items():
        found = [study[name].estimate for study in studies]
        assert sum(one.low <= truth <= one.high for one in found) >= 92
