from dataclasses import replace

import numpy as np
import pytest

from pleura.imaging.frame_choice import choose_frames
from pleura.scans.scan import Scan, cropped, with_frame_cache

PLAIN = Scan.from_array(np.linspace(0, 1, 20).reshape(5, 2, 2))


def watched(calls):
    return replace(PLAIN, decode=lambda numbers: calls.append(numbers) or PLAIN.decode(numbers))


@pytest.mark.parametrize(("room", "decoded"), [(2**20, [[0, 1], [2]]), (0, [[0, 1], [1, 2]])])
def test_frames_are_decoded_once_if_they_fit(room, decoded, monkeypatch):
    monkeypatch.setattr("pleura.scans.scan._CACHE_BYTES", room)
    scan = with_frame_cache(watched(calls := []))
    scan.frames([0, 1])[:] = 0
    assert (scan.frames([1, 2]) == PLAIN.frames([1, 2])).all() and calls == decoded


def test_expected_frames_come_with_the_first_that_are_asked_for():
    first = with_frame_cache(watched(calls := []), [4])
    assert (with_frame_cache(first, [2]).frames([0, 1]) == PLAIN.frames([0, 1])).all()
    assert (first.frames([2, 4]) == PLAIN.frames([2, 4])).all()
    assert calls == [[0, 1, 2, 4]]


def test_a_lone_remembered_frame_cannot_be_spoilt_but_can_be_replaced():
    pixels = np.random.default_rng(0).random((9, 8, 8))
    pixels[4] = 0
    scan = with_frame_cache(Scan.from_array(pixels))
    with pytest.raises(ValueError, match="read-only"):
        scan.frames([4])[:] = 1
    assert choose_frames(scan.frames, 9, 1)[1].any() and not scan.frames([4]).any()


@pytest.mark.parametrize(("room", "passes"), [(2**20, 1), (0, 3)])
def test_a_crop_shares_the_cache_of_its_scan(room, passes, monkeypatch):
    monkeypatch.setattr("pleura.scans.scan._CACHE_BYTES", room)
    whole = with_frame_cache(watched(calls := []))
    right = with_frame_cache(cropped(whole, (2, 1), lambda pixels: pixels[..., 1:]), [4])
    corner = cropped(right, (1, 1), lambda pixels: pixels[..., 1:, :])
    assert np.array_equal(right.frames([0, 1]), PLAIN.frames([0, 1])[..., 1:])
    assert np.array_equal(corner.frames([4]), PLAIN.frames([4])[:, 1:, 1:])
    assert np.array_equal(whole.frames([1]), PLAIN.frames([1])) and len(calls) == passes
