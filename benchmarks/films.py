"""Haralick features against mahotas and scikit-image, and a whole film against decoding it.

The features are of four 100-level matrices of one lung. mahotas computes 13, and the others 7.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import mahotas.features.texture
import numpy as np
from PIL import Image
from skimage.feature import graycomatrix, graycoprops

import pleura
from benchmarks import inputs, peers
from benchmarks.recipes import answered
from benchmarks.timing import Comparison, best_times
from pleura.features.cooccurrence import cooccurrence_features, cooccurrence_matrices
from pleura.features.quantisation import quantise
from pleura.imaging.borders import content_box
from pleura.imaging.descriptor import image_descriptor
from pleura.scans.scan import with_frame_cache
from tests.chest_films import synthetic_film

LEVELS = 100
PROPERTIES = (
    "contrast",
    "correlation",
    "ASM",
    "homogeneity",
    "entropy",
    "variance",
    "dissimilarity",
)


def compare() -> Iterator[Comparison]:
    yield from _haralick()
    yield from _whole_films()
    yield from _checks()


def _haralick() -> Iterator[Comparison]:
    for side in (256, 1024):
        film, mask = synthetic_film(0, mottled=True, shape=(side, side))
        left, top, width, height = cv2.boundingRect((mask == 1).view(np.uint8))
        lung = quantise(film, LEVELS, mask=mask == 1)[top : top + height, left : left + width]
        lung = np.ascontiguousarray(lung, np.uint8)
        np.testing.assert_allclose(_ours(lung)[:, 0], _scikit_image(lung)[0], rtol=1e-4)
        with_mahotas = partial(mahotas.features.texture.haralick, lung, ignore_zeros=True)
        ours, *theirs = best_times(
            partial(_ours, lung), partial(_scikit_image, lung), with_mahotas, rounds=20
        )
        peer = f"{('scikit-image', 'mahotas')[int(np.argmin(theirs))]}, the faster"
        yield Comparison(
            f"Haralick features of a lung, {side}-pixel film", peer, ours, min(theirs), 2
        )


def _ours(lung: np.ndarray) -> np.ndarray:
    return cooccurrence_features(cooccurrence_matrices(lung, LEVELS))


def _scikit_image(lung: np.ndarray) -> list[np.ndarray]:
    matrices = graycomatrix(lung, [1], np.radians([0, 135, 90, 45]), LEVELS + 1, symmetric=True)
    return [graycoprops(matrices[1:, 1:], name)[0] for name in PROPERTIES]


def _whole_films() -> Iterator[Comparison]:
    model = pleura.load_model(inputs.model("haralick-tree", "xray"))
    shape = inputs.FILM_SHAPES["large"]
    for suffix in ("jpg", "png"):
        path = inputs.scratch() / f"film.{suffix}"
        Image.fromarray(synthetic_film(99, shape=shape)[0]).save(path, quality=95)
        times = best_times(partial(answered, model, path), partial(_decode, path), rounds=20)
        job = f"`haralick-tree`, a {shape[1]} x {shape[0]} {suffix.upper()} film: Python"
        yield Comparison(job, "Floor: decoding with Pillow", *times, at_most=3)


def _checks() -> Iterator[Comparison]:
    """What every recipe pays before its own work, beside the whole of the lightest peer."""
    peers.kurtosis_entropy(inputs.film("small"))  # For its imports.
    for size in inputs.FILM_SHAPES:
        path = inputs.film(size)
        times = best_times(partial(_look, path), partial(peers.kurtosis_entropy, path), rounds=20)
        job = f"Only reading a {size} film, and checking that it is one"
        yield Comparison(job, "OpenCV, SciPy: all of `kurtosis-entropy`", *times)


def _look(path: Path) -> None:
    scan = with_frame_cache(pleura.read(path))
    image_descriptor(content_box(scan).crop(scan))


def _decode(path: Path) -> None:
    with Image.open(path) as image:
        image.load()
