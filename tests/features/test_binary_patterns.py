import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import binary_erosion
from skimage.feature import local_binary_pattern

from pleura.features.binary_patterns import binary_pattern_shares


def patterns_by_scikit_image(image):
    # It samples a circle: radius 1 lands on the four sides, and root 2 on the four corners.
    sides, corners = (local_binary_pattern(image, 8, radius).astype(int) for radius in (1, 2**0.5))
    ring = np.array([(corners if bit % 2 else sides) >> bit & 1 for bit in range(8)])
    changes = (ring != np.roll(ring, 1, axis=0)).sum(axis=0)
    return np.where(changes <= 2, ring.sum(axis=0), 9)


@pytest.mark.parametrize("grey_levels", [3, 256])
@pytest.mark.parametrize("shape", [(41, 67), (3, 40), (40, 3)])
@pytest.mark.parametrize("masked", [False, True])
def test_matches_scikit_image(grey_levels, shape, masked):
    random = np.random.default_rng(0)
    image = random.integers(0, grey_levels, shape)
    inside = random.random(shape) < (0.95 if masked else 1)
    counted = patterns_by_scikit_image(image)[binary_erosion(inside, np.ones((3, 3)))]
    shares = binary_pattern_shares(image, mask=inside if masked else None)
    assert_allclose(shares, np.bincount(counted, minlength=10) / counted.size, rtol=1e-6)


def test_turning_or_mirroring_changes_nothing():
    image = np.random.default_rng(0).random((20, 31))
    for turned in (np.rot90(image), image[::-1]):
        assert binary_pattern_shares(turned).tolist() == binary_pattern_shares(image).tolist()


def test_a_flat_region_is_all_one_pattern():
    assert binary_pattern_shares(np.ones((5, 5))).tolist() == [0] * 8 + [1, 0]


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (9, 2)])
def test_a_region_without_an_interior_gives_zeros(shape):
    assert binary_pattern_shares(np.ones(shape)).tolist() == [0] * 10
