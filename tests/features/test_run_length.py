from itertools import groupby

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pleura.features.run_length import run_length_features, run_length_matrices


def runs_by_hand(quantised, grey_levels):
    rows, columns = quantised.shape
    rising, falling = (
        [image.diagonal(offset) for offset in range(1 - rows, columns)]
        for image in (quantised[::-1], quantised)
    )
    matrices = np.zeros((4, grey_levels + 1, max(rows, columns)), dtype=int)
    for matrix, lines in zip(matrices, (quantised, rising, quantised.T, falling), strict=True):
        for line in lines:
            for level, run in groupby(line):
                matrix[level, len(list(run)) - 1] += 1
    return matrices[:, 1:]


@given(
    st.integers(1, 45),
    st.integers(1, 45),
    st.sampled_from([1, 2, 8, 100, 256]),
    st.sampled_from([0, 0.1, 1]),
    st.sampled_from([0, 0.2, 0.9]),
)
@example(3, 700, 256, 0, 0)
@example(700, 3, 256, 0, 0)
def test_matches_walking_each_line(rows, columns, grey_levels, speckled, hidden):
    random = np.random.default_rng(0)
    speckle = random.integers(1, grey_levels + 1, (rows, columns))
    quantised = np.where(random.random(speckle.shape) < speckled, speckle, grey_levels)
    mask = random.random(speckle.shape) >= hidden

    matrices = run_length_matrices(quantised, grey_levels, mask=mask)

    expected = runs_by_hand(quantised * mask, grey_levels)
    longest = matrices.shape[2]
    assert_array_equal(matrices, expected[..., :longest])
    assert (matrices.sum(axis=1) @ np.arange(1, longest + 1) == mask.sum()).all()


def test_features_of_two_runs_worked_by_hand():
    # Level 1 for 2 pixels, then level 3 for 4.
    features = run_length_features(run_length_matrices([[1, 1, 3, 3, 3, 3]]))[0]
    sums = [1 / 4 + 1 / 16, 4 + 16, 2, 2, 4 / 6, 1 + 1 / 9, 1 + 9]
    sums += [1 / 4 + 1 / 144, 1 / 4 + 9 / 16, 4 + 16 / 9, 4 + 144]
    assert_allclose(features, np.divide(sums, 2), rtol=1e-6)


def test_an_empty_region_gives_zeros():
    features = run_length_features(run_length_matrices([[1, 2]], mask=[[0, 0]]))
    assert_array_equal(features, np.zeros((4, 11)))


def test_levels_beyond_the_matrix_are_refused():
    with pytest.raises(ValueError, match="1 to 8"):
        run_length_matrices([[1, 9]])
