import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pleura.features.statistics import first_order_statistics


@pytest.mark.parametrize("grey_levels", [1, 100, 256])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("baseline", [0, -500, 1_000_000])
def test_matches_scipy(grey_levels, masked, baseline):
    random = np.random.default_rng(0)
    image = random.gamma(2, 20, (37, 53)).astype(int) + baseline
    mask = random.random(image.shape) < 0.6 if masked else None
    values = image[mask] if masked else image.ravel()
    bins = np.minimum((values - values.min()) * grey_levels // np.ptp(values), grey_levels - 1)
    expected = [
        values.mean(),
        values.std(),
        stats.skew(values),
        stats.kurtosis(values),
        stats.entropy(np.bincount(bins), base=2),
    ]
    assert_allclose(first_order_statistics(image, grey_levels, mask=mask), expected, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-40, 1e12])
def test_shape_does_not_depend_on_scale(scale):
    image = np.array([[0, 0, 0, 1.0]])
    scaled = first_order_statistics(image * scale)
    assert_allclose(scaled[2:], first_order_statistics(image)[2:], rtol=1e-6)


def test_flat_single_and_empty_regions():
    assert first_order_statistics(np.full((4, 5), 2.5)).tolist() == [2.5, 0, 0, 0, 0]
    assert first_order_statistics([[3, 9]], mask=[[1, 0]]).tolist() == [3, 0, 0, 0, 0]
    assert first_order_statistics([[3, 9]], mask=[[0, 0]]).tolist() == [0, 0, 0, 0, 0]
