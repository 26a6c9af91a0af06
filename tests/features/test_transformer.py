import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pleura.features import DtcwtTexture
from pleura.features.subband_texture import subband_feature_names, subband_texture

FRAMES = np.random.default_rng(0).integers(0, 256, (7, 48, 37), dtype=np.uint8)


def test_the_recipes_frames_give_3738_named_features():
    texture = DtcwtTexture(levels=3)
    features = texture.fit_transform(np.random.default_rng(0).random((2, 500, 400)))
    assert (features.shape, features.dtype) == ((2, 3738), np.float32)
    assert tuple(texture.get_feature_names_out()) == subband_feature_names()


@pytest.mark.parametrize("n_jobs", [None, 2, 5, -1])
def test_threads_and_batches_do_not_change_the_result(n_jobs):
    one_by_one = [subband_texture(frame.astype(np.float32)) for frame in FRAMES]
    assert_array_equal(DtcwtTexture(n_jobs=n_jobs).transform(FRAMES), one_by_one)


def test_works_in_a_cloned_pipeline_with_pandas_output():
    pipeline = make_pipeline(DtcwtTexture(2, grey_levels=16), StandardScaler(with_std=False))
    table = clone(pipeline).set_output(transform="pandas").fit_transform(FRAMES)
    assert tuple(table.columns) == subband_feature_names(2)


def test_grey_levels_reach_the_engine():
    features = DtcwtTexture(grey_levels=16).transform(FRAMES[:1])
    assert_array_equal(features[0], subband_texture(FRAMES[0], grey_levels=16))


def test_no_frames_give_no_rows():
    assert DtcwtTexture(n_jobs=2).fit_transform(FRAMES[:0]).shape == (0, 3738)


@pytest.mark.parametrize(
    ("options", "frames", "message"),
    [
        ({}, FRAMES[0], r"frame\[None\]"),
        ({}, FRAMES[..., None], "colour"),
        ({}, [FRAMES[0], FRAMES[1, 1:]], "differ in shape"),
        ({}, FRAMES[:, :15], "at least 16 pixels"),
        ({}, FRAMES.astype(str), "real numbers"),
        ({"n_jobs": 2}, [FRAMES[0], FRAMES[1] * np.nan], "Frame 1: .*NaN"),
        ({"levels": 0}, FRAMES, "levels"),
        ({"grey_levels": 300}, FRAMES, "grey_levels"),
        ({"n_jobs": 0}, FRAMES, "n_jobs"),
    ],
)
def test_bad_input_is_refused(options, frames, message):
    with pytest.raises(ValueError, match=message):
        DtcwtTexture(**options).fit_transform(frames)
