import numpy as np
from scipy import stats

from pleura.imaging.intensity import emphasise_high_frequencies, equalise


def test_emphasis_equals_its_filter_in_the_frequency_domain():
    image = np.random.default_rng(0).random((200, 300), np.float32)
    down, across = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in image.shape), indexing="ij")
    response = 0.5 + 0.75 * (1 - np.exp(-(down**2 + across**2) / (2 * 20**2)))
    expected = np.fft.ifft2(np.fft.fft2(image) * response).real
    inner = np.s_[15:-15, 15:-15]
    np.testing.assert_allclose(
        emphasise_high_frequencies(image, cutoff=20)[inner], expected[inner], atol=1e-3
    )


def test_equalising_gives_each_pixel_its_rank():
    image = np.random.default_rng(0).normal(size=(80, 90)).astype(np.float32)
    np.testing.assert_allclose(
        equalise(image).ravel(), stats.rankdata(image) / image.size, atol=2e-3
    )
    assert (equalise(image * 0) == 1).all()
