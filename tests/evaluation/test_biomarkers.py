from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import pleura
from pleura.evaluation.biomarkers import compare_classes


def groups(features, shift):
    random = np.random.default_rng(0)
    sizes = {"a": 9, "b": 14, "c": 20}
    return {
        name: random.normal(code * np.asarray(shift), 1, (size, features))
        for code, (name, size) in enumerate(sizes.items())
    }


def test_the_table_is_scipys_tests_corrected_for_their_number():
    values = groups(8, np.linspace(0, 1.2, 8))
    table = {marker.feature: marker for marker in compare_classes(values, range(8))}
    columns = [[group[:, feature] for group in values.values()] for feature in range(8)]
    tests = {
        "anova": stats.f_oneway,
        "kruskal_wallis": stats.kruskal,
        "shapiro_wilk": lambda *parts: stats.shapiro(
            np.concatenate([part - part.mean() for part in parts])
        ),
    }
    for name, test in tests.items():
        expected = stats.false_discovery_control([test(*column).pvalue for column in columns])
        assert [getattr(table[feature], name) for feature in range(8)] == pytest.approx(expected)
    selected = [feature for feature, marker in table.items() if marker.anova <= 0.05]
    assert 2 < len(selected) < 8
    for feature in selected:
        tukey = stats.tukey_hsd(*columns[feature])
        expected = {
            f"{'abc'[first]} > {'abc'[second]}"
            for first, second in permutations(range(3), 2)
            if tukey.statistic[first, second] > 0
            and tukey.pvalue[first, second] < 0.05 * len(selected) / 8
        }
        assert set(table[feature].differing_pairs) == expected


def test_two_classes_differ_where_their_t_test_says():
    first, second, _ = groups(40, np.linspace(0, 2.5, 40)).values()
    table = compare_classes({"a": first, "b": second}, range(40))
    selected = [marker for marker in table if marker.anova <= 0.05]
    assert 5 < len(selected) < 35
    for marker in table:
        p = stats.f_oneway(first[:, marker.feature], second[:, marker.feature]).pvalue
        assert bool(marker.differing_pairs) == (p < 0.05 * len(selected) / 40)


def test_noise_gives_no_biomarker_and_constants_are_left_out():
    values = groups(500, 0)
    for group in values.values():
        group[:, 0] = 1
    table = compare_classes(values, range(500))
    assert len(table) == 499
    assert min(marker.kruskal_wallis for marker in table) > 0.05


def test_a_feature_that_some_patients_lack_is_tested_on_the_rest():
    values = groups(3, [0, 2, 2])
    values["b"][:4, 1], values["a"][2:, 2] = np.nan, np.nan
    first, second = compare_classes(values, ["all", "some", "too few"])
    assert (first.feature, second.feature) == ("some", "all")
    known = [column[~np.isnan(column)] for column in (one[:, 1] for one in values.values())]
    assert first.kruskal_wallis == pytest.approx(stats.kruskal(*known).pvalue)


def test_each_patient_counts_once(synthetic_manifest, quick):
    (best,) = (
        pleura.evaluate(synthetic_manifest, "dtcwt-lda", settings=quick).biomarkers[:1].itertuples()
    )
    frames = pleura.extract_features(synthetic_manifest, "dtcwt-lda", settings=quick)
    patients = frames.groupby(["label", "subject"])[best.feature].mean()
    assert best.median_rds == pytest.approx(patients["rds"].median())
