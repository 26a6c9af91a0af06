from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura import Scan
from pleura.imaging.frame_choice import choose_frames, equal_intervals, frozen_frames


@given(st.integers(1, 3000), st.integers(1, 40))
def test_intervals_are_equal_and_inside_the_clip(count, wanted):
    numbers = equal_intervals(count, wanted)
    steps = [later - earlier for earlier, later in pairwise(numbers)] or [1]
    assert len(numbers) == min(count, wanted)
    assert numbers[0] >= 0 and numbers[-1] < count
    assert min(steps) >= 1 and max(steps) - min(steps) <= 1


@pytest.fixture
def clip():
    return np.random.default_rng(0).random((50, 24, 24), np.float32)


def choose(clip, **options):
    return choose_frames(Scan.from_array(clip).frames, len(clip), 5, **options)


def test_dark_and_blurred_frames_give_way_to_the_nearest_clear_one(clip):
    clip[:7] = 0
    clip[25] = cv2.blur(clip[25], (7, 7))
    numbers, frames = choose(clip)
    assert numbers == [7, 15, 26, 35, 45]
    assert np.array_equal(frames, clip[numbers])
    assert choose(clip, replace_unclear=False)[0] == [5, 15, 25, 35, 45]


def test_a_frame_stays_if_its_whole_part_is_unclear(clip):
    clip[40:] = 0
    assert choose(clip)[0] == [5, 15, 25, 35, 45]


def test_frames_repeated_to_raise_the_rate_are_no_freeze():
    frames = np.random.default_rng(0).random((12, 48, 48), np.float32)
    counts = [5] * 12
    assert frozen_frames(range(60), frames.repeat(counts, axis=0), 30) == set()
    counts[2] = 20
    assert frozen_frames(range(75), frames.repeat(counts, axis=0), 30) == set(range(11, 30))
