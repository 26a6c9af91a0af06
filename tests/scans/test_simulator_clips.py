"""The pixels of a synthetic clip agree with its truth."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d, map_coordinates
from scipy.signal import find_peaks

from pleura.errors import UsageError
from pleura.scans.simulator import Condition, Probe, Zone, simulate_clip

STEP_MM = 0.05

each_probe = pytest.mark.parametrize("probe", Probe)
each_seed = pytest.mark.parametrize("seed", range(3))


def span(start_mm, stop_mm):
    return np.arange(start_mm, stop_mm, STEP_MM)


def along_beams(clip, depths_mm, beams_mm):
    """Grey values shaped (frames, depths, beams), with the overlay blacked out."""
    places = clip.truth.geometry.to_pixel(depths_mm[:, None], beams_mm[None, :])
    frames = clip.scan.frames() * ~clip.truth.overlay_mask
    return np.array([map_coordinates(frame, places, order=1) for frame in frames])


def central_profile(clip, depths_mm):
    return along_beams(clip, depths_mm, span(-1.5, 1.5)).mean(axis=(0, 2))


def change_over_time(clip, top_mm, bottom_mm):
    return along_beams(clip, span(top_mm, bottom_mm), span(-1.5, 1.5)).std(axis=0).mean()


@pytest.mark.parametrize("condition", Condition)
def test_the_seed_fixes_the_pixels(condition):
    first, again, other = (
        simulate_clip(condition, seed=seed, frames=3, size=(65, 80)) for seed in (1, 1, 2)
    )
    assert first.scan.frames().shape == (3, 65, 80)
    assert np.array_equal(first.scan.frames(), again.scan.frames())
    assert first.truth == again.truth
    assert not np.array_equal(first.scan.frames(), other.scan.frames())


def test_zones_of_one_seed_share_a_scanner_but_not_pixels():
    right, left = (simulate_clip("rds", zone=zone, frames=1) for zone in (Zone.R1, Zone.L1))
    assert right.truth.geometry == left.truth.geometry
    assert np.abs(right.scan.frames() - left.scan.frames()).mean() > 0.01


@each_probe
@each_seed
def test_the_pleural_line_lies_at_its_stated_depth(probe, seed):
    clip = simulate_clip("normal", seed=seed, probe=probe, frames=1)
    depths = span(2, 30)
    brightest = depths[central_profile(clip, depths).argmax()]
    assert brightest == pytest.approx(clip.truth.pleural_depth_mm, abs=0.2)


@each_probe
def test_a_thick_pleural_line_looks_thick(probe):
    def width_mm(thickness_mm):
        clip = simulate_clip(
            "normal", probe=probe, frames=1, pleural_depth_mm=8, pleural_thickness_mm=thickness_mm
        )
        profile = central_profile(clip, span(6, 10))
        return (profile > 0.83 * profile.max()).sum() * STEP_MM

    assert width_mm(0.5) == pytest.approx(0.5, abs=0.25)
    assert width_mm(2) == pytest.approx(2, abs=0.5)


@each_probe
@each_seed
@pytest.mark.parametrize("count", [0, 3])
def test_a_lines_repeat_at_the_pleural_depth(probe, seed, count):
    clip = simulate_clip("normal", seed=seed, probe=probe, frames=1, a_lines=count, b_lines=0)
    pleura = clip.truth.pleural_depth_mm
    depths = span(1.5 * pleura, clip.truth.geometry.depth_mm)
    peaks, _ = find_peaks(gaussian_filter1d(central_profile(clip, depths), 4), prominence=0.15)
    assert depths[peaks] == pytest.approx(pleura * np.arange(2, 2 + clip.truth.a_lines), abs=0.4)


def test_a_lines_below_the_picture_are_not_counted():
    truth = simulate_clip("normal", frames=1, pleural_depth_mm=16, a_lines=5).truth
    assert truth.a_lines == 1


@each_probe
@each_seed
@pytest.mark.parametrize("count", [0, 2, 5])
def test_b_lines_run_along_their_stated_beams(probe, seed, count):
    clip = simulate_clip("normal", seed=seed, probe=probe, frames=1, b_lines=count, a_lines=0)
    truth = clip.truth
    beams = span(-truth.geometry.width_mm / 2, truth.geometry.width_mm / 2)
    profile = along_beams(clip, truth.pleural_depth_mm + span(4, 16), beams).mean(axis=(0, 1))
    peaks, _ = find_peaks(profile, prominence=0.07, wlen=round(2 / STEP_MM))
    assert len(truth.b_line_beams_mm) == truth.b_lines == count
    assert beams[peaks] == pytest.approx(truth.b_line_beams_mm, abs=0.3)


@each_probe
def test_a_double_lung_point_is_white_on_one_side_only(probe):
    clip = simulate_clip(
        "normal", probe=probe, frames=1, b_lines=4, coalescence=0.7, double_lung_point=True
    )
    # The upper quartile passes over rib shadows.
    upper, lower = (
        np.quantile(along_beams(clip, span(12, 25), span(at, at + 9)), 0.75) for at in (-10, 1)
    )
    assert lower > 1.3 * upper
    assert min(clip.truth.b_line_beams_mm) > -1


@each_probe
def test_consolidation_breaks_the_pleural_line_and_darkens_white_lung(probe):
    whole, airless = (
        simulate_clip(
            "normal", probe=probe, frames=1, pleural_depth_mm=7, coalescence=1, consolidation_mm=mm
        )
        for mm in (0, 12)
    )
    assert airless.truth.consolidation and not whole.truth.consolidation
    for depths in (span(6.8, 7.2), span(8, 12)):
        assert (
            central_profile(airless, depths).mean() < 0.75 * central_profile(whole, depths).mean()
        )


@each_probe
@each_seed
def test_only_sliding_lung_moves_under_a_still_chest_wall(probe, seed):
    sliding, still = (
        simulate_clip(condition, seed=seed, probe=probe, pleural_depth_mm=7, probe_motion_mm=0)
        for condition in ("normal", "pneumothorax")
    )
    assert change_over_time(sliding, 7.5, 11) > 3 * change_over_time(still, 7.5, 11)
    assert change_over_time(sliding, 7.5, 11) > 3 * change_over_time(sliding, 1, 5)


def test_no_single_frame_shows_whether_the_lung_slides():
    sliding, still = (simulate_clip("normal", frames=2, sliding=slides) for slides in (True, False))
    assert np.array_equal(sliding.scan.frames([0]), still.scan.frames([0]))
    assert not np.array_equal(sliding.scan.frames([1]), still.scan.frames([1]))


def test_probe_motion_moves_the_chest_wall_too():
    steady, shaky = (simulate_clip("pneumothorax", probe_motion_mm=mm) for mm in (0, 2))
    assert change_over_time(shaky, 1, 4) > 5 * change_over_time(steady, 1, 4)


@each_probe
def test_the_overlay_is_white_and_fixed_and_partly_over_tissue(probe):
    clip = simulate_clip("rds", probe=probe, frames=4, probe_motion_mm=2)
    mask, frames = clip.truth.overlay_mask, clip.scan.frames()
    assert np.array_equal((frames == 1).all(axis=0), mask)
    beside_the_overlay = np.roll(mask, 3, axis=0) & ~mask
    assert (frames[0, beside_the_overlay] > 0).sum() > 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"condition": "flu"}, "no condition 'flu'; choose from normal, ttn"),
        ({"zone": "R9"}, "no zone 'R9'"),
        ({"probe": "phased"}, "choose from linear, convex"),
        ({"frames": 0}, "at least one frame"),
        ({"size": (10, 100)}, "48 pixels a side"),
        ({"seed": -1}, "0 or more"),
        ({"b_lines": 40}, "b_lines must be from 0 to 12"),
    ],
)
def test_a_wrong_setting_is_explained(settings, message):
    with pytest.raises(UsageError, match=message):
        simulate_clip(**{"condition": "normal", **settings})


@each_probe
@pytest.mark.parametrize("size", [(48, 48), (400, 48), (48, 400)])
def test_extreme_findings_fit_any_picture(probe, size):
    clip = simulate_clip(
        "rds", probe=probe, size=size, frames=2, b_lines=12, double_lung_point=True
    )
    assert clip.scan.shape == size
    assert len(clip.truth.b_line_beams_mm) == 12
