from dataclasses import replace

import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given
from hypothesis import strategies as st

from pleura.imaging.augmentation import Augmentation
from pleura.imaging.intensity import around_lungs, normalise_intensity
from pleura.scans.scan import Scan


def test_shrinking_keeps_the_shape_and_the_millimetres(film):
    scan = replace(Scan.from_array(film[0] / 255), pixel_spacing_mm=(0.5, 0.5))
    small, _ = Augmentation(side=85, quality=60).apply(scan, None)
    assert small.frames().shape == (1, 75, 85) and small.pixel_spacing_mm == (1, 1)
    assert Augmentation(side=999).apply(scan, None)[0].frames() == pytest.approx(scan.frames())


def test_a_mask_is_cut_with_its_film(film):
    scan, mask = Augmentation(trim=0.2).apply(Scan.from_array(film[1] / 2), film[1])
    assert scan.shape < film[1].shape and (np.round(scan.frames()[0] * 2) == mask).all()


@given(st.integers(1, 40), st.integers(1, 40))
def test_any_size_can_be_altered(rows, columns):
    scan = Scan.from_array(np.full((2, rows, columns), 0.5))
    altered, _ = Augmentation(trim=0.15, side=8, gamma=2, quality=90).apply(scan, None)
    assert altered.frames().shape == (2, *altered.shape)
    assert altered.frames() == pytest.approx(0.25, abs=0.01)


@given(st.floats(0.3, 1), st.floats(0.6, 1.6))
def test_levelling_undoes_gain_and_gamma(gain, gamma):
    picture = (synthetic_film(0)[0] / 255).astype(np.float32)
    changed = normalise_intensity((gain * picture**gamma).astype(np.float32), 0.55)
    assert changed == pytest.approx(normalise_intensity(picture, 0.55), abs=0.01)


def test_the_close_up_is_of_the_lungs_or_else_of_everything(film):
    picture, mask = film
    assert np.count_nonzero(around_lungs(mask, mask)) == np.count_nonzero(mask)
    assert around_lungs(picture, mask).size < 0.6 * picture.size
    assert around_lungs(picture, 0 * mask).shape == picture.shape
