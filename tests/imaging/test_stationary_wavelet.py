import numpy as np
import pytest
import pywt
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pleura.imaging.stationary_wavelet import STATIONARY_BANDS, check_wavelet, stationary_wavelet


@pytest.mark.parametrize("wavelet", ["db2", "haar", "sym8", "coif1", "bior2.2", "dmey"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 45), st.integers(1, 45))
@example(1, 1)
@example(2, 301)
@example(224, 224)
def test_the_bands_equal_pywavelets(wavelet, rows, columns):
    image = np.random.default_rng(rows).random((rows, columns), np.float32)
    even = np.pad(image.astype(float), [(0, rows % 2), (0, columns % 2)], "edge")
    ((smooth, details),) = pywt.swt2(even, wavelet, 1)
    bands = stationary_wavelet(image, wavelet)
    assert bands.dtype == np.float32
    np.testing.assert_allclose(bands, np.stack([smooth, *details])[:, :rows, :columns], atol=2e-6)


def test_a_horizontal_edge_shows_in_lh_alone():
    image = np.zeros((16, 16))
    image[8:] = 1
    bands = dict(zip(STATIONARY_BANDS, stationary_wavelet(image), strict=True))
    assert [name for name, band in bands.items() if np.abs(band).max() > 1e-5] == ["LL", "LH"]


@pytest.mark.parametrize("name", ["db0", "morl", "cmor1.5-1.0", ""])
def test_unknown_and_continuous_wavelets_are_refused(name):
    with pytest.raises(ValueError, match="not a discrete wavelet"):
        stationary_wavelet(np.zeros((4, 4)), name)


def test_a_known_name_is_returned():
    assert check_wavelet("sym4") == "sym4"
