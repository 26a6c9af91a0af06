import numpy as np

from pleura.imaging.resizing import resize, resize_and_crop


def test_the_papers_size_and_crop():
    frames = np.random.default_rng(0).random((2, 520, 420), np.float32)
    assert np.array_equal(resize_and_crop(frames, 520, 420, 10), frames[:, 10:510, 10:410])
    assert resize_and_crop(frames[:, :33, :301], 520, 420, 10).shape == (2, 500, 400)


def test_a_shrinking_axis_is_averaged_while_the_other_grows():
    stripes = np.tile(np.float32([1, 0, 0]), (10, 30))
    np.testing.assert_allclose(resize(stripes, 20, 30), 1 / 3, atol=1e-6)
