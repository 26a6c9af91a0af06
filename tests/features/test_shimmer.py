import numpy as np
import pytest

from pleura.features.signs.artefacts import measure_shimmer
from pleura.features.signs.grid import DEPTHS, RAYS
from pleura.imaging.filters import blur

WALL, LUNG = slice(40), slice(48, 170)


def shimmer(frames):
    return measure_shimmer(
        np.asarray(frames, np.float32), np.ones((DEPTHS, RAYS), bool), WALL, LUNG
    )


def clip(seed, probe_places, streak_places):
    """A synthetic wall above one bright ray, with fresh noise in each frame."""
    random, rays = np.random.default_rng(seed), np.arange(RAYS)
    wall = blur(random.random((40, RAYS), np.float32), 1, 2)
    frames = random.normal(0, 0.03, (len(probe_places), DEPTHS, RAYS))
    for frame, probe, streak in zip(frames, probe_places, streak_places, strict=True):
        frame[WALL] += [4 * np.interp(rays - probe, rays, row) for row in wall]
        frame[LUNG] += 0.3 * np.exp(-(((rays - 80 - probe - streak) / 3) ** 2))
    return frames


@pytest.mark.parametrize("seed", range(4))
def test_only_a_ray_that_moves_against_the_wall_shimmers(seed):
    still, swaying = np.zeros(16), np.sin(np.arange(16))
    moving = shimmer(clip(seed, still, swaying))
    assert shimmer(clip(seed, still, still)) < 0.2
    assert shimmer(clip(seed, swaying, still)) < moving / 2
    assert moving > 0.5


def test_gain_does_not_matter():
    frames = clip(0, np.zeros(8), np.arange(8))
    assert shimmer(0.3 * frames) == pytest.approx(shimmer(frames), rel=0.01)
