"""The 3,738 sub-band texture features from public libraries, in Pleura's order.

Each library is called in its fastest ordinary way, on float32 and without per-call set-up.
"""

from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from skimage.feature import graycomatrix, graycoprops

GREY_LEVELS = 8
ENTROPY_LEVELS = 256
# scikit-image rounds distance times direction to whole pixels, so 3 gives the offset (2, 2).
DISTANCES_AND_ANGLES = (([1, 2], [0, np.pi / 2]), ([1, 3], [np.pi / 4]))
RUN_STEPS = ([0, 1], [1, -1], [1, 0], [1, 1])
RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def public_features(frame: NDArray[np.float32], levels: int = 3) -> NDArray[np.float32]:
    """What `subband_texture` returns, by `dtcwt`, SciPy, scikit-image, PyRadiomics and NumPy."""
    pyramid = public_transform(frame, levels)
    features = []
    for lowpass, subbands in zip(pyramid.scales, pyramid.highpasses, strict=True):
        for subimage in (lowpass, *np.abs(np.moveaxis(subbands, 2, 0))):
            for region in np.split(np.ascontiguousarray(subimage), [len(subimage) // 2]):
                quantised = _quantise(region, GREY_LEVELS)
                features += [
                    _statistics(region),
                    _cooccurrence(quantised),
                    _run_lengths(quantised),
                    _binary_patterns(region),
                ]
    return np.concatenate(features, dtype=np.float32)


def public_transform(frame: NDArray[np.floating], levels: int = 3) -> Any:
    """The `dtcwt` package's pyramid, with the low-pass image of every level."""
    return _transform().forward(frame, nlevels=levels, include_scale=True)


@cache
def _transform() -> Any:
    # The package calls two functions that NumPy 2 removed.
    vars(np).setdefault("asfarray", lambda values, dtype=float: np.asarray(values, dtype=dtype))
    vars(np).setdefault(
        "issubsctype", lambda values, kind: np.issubdtype(getattr(values, "dtype", values), kind)
    )
    import dtcwt

    return dtcwt.Transform2d(biort="near_sym_a", qshift="qshift_a")


@cache
def _run_counter() -> Callable[..., Any]:
    # Only the C extension: the package around it needs SimpleITK and adds to each call's time.
    package = find_spec("radiomics")
    spec = package and PathFinder.find_spec("_cmatrices", package.submodule_search_locations)
    if spec is None:
        raise ModuleNotFoundError("PyRadiomics is missing: see benchmarks/requirements.txt.")
    return module_from_spec(spec).calculate_glrlm


def _quantise(region: NDArray[np.float32], grey_levels: int) -> NDArray[np.uint8]:
    lowest = region.min()
    span = (region.max() - lowest) or 1
    return np.minimum((region - lowest) * grey_levels / span, grey_levels - 1).astype(np.uint8)


def _statistics(region: NDArray[np.float32]) -> list[float]:
    values = region.ravel()
    histogram = np.bincount(_quantise(values, ENTROPY_LEVELS))
    if histogram.size == 1:
        return [float(values[0]), 0, 0, 0, 0]
    shape = [stats.skew(values), stats.kurtosis(values), stats.entropy(histogram, base=2)]
    return [float(values.mean()), float(values.std()), *shape]


def _cooccurrence(quantised: NDArray[np.uint8]) -> NDArray[np.float64]:
    matrices = np.concatenate(
        [
            graycomatrix(quantised, distances, angles, GREY_LEVELS, symmetric=True).reshape(
                GREY_LEVELS, GREY_LEVELS, -1, 1
            )
            for distances, angles in DISTANCES_AND_ANGLES
        ],
        axis=2,
    )
    names = ("contrast", "correlation", "ASM", "homogeneity", "entropy")
    features = np.hstack([graycoprops(matrices, name) for name in names])
    features[:, -1] /= np.log(2)
    return features.ravel()


def _run_lengths(quantised: NDArray[np.uint8]) -> NDArray[np.float64]:
    inside = np.ones(quantised.shape, dtype=bool)
    matrices, steps = _run_counter()(
        quantised.astype(np.int32) + 1, inside, GREY_LEVELS, max(quantised.shape), False, 0
    )
    order = [steps.tolist().index(step) for step in RUN_STEPS]
    counts = np.moveaxis(matrices[0], 2, 0)[order]
    grey, length = np.arange(1.0, GREY_LEVELS + 1) ** 2, np.arange(1.0, counts.shape[2] + 1) ** 2
    by_level, short, long = counts.sum(axis=2), counts @ (1 / length), counts @ length
    runs = by_level.sum(axis=1)
    sums = [
        short.sum(axis=1),
        long.sum(axis=1),
        (by_level**2).sum(axis=1),
        (counts.sum(axis=1) ** 2).sum(axis=1),
        runs**2 / quantised.size,
        *(part @ weights for part in (by_level, short, long) for weights in (1 / grey, grey)),
    ]
    return (np.array(sums) / runs).T.ravel()


def _binary_patterns(region: NDArray[np.float32]) -> NDArray[np.float64]:
    # scikit-image interpolates the diagonal neighbours, which is another feature, and is slower.
    rows, columns = region.shape[0] - 2, region.shape[1] - 2
    centre = region[1:-1, 1:-1]
    ring = np.array(
        [region[down : down + rows, right : right + columns] >= centre for down, right in RING]
    )
    changes = (ring != np.roll(ring, 1, axis=0)).sum(axis=0, dtype=np.uint8)
    patterns = np.where(changes <= 2, ring.sum(axis=0, dtype=np.uint8), 9)
    return np.bincount(patterns.ravel(), minlength=10) / patterns.size
