from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pleura.imaging.dtcwt import ORIENTATIONS, dtcwt, dtcwt_magnitudes, inverse_dtcwt

ORACLE = Path(__file__).with_name("dtcwt_oracle") / "outputs.npz"


@pytest.mark.parametrize("name", ["16x24", "21x18", "20x13", "5x3", "2x30"])
def test_matches_the_stored_oracle(name):
    with np.load(ORACLE) as stored:
        pyramid = dtcwt(stored[f"{name}.image"], levels=4)
        for kind, ours in (("lowpass", pyramid.lowpasses), ("highpass", pyramid.highpasses)):
            for level in range(4):
                expected = stored[f"{name}.{kind}{level + 1}"]
                assert_allclose(ours[level], expected, rtol=0, atol=1e-5, strict=True)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 6))
def test_round_trip_restores_any_size(rows, columns, levels):
    image = np.random.default_rng(0).random((rows, columns), dtype=np.float32)
    assert_allclose(inverse_dtcwt(dtcwt(image, levels)), image, rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize("level", [2, 3])
def test_energy_hardly_changes_as_an_edge_moves(level):
    energies, one_tree = [], []
    for shift in range(8):
        image = np.zeros((96, 96))
        image[40 + shift :] = 1
        subband = dtcwt(image).highpasses[level - 1][0]
        energies.append(np.sum(np.abs(subband) ** 2))
        one_tree.append(np.sum((subband.real + subband.imag) ** 2))
    variation = np.std(energies) / np.mean(energies)
    assert variation < 0.12
    # A single real tree is an ordinary wavelet transform, which the same shifts do upset.
    assert np.std(one_tree) / np.mean(one_tree) > 3 * variation


@pytest.mark.parametrize("degrees", ORIENTATIONS)
def test_stripes_excite_the_subband_named_for_their_angle(degrees):
    rows, columns = np.mgrid[:64, :64]
    angle = np.radians(degrees)
    stripes = np.cos(1.2 * (columns * np.sin(angle) + rows * np.cos(angle)))
    strengths = np.abs(dtcwt(stripes).highpasses[1]).mean(axis=(1, 2))
    assert ORIENTATIONS[strengths.argmax()] == degrees


def test_a_flat_image_stays_exactly_flat():
    pyramid = dtcwt(np.full((45, 38), 0.37))
    for lowpass, subbands in zip(pyramid.lowpasses, pyramid.highpasses, strict=True):
        assert np.ptp(lowpass) == 0
        assert not np.ptp(np.abs(subbands), axis=(1, 2)).any()
        assert np.abs(subbands).max() < 1e-6


def test_type_and_layout_do_not_matter():
    image = np.random.default_rng(0).integers(0, 256, (20, 30), dtype=np.uint8)
    expected = dtcwt(image.astype(np.float32)).highpasses[2]
    for variant in (image, np.asfortranarray(image, float), image.astype(">u2"), image.tolist()):
        assert_array_equal(dtcwt(variant).highpasses[2], expected)


@pytest.mark.parametrize(
    ("image", "levels", "message"),
    [
        (np.zeros(8), 1, "shape"),
        (np.zeros((0, 8)), 1, "at least one pixel"),
        (np.zeros((8, 8), complex), 1, "real numbers"),
        ([[0, np.nan]], 1, "NaN"),
        ([[0, -np.inf]], 1, "infinite"),
        ([[0, 1e200]], 1, "Scale it down"),
        (np.zeros((8, 8)), 0, "levels"),
        (np.zeros((8, 8)), 2.5, "levels"),
    ],
)
def test_bad_input_is_refused(image, levels, message):
    with pytest.raises(ValueError, match=message):
        dtcwt(image, levels)


def test_inverse_refuses_subbands_of_another_image():
    with pytest.raises(ValueError, match="Level 1 must have shape"):
        inverse_dtcwt(replace(dtcwt(np.eye(16)), image_shape=(20, 16)))


def test_magnitudes_are_those_of_the_complex_subbands():
    image = np.random.default_rng(0).random((131, 37))
    pyramid = dtcwt(image)
    for level, (lowpass, magnitudes) in enumerate(dtcwt_magnitudes(image)):
        assert_array_equal(lowpass, pyramid.lowpasses[level])
        assert_allclose(magnitudes, abs(pyramid.highpasses[level]), rtol=1e-6)
