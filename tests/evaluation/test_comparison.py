import numpy as np
import pytest
from scipy import stats

import pleura
from pleura.cohorts.targets import Question
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import Difference, Run, Significance, paired_differences
from pleura.evaluation.cross_validation import OutOfFold
from pleura.evaluation.metrics import Metrics


def runs(folds):
    return [Run({}, row.tolist(), 0.2) for row in folds]


def test_the_corrected_test_widens_the_paired_one_for_overlapping_training_sets():
    ours, theirs = np.random.default_rng(0).normal([[[0.85]], [[0.8]]], 0.05, (2, 10, 5))
    found = Significance.of(runs(ours), runs(theirs))
    paired = stats.ttest_rel(ours.ravel(), theirs.ravel()).statistic
    assert found.corrected == pytest.approx(2 * stats.t.sf(paired / np.sqrt(1 + 50 / 4), 49))
    assert found.student == pytest.approx(stats.ttest_ind(ours.mean(1), theirs.mean(1)).pvalue)
    assert vars(Significance.of(runs(ours), runs(ours))) == {
        "difference": 0,
        "student": 1,
        "corrected": 1,
    }


def test_each_repeat_is_the_run_of_the_next_seed(synthetic_manifest, quick):
    recipes = ["dtcwt-lda", "dtcwt-lda:features=1"]
    result = pleura.evaluate(synthetic_manifest, recipes, settings=quick, repeats=3, seed=5)
    alone = pleura.evaluate(synthetic_manifest, recipes[0], settings=quick, seed=7)
    third = result.metrics["recipes"]["dtcwt-lda"]["runs"][2]
    assert third["auc"] == alone.metrics["scan"]["auc"]["value"]
    p_value = result.metrics["differences"][0]["p_values"]["corrected"]
    assert f"p = {p_value:.2g}" in result.html and "the mean of 3 runs" in repr(result)


@pytest.mark.parametrize(("p_value", "sign"), [(0.09, 0), (0.01, 1)])
def test_with_repeats_the_first_run_alone_gives_no_verdict(p_value, sign):
    first_run = {"scan": {"auc": Estimate(0.1, 0.02, 0.2)}}
    assert Difference("a", "b", "", "auc", first_run).sign == 1
    assert Difference("a", "b", "", "auc", first_run, Significance(0.05, 0, p_value)).sign == sign


def test_a_paired_difference_is_on_the_patients_that_both_methods_scored():
    rows = np.arange(20)
    labels, sure = rows % 2, np.ones(20, bool)
    answers = np.where(rows < 4, 1 - labels, labels)
    sets = np.eye(2, dtype=bool)[answers]
    scores = OutOfFold(sets.astype(float), answers, sets, sure, labels, rows, rows, ~sure)
    everyone = Metrics(scores, Question("", ("a", "b"), positive=1), 0)
    first, second = ({"scan": everyone, "subject": everyone.subset(rows[n:])} for n in (0, 4))
    assert first["subject"].overall["accuracy"].value == 0.8
    assert paired_differences(first, second)["subject"]["accuracy"].value == 0
