import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix, graycoprops

from pleura.features.cooccurrence import (
    COOCCURRENCE_FEATURES,
    cooccurrence_features,
    cooccurrence_matrices,
)
from pleura.features.quantisation import quantise
from pleura.features.subband_texture import OFFSETS

FLAT = [0, 1, 1, 1, 0, 0, 0]
steps = st.integers(-3, 3) | st.integers(-30, 30)


@pytest.mark.parametrize("grey_levels", [2, 8, 12, 13, 100, 256])
@pytest.mark.parametrize("masked", [False, True])
def test_matches_scikit_image(grey_levels, masked):
    random = np.random.default_rng(0)
    image = random.random((61, 83)).cumsum(axis=1) % 3
    quantised = quantise(image, grey_levels)
    mask = random.random(image.shape) < 0.8 if masked else None
    # Its angles turn clockwise, and its level 0 stands in for a mask.
    angles = np.radians([0, -45, -90, -135])
    inside = quantised * mask if masked else quantised
    expected = graycomatrix(inside, [1], angles, grey_levels + 1, symmetric=True)[1:, 1:]

    matrices = cooccurrence_matrices(quantised, grey_levels, mask=mask)

    assert_array_equal(matrices, np.moveaxis(expected[:, :, 0], 2, 0))
    features = cooccurrence_features(matrices)
    for name, values in zip(COOCCURRENCE_FEATURES, features.T, strict=True):
        theirs = graycoprops(expected, "ASM" if name == "energy" else name)[0]
        assert_allclose(values, theirs / (np.log(2) if name == "entropy" else 1), rtol=1e-6)


@given(
    st.integers(1, 12),
    st.integers(1, 12),
    st.sampled_from([1, 3, 8, 20]),
    st.lists(st.tuples(steps, steps), min_size=1, max_size=7),
)
@example(9, 11, 8, OFFSETS)
@example(2, 1, 8, OFFSETS)
@example(9, 11, 3, [(3, -2), (-2, 3), (1, 1), (3, -2), (0, 0)])
def test_any_offsets_match_counting_by_hand(rows, columns, grey_levels, offsets):
    quantised = np.random.default_rng(1).integers(0, grey_levels + 1, (rows, columns))
    expected = np.zeros((len(offsets), grey_levels + 1, grey_levels + 1), dtype=int)
    for matrix, (down, right) in zip(expected, offsets, strict=True):
        for (row, column), level in np.ndenumerate(quantised):
            if 0 <= row + down < rows and 0 <= column + right < columns:
                other = quantised[row + down, column + right]
                matrix[level, other] += 1
                matrix[other, level] += 1
    matrices = cooccurrence_matrices(quantised, grey_levels, offsets=offsets)
    assert_array_equal(matrices, expected[:, 1:, 1:])


@pytest.mark.parametrize("quantised", [np.full((5, 4), 3), np.zeros((5, 4), int), [[2]]])
def test_flat_empty_and_single_regions(quantised):
    assert cooccurrence_features(cooccurrence_matrices(quantised)).tolist() == [FLAT] * 4


def test_an_offset_far_beyond_the_image_has_no_pairs():
    assert not cooccurrence_matrices([[1, 2]], offsets=[(10**12, -(10**12))]).any()


@pytest.mark.parametrize(
    ("quantised", "options", "message"),
    [
        ([[0.5]], {}, "quantise first"),
        ([[9]], {}, "1 to 8"),
        ([[-1]], {}, "1 to 8"),
        ([[1]], {"offsets": [(0.5, 1)]}, "whole numbers"),
        ([[1]], {"offsets": (0, 1)}, "pairs"),
    ],
)
def test_bad_input_is_refused(quantised, options, message):
    with pytest.raises(ValueError, match=message):
        cooccurrence_matrices(quantised, **options)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [([[[0, 1], [0, 0]]], "symmetric"), ([[[1, 1]]], "symmetric"), ([[[0.5]]], "counts")],
)
def test_bad_matrices_are_refused(matrices, message):
    with pytest.raises(ValueError, match=message):
        cooccurrence_features(matrices)
