from dataclasses import replace

import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given
from hypothesis import strategies as st

from pleura.imaging import alterations
from pleura.imaging.alterations import Alteration, remembering
from pleura.imaging.frame_choice import choose_frames
from pleura.imaging.levelling import around_lungs, levelled
from pleura.scans.scan import Scan


def test_shrinking_keeps_the_shape_and_the_millimetres(film):
    scan = replace(Scan.from_array(film[0] / 255), pixel_spacing_mm=(0.5, 0.5))
    small, _ = Alteration(side=85, quality=60).apply(scan, None)
    assert small.frames().shape == (1, 75, 85) and small.pixel_spacing_mm == (1, 1)
    assert Alteration(side=999).apply(scan, None)[0].frames() == pytest.approx(scan.frames())


def test_a_mask_is_cut_with_its_film(film):
    scan, mask = Alteration(trim=0.2).apply(Scan.from_array(film[1] / 2), film[1])
    assert scan.shape < film[1].shape and (np.round(scan.frames()[0] * 2) == mask).all()


@given(st.integers(1, 40), st.integers(1, 40))
def test_any_size_can_be_altered(rows, columns):
    scan = Scan.from_array(np.full((2, rows, columns), 0.5))
    altered, _ = Alteration(trim=0.15, side=8, gamma=2, quality=90).apply(scan, None)
    assert altered.frames().shape == (2, *altered.shape)
    assert altered.frames() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("room", "decoded"), [(2**20, [0, 1, 2]), (0, [0, 1, 1, 2])])
def test_frames_are_decoded_once_if_they_fit(room, decoded, monkeypatch):
    monkeypatch.setattr(alterations, "REMEMBERED_BYTES", room)
    plain, asked = Scan.from_array(np.linspace(0, 1, 12).reshape(3, 2, 2)), []
    scan = remembering(replace(plain, decode=lambda n: asked.extend(n) or plain.decode(n)))
    scan.frames([0, 1])[:] = 0
    assert (scan.frames([1, 2]) == plain.frames([1, 2])).all() and asked == decoded


@given(st.floats(0.3, 1), st.floats(0.6, 1.6))
def test_levelling_undoes_gain_and_gamma(gain, gamma):
    picture = (synthetic_film(0)[0] / 255).astype(np.float32)
    changed = levelled((gain * picture**gamma).astype(np.float32), 0.55)
    assert changed == pytest.approx(levelled(picture, 0.55), abs=0.01)


def test_the_close_up_is_of_the_lungs_or_else_of_everything(film):
    picture, mask = film
    assert np.count_nonzero(around_lungs(mask, mask)) == np.count_nonzero(mask)
    assert around_lungs(picture, mask).size < 0.6 * picture.size
    assert around_lungs(picture, 0 * mask).shape == picture.shape


def test_a_scan_that_remembers_is_not_wrapped_again():
    scan = remembering(Scan.from_array(np.zeros((2, 8, 8))))
    assert remembering(scan) is scan


def test_a_lone_remembered_frame_cannot_be_spoilt_but_can_be_replaced():
    pixels = np.random.default_rng(0).random((9, 8, 8))
    pixels[4] = 0
    scan = remembering(Scan.from_array(pixels))
    with pytest.raises(ValueError, match="read-only"):
        scan.frames([4])[:] = 1
    assert choose_frames(scan.frames, 9, 1)[1].any() and not scan.frames([4]).any()
