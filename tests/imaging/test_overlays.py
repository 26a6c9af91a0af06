import numpy as np
import pytest

from pleura.imaging.overlays import find_overlay, remove_in_regions, remove_overlay
from pleura.scans.simulator import simulate_clip


def test_the_papers_rule_in_a_region():
    frame = np.full((9, 12), 0.2, np.float32)
    frame[4, 4] = frame[0, 11] = 1
    frame[3, 3] = frame[1, 1] = 0.4
    (cleaned,) = remove_in_regions(frame[None], [(1, 1, 7, 7), (50, 50, 5, 5)])
    expected = frame.copy()
    expected[3:6, 3:6] = 0.2
    assert np.array_equal(cleaned, expected)


@pytest.mark.parametrize("probe", ["linear", "convex"])
@pytest.mark.parametrize("condition", ["normal", "pneumothorax", "consolidation"])
def test_overlays_are_found_and_anatomy_is_spared(condition, probe):
    clip = simulate_clip(condition, seed=4, probe=probe)
    frames, drawn = clip.scan.frames(range(0, 20, 4)), clip.truth.overlay_mask
    found = find_overlay(frames)
    bright = drawn & (frames.min(axis=0) > 0.7)
    assert (found & bright).sum() > 0.9 * bright.sum() > 0
    assert (found & ~drawn).mean() < 0.001
    cleaned = remove_overlay(frames, found)
    assert cleaned[:, bright].mean() < 0.3
    assert (cleaned != frames).mean() < 0.03


def test_nothing_is_found_where_nothing_moves():
    still = simulate_clip("normal").scan.frames([0])
    assert not find_overlay(still).any()
    assert not find_overlay(still.repeat(5, axis=0)).any()
