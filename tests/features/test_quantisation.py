import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pleura.features.quantisation import quantise


@pytest.mark.parametrize("grey_levels", [1, 8, 100, 255, 256])
@pytest.mark.parametrize("lowest", [0, -100, -1000])
def test_whole_numbers_fall_in_exactly_the_right_level(grey_levels, lowest):
    steps = np.arange(256).reshape(8, 32)
    expected = np.minimum(steps * grey_levels // 255, grey_levels - 1) + 1
    assert_array_equal(quantise(steps + lowest, grey_levels), expected)


def test_the_range_comes_from_inside_the_mask():
    assert quantise([[-90, 1, 2, 3, 90]], 2, mask=[[0, 1, 2, 1, 0]]).tolist() == [[0, 1, 2, 2, 0]]


def test_a_stated_range_clips():
    assert quantise([[-5, 0.3, 0.6, 1e12]], 4, value_range=(0, 1)).tolist() == [[1, 2, 3, 4]]


def test_flat_and_empty_regions():
    assert quantise([[7, 7]]).tolist() == [[1, 1]]
    assert quantise([[1, 7]], mask=[[0, 0]]).tolist() == [[0, 0]]


def test_the_narrowest_range_still_spans_the_levels():
    assert quantise(np.float32([[0, 1e-45]])).tolist() == [[1, 8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grey_levels": 0}, "grey_levels"),
        ({"grey_levels": 257}, "grey_levels"),
        ({"grey_levels": 8.0}, "grey_levels"),
        ({"mask": np.ones((3, 2))}, "mask has shape"),
        ({"value_range": (1, 1)}, "value_range"),
        ({"value_range": (0, np.nan)}, "value_range"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        quantise(np.ones((2, 3)), **options)
