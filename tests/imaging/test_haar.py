import numpy as np
import pywt
from hypothesis import given
from hypothesis import strategies as st

from pleura.imaging.haar import haar_details


@given(st.integers(8, 45), st.integers(8, 45))
def test_the_pyramid_equals_pywavelets(rows, columns):
    image = np.random.default_rng(rows).random((rows, columns), np.float32)
    expected = pywt.wavedec2(image, "haar", level=3)[:0:-1]
    for ours, theirs in zip(haar_details(image, 3), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
