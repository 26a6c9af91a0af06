import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pleura.imaging.intensity import percentiles


@given(
    arrays(np.float32, array_shapes(max_dims=2, max_side=30), elements=st.floats(0, 1, width=32)),
    st.lists(st.floats(0, 100), min_size=1, max_size=3),
)
def test_they_are_numpys(values, percents):
    expected = np.percentile(values, percents)
    np.testing.assert_allclose(percentiles(values, percents), expected, atol=1e-6)
