import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pleura.features.binary_patterns import binary_pattern_shares
from pleura.features.cooccurrence import cooccurrence_features, cooccurrence_matrices
from pleura.features.quantisation import quantise
from pleura.features.run_length import run_length_features, run_length_matrices
from pleura.features.statistics import first_order_statistics
from pleura.features.subband_texture import (
    OFFSETS,
    feature_family,
    subband_feature_names,
    subband_texture,
)
from pleura.imaging.dtcwt import dtcwt


def named_features(frame):
    return dict(zip(subband_feature_names(), subband_texture(frame), strict=True))


@pytest.mark.parametrize("grey_levels", [8, 100])
def test_is_the_four_families_on_both_halves_of_each_subimage(grey_levels):
    frame = np.random.default_rng(0).random((75, 58))
    pyramid = dtcwt(frame)
    expected = []
    for lowpass, subbands in zip(pyramid.lowpasses, pyramid.highpasses, strict=True):
        for subimage in (lowpass, *np.sqrt(subbands.real**2 + subbands.imag**2)):
            for region in np.split(subimage, [len(subimage) // 2]):
                quantised = quantise(region, grey_levels)
                pairs = cooccurrence_matrices(quantised, grey_levels, offsets=OFFSETS)
                expected += [
                    first_order_statistics(region),
                    cooccurrence_features(pairs)[:, :5].ravel(),
                    run_length_features(run_length_matrices(quantised, grey_levels)).ravel(),
                    binary_pattern_shares(region),
                ]
    features = subband_texture(frame, grey_levels=grey_levels)
    assert_array_equal(features, np.concatenate(expected), strict=True)


def test_names_are_unique_and_fall_into_four_families():
    names = subband_feature_names()
    assert len(set(names)) == 3738
    assert Counter(map(feature_family, names)) == {
        "statistics": 42 * 5,
        "co-occurrence": 42 * 30,
        "run length": 42 * 44,
        "binary patterns": 42 * 10,
    }
    with pytest.raises(ValueError, match="not the name"):
        feature_family("day_of_life")


def test_names_sit_on_the_right_values():
    frame = np.zeros((128, 64))
    frame[:40] = np.random.default_rng(0).random((40, 1))
    features = named_features(frame)
    assert features["level1.lowpass.top.stats.mean"] == pytest.approx(frame[:64].mean(), rel=0.01)
    assert features["level1.lowpass.bottom.stats.mean"] == 0
    assert features["level1.lowpass.top.glcm.contrast_0_1"] == 0
    assert features["level1.lowpass.top.glcm.contrast_1_0"] > 0
    assert features["level1.lowpass.top.glrlm.long_runs_0deg"] == 64**2
    assert features["level1.15deg.top.stats.mean"] > 1000 * features["level1.75deg.top.stats.mean"]
    assert features["level1.lowpass.bottom.lbp.uniform_8"] == 1


@pytest.mark.parametrize("grey", [0, 0.37, 255])
def test_a_flat_frame_has_no_texture_from_rounding(grey):
    features = named_features(np.full((70, 66), grey))
    assert np.isfinite(list(features.values())).all()
    for name, value in features.items():
        if "entropy" in name or "contrast" in name:
            assert value == 0, name


@given(st.integers(16, 60), st.integers(16, 60), st.sampled_from([1e-30, 1, -1e12]))
def test_any_size_and_scale_gives_finite_values(rows, columns, scale):
    features = subband_texture(np.random.default_rng(0).random((rows, columns)) * scale)
    assert features.shape == (3738,)
    assert np.isfinite(features).all()


def test_fewer_levels_give_the_first_features():
    frame = np.random.default_rng(0).random((40, 40))
    assert_array_equal(subband_texture(frame, 1), subband_texture(frame, 3)[:1246])


def test_importing_it_loads_no_heavy_library():
    # Numba itself looks at SciPy's version, which loads only the top-level package.
    script = (
        "import sys, pleura.features.subband_texture;"
        "print([name for name in ('sklearn', 'pandas', 'scipy.stats') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
