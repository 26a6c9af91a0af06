import cv2
import numpy as np
import pytest

from pleura.imaging.radial_symmetry import radial_symmetry


def disc(centre, radius):
    rows, columns = np.indices((61, 80))
    return np.clip(radius + 0.5 - np.hypot(rows - centre[0], columns - centre[1]), 0, 1)


@pytest.mark.parametrize("radius", [2, 5, 12])
def test_symmetry_peaks_at_the_middle_of_a_disc(radius):
    symmetry = radial_symmetry(disc((25, 47), radius), [radius])
    assert symmetry.dtype == np.float32
    assert np.unravel_index(symmetry.argmax(), symmetry.shape) == (25, 47)


def test_a_dark_disc_gives_the_negative():
    bright = disc((25, 47), 6)
    np.testing.assert_allclose(
        radial_symmetry(-bright, [4, 6]), -radial_symmetry(bright, [4, 6]), atol=1e-6
    )


@pytest.mark.parametrize(("radius", "most"), [(1, 8), (3, 9.9), (20, 9.9)])
def test_votes_equal_a_plain_count_that_drops_those_outside(radius, most):
    image = np.random.default_rng(0).random((13, 22), np.float32)
    gradients = np.dstack([cv2.Sobel(image, -1, 0, 1), cv2.Sobel(image, -1, 1, 0)])
    lengths = np.linalg.norm(gradients, axis=2)
    count, strength = np.zeros((2, *image.shape))
    for place in map(tuple, np.argwhere(lengths > 0.02 * lengths.max())):
        for sign in (1, -1):
            step = np.rint(sign * radius * gradients[place] / lengths[place]).astype(int)
            row, column = place + step
            if 0 <= row < 13 and 0 <= column < 22:
                count[row, column] += sign
                strength[row, column] += sign * lengths[place]
    unblurred = np.float32(strength / most * (count.clip(-most, most) / most) ** 2)
    expected = cv2.GaussianBlur(unblurred, (0, 0), radius / 4)
    np.testing.assert_allclose(radial_symmetry(image, [radius]), expected, atol=1e-6)


def test_a_flat_image_has_no_symmetry():
    assert not radial_symmetry(np.full((9, 7), 0.3), [1, 3]).any()


@pytest.mark.parametrize("radii", [[], [0], [1.5]])
def test_bad_radii_are_refused(radii):
    with pytest.raises(ValueError, match="radii must be whole"):
        radial_symmetry(np.zeros((4, 4)), radii)
