from pathlib import Path

import numpy as np
import pytest

from pleura.imaging.descriptor import DESCRIPTOR_SIZE, LAYOUT, describe, image_descriptor, is_blank
from pleura.scans.scan import Scan

GOLDEN = Path(__file__).with_name("appearance_golden.txt")


def synthetic_picture():
    """Two rippled hollows in a sloping body, within black bars. Nothing in it is random."""
    down, across = np.mgrid[-1:1:300j, -1:1:340j]
    hollows = np.hypot((abs(across + 0.05) - 0.4) / 0.25, down / 0.6) < 1
    ripples = 0.05 * np.sin(31 * down + 9 * across**2)
    body = np.where(hollows, 0.2 + ripples, 0.7 + 0.2 * down - 0.3 * across**2)
    return np.pad(body, ((0, 0), (30, 50))).astype(np.float32)


def test_saved_models_still_mean_the_same():
    """Model files hold statistics of these numbers. Do not renew them without a new format."""
    np.testing.assert_allclose(describe(synthetic_picture()), np.loadtxt(GOLDEN), atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (3, 2), (40, 5000), (900, 700)])
@pytest.mark.parametrize("scale", [0, 1e-4, 1])
def test_any_picture_gives_finite_numbers(shape, scale):
    look = image_descriptor(Scan.from_array(scale * np.random.default_rng(0).random(shape)))
    assert (look.shape, look.dtype) == ((DESCRIPTOR_SIZE,), np.float32)
    assert np.isfinite(look).all()


@pytest.mark.parametrize(
    "alter",
    [
        lambda picture: picture**1.25,
        lambda picture: picture * 0.5,
        lambda picture: picture[::2, ::2],
        lambda picture: np.pad(picture, 40),
    ],
)
def test_layout_ignores_gain_size_and_margins(alter):
    before, after = describe(synthetic_picture()), describe(alter(synthetic_picture()))
    np.testing.assert_allclose(after[LAYOUT], before[LAYOUT], atol=0.06)


def test_only_the_middle_frame_is_decoded_unless_it_is_blank():
    picture, asked = synthetic_picture(), []
    frames = np.stack([picture[::-1]] * 4 + [picture] * 5)

    def decode(numbers):
        asked.extend(numbers)
        return frames[list(numbers)]

    scan = Scan(name="", frame_count=9, shape=picture.shape, stored_shape=(0, 0), decode=decode)
    np.testing.assert_array_equal(image_descriptor(scan), describe(picture))
    assert asked == [4]
    frames[4] = 0
    np.testing.assert_array_equal(image_descriptor(scan), describe(frames[2]))
    frames[:] = 0
    assert is_blank(image_descriptor(scan))
