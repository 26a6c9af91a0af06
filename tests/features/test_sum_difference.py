from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pleura.features.sum_difference import sum_difference_entropy


@given(st.integers(0, 100), st.integers(-3, 3), st.integers(-3, 3))
def test_entropy_is_that_of_the_sums_plus_that_of_the_signed_differences(seed, down, across):
    levels = np.random.default_rng(seed).integers(0, 9, (9, 12))  # 0 is outside the region.
    region = {place: level for place, level in np.ndenumerate(levels) if level}
    pairs = [
        (level, region[row + down, column + across])
        for (row, column), level in region.items()
        if (row + down, column + across) in region
    ]
    histograms = Counter(map(sum, pairs)), Counter(first - second for first, second in pairs)
    expected = sum(stats.entropy(list(counts.values()), base=2) for counts in histograms)
    assert sum_difference_entropy(levels, 8, offset=(down, across)) == pytest.approx(expected)


def test_a_flat_region_and_one_without_pairs_have_none():
    assert sum_difference_entropy(np.ones((4, 4), int), 8) == 0
    assert sum_difference_entropy([[1, 2]], 8, offset=(5, 0)) == 0
