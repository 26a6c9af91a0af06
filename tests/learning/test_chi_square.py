import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pleura.learning.discriminant import chi_square_scores


@given(st.integers(0, 1000), st.integers(12, 300), st.integers(2, 6), st.booleans())
def test_scores_equal_scipys_test_on_the_same_bins(seed, rows, classes, tied):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    values = random.normal(labels[:, None] * random.random(4), 1).astype(np.float32)
    values = values.round() if tied else values
    for column, score in zip(values.T, chi_square_scores(values, labels), strict=True):
        edges = np.sort(column)[[-(-rows * step // 10) - 1 for step in range(1, 10)]]
        table = stats.contingency.crosstab(np.searchsorted(edges, column), labels).count
        expected = stats.chi2_contingency(table, correction=False).pvalue
        assert score == pytest.approx(-np.log(expected), abs=1e-6)


def test_a_constant_column_scores_nothing():
    assert (
        chi_square_scores(np.ones((20, 300), np.float32), np.arange(20) % 2).tolist() == [0] * 300
    )


def test_strong_features_keep_their_order_where_p_underflows():
    labels = np.arange(6000) % 2
    noise = np.random.default_rng(0).normal(size=(6000, 1))
    scores = chi_square_scores(
        (noise + labels[:, None] * np.linspace(0.2, 4, 20)).astype("f4"), labels
    )
    assert scores[0] < 700 < scores[-1] < np.inf
    assert (np.diff(scores) > 0).all()
