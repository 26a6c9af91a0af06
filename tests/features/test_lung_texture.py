import numpy as np
import pytest
import pywt
from skimage.feature import graycomatrix, graycoprops

from pleura.features.lung_texture import lung_feature_names, lung_texture, subband_features


def named(image, mask):
    return dict(zip(lung_feature_names(), lung_texture(image, mask), strict=True))


def test_haralick_features_equal_scikit_images_inside_each_lung(film):
    image, mask = film[0] / np.float32(255), film[1]
    ours = named(image, mask)
    for side, value in (("right", 1), ("left", 2)):
        levels = np.where(mask == value, (image * 100).astype(np.uint8) + 1, 0)
        # scikit-image's angles turn clockwise.
        matrices = graycomatrix(levels, [1], np.radians([0, 135, 90, 45]), 101, symmetric=True)[
            1:, 1:
        ]
        for name in ("energy", "variance", "homogeneity", "dissimilarity", "correlation"):
            expected = graycoprops(matrices, "ASM" if name == "energy" else name)[0]
            found = [ours[f"{side}.haralick.{name}_{angle}deg"] for angle in (0, 45, 90, 135)]
            assert found == pytest.approx(expected, rel=1e-4)


def test_wavelet_features_are_of_the_coefficients_inside_the_lung(film):
    image, mask = film[0][:144, :168] / np.float32(255), film[1][:144, :168]
    vertical = pywt.wavedec2(image, "haar", level=2)[1][1]
    inside = (mask == 2).reshape(36, 4, 42, 4).all(axis=(1, 3))
    assert named(image, mask)["left.wavelet.level2.vertical.sd"] == pytest.approx(
        vertical[inside].std(), rel=1e-4
    )


def test_nothing_outside_the_lungs_counts(film):
    image, mask = film[0] / np.float32(255), film[1]
    scribbled = np.where(mask > 0, image, np.random.default_rng(0).random(mask.shape, np.float32))
    assert named(scribbled, mask) == named(image, mask)


def test_significant_coefficients():
    band = np.zeros((4, 4), np.float32)
    band[0, :2], band[3, 3] = 4, -1
    assert subband_features(band, np.ones((4, 4), bool))[5:].tolist() == [2 / 16, 4, 1 / 4]


def test_a_flat_or_tiny_lung_gives_finite_values():
    mask = np.zeros((33, 47), np.uint8)
    mask[5, 5] = 1
    assert np.isfinite(lung_texture(np.zeros(mask.shape, np.float32), mask)).all()
