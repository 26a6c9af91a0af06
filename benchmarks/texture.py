"""The wavelet transform and the texture features against public libraries.

Pleura's time goes on filtering, and on counting: each pixel of each sub-image adds to about seven
histograms, which no vector instruction can do. The peers' fixed costs count on small frames.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from benchmarks.texture_peer import public_features, public_transform
from benchmarks.timing import Comparison, best_times
from pleura.features import DtcwtTexture
from pleura.features.subband_texture import subband_feature_names, subband_texture
from pleura.imaging.dtcwt import dtcwt

RECIPE_SHAPE = (500, 400)
TARGETS = {RECIPE_SHAPE: 30, (1024, 1024): 20}
BATCH = 32


def speckle_frames(count: int, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Seeded speckle that fades with depth, with bright bands like a pleural line and A-lines."""
    scatterers = np.random.default_rng(0).standard_normal((2, count, *shape), dtype=np.float32)
    envelope = np.hypot(*gaussian_filter(scatterers, (0, 0, 1, 2)))
    depth = np.linspace(0, 1, shape[0])[:, None]
    brightness = np.exp(-2.5 * depth) * (1 + 4 * np.cos(4 * np.pi * depth) ** 40)
    frames = np.log1p(8 * envelope * brightness)
    return (frames / frames.max()).astype(np.float32)


def check_agreement(frame: NDArray[np.float32]) -> None:
    """Refuse to time two pipelines that compute different things.

    The transforms round differently, so now and then a pixel falls on the other side of a level
    or of a neighbour. That moves a few features a little, and leaves the rest alone.
    """
    ours, theirs = subband_texture(frame), public_features(frame)
    differences = np.abs(ours - theirs) / (np.abs(theirs) + 0.01)
    if not (np.quantile(differences, 0.95) < 1e-3 and differences.max() < 0.02):
        worst = differences.argmax()
        raise RuntimeError(
            f"{subband_feature_names()[worst]} is {ours[worst]}, but {theirs[worst]} by the peers."
        )


def compare() -> Iterator[Comparison]:
    """Seconds a frame."""
    for shape, target in TARGETS.items():
        frame = speckle_frames(1, shape)[0]
        size = f"{shape[0]} x {shape[1]}"
        check_agreement(frame)
        features = best_times(
            partial(subband_texture, frame), partial(public_features, frame), rounds=9, budget=2
        )
        transform = best_times(partial(dtcwt, frame), partial(public_transform, frame), rounds=9)
        yield Comparison(
            f"Texture features, {size}",
            "dtcwt, scikit-image, PyRadiomics, SciPy",
            *features,
            target=target,
        )
        yield Comparison(f"Wavelet transform, {size}", "dtcwt", *transform, target=5)
    frames = speckle_frames(BATCH, RECIPE_SHAPE)
    two, one = best_times(
        *(partial(DtcwtTexture(n_jobs=jobs).transform, frames) for jobs in (2, 1)), rounds=7
    )
    yield Comparison("Texture features, two threads", "one thread", two / BATCH, one / BATCH, 1.7)
