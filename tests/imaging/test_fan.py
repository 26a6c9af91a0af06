import numpy as np
import pytest

from pleura.imaging.fan import Fan, fit_fan
from pleura.scans.simulator import simulate_clip

CONVEX = Fan(shape=(200, 240), apex=(-60, 119.5), angles=(-0.5, 0.5), radii=(70, 250))
SECTOR = Fan(shape=(200, 300), apex=(5, 149.5), angles=(-0.7, 0.7), radii=(4, 190))
LINEAR = Fan.linear((200, 240), (10, 190), (40, 200))


def from_pixels(fan, rows, columns):
    down, across = rows - fan.apex[0], columns - fan.apex[1]
    depth = (np.hypot(down, across) - fan.radii[0]) / fan.length
    return depth, (np.arctan2(across, down) - fan.angles[0]) / np.ptp(fan.angles)


def drawn(fan):
    depth, ray = from_pixels(fan, *np.indices(fan.shape))
    inside = (np.abs(depth - 0.5) < 0.5) & (np.abs(ray - 0.5) < 0.5)
    return (inside * np.random.default_rng(0).uniform(0.2, 0.6, fan.shape)).astype(np.float32)


@pytest.mark.parametrize("fan", [CONVEX, SECTOR, LINEAR])
def test_places_survive_the_way_to_pixels_and_back(fan):
    places = np.random.default_rng(0).random((2, 50))
    np.testing.assert_allclose(from_pixels(fan, *fan.to_pixels(*places)), places, atol=1e-6)


@pytest.mark.parametrize("fan", [CONVEX, SECTOR, LINEAR])
def test_a_fans_area_is_where_it_is_drawn(fan):
    assert np.mean(fan.area(fan.shape) == (drawn(fan) > 0)) > 0.98


@pytest.mark.parametrize("fan", [CONVEX, SECTOR, LINEAR])
def test_rays_become_columns_at_any_size(fan):
    for shape in (fan.shape, (2 * fan.shape[0], 2 * fan.shape[1])):
        _, ray = from_pixels(fan.scaled_to(shape), *np.indices(shape))
        flat = fan.unwrap(ray.astype(np.float32), 40, 20)
        np.testing.assert_allclose(
            flat[10:30], np.tile(np.arange(0.025, 1, 0.05), (20, 1)), atol=0.01
        )


@pytest.mark.parametrize(
    ("fan", "probe"), [(CONVEX, "convex"), (SECTOR, "sector"), (LINEAR, "linear")]
)
def test_a_fan_is_found_beside_burned_in_marks(fan, probe):
    picture = drawn(fan)
    picture[4:12, 4:30:3] = picture[20:180:20, -5:-2] = 1
    found = fit_fan(picture)
    assert found.probe == probe
    corners = [0, 0, 1, 1], [0, 1, 0, 1]
    np.testing.assert_allclose(found.to_pixels(*corners), fan.to_pixels(*corners), atol=5)


def test_a_crop_keeps_its_apex():
    found = fit_fan(drawn(CONVEX)[25:160, 40:-25])
    np.testing.assert_allclose(found.apex, (-85, 79.5), atol=5)
    assert not found.in_picture(20, 20)[-1, 0]


@pytest.mark.parametrize("probe", ["convex", "linear"])
def test_a_crop_with_no_edge_is_told_by_its_grain(probe):
    frame = simulate_clip("normal", probe=probe, frames=1, b_lines=0).scan.frames()[0]
    assert fit_fan(frame[60:240, 60:260]).probe == probe
