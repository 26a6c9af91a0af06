"""Haralick features against mahotas and scikit-image, and a whole film against decoding it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import mahotas.features.texture
import numpy as np
from PIL import Image
from skimage.feature import graycomatrix, graycoprops
from threadpoolctl import threadpool_limits

import pleura
from benchmarks.timing import Comparison, best_times
from pleura.features.cooccurrence import cooccurrence_features, cooccurrence_matrices
from pleura.features.quantisation import quantise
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
    with threadpool_limits(1):
        cv2.setNumThreads(1)
        yield from _haralick()
        yield from _whole_films()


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
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(12):
            path = folder / "films" / "ab"[number % 2] / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(synthetic_film(number, mottled=number % 2)[0]).save(path)
        cohort = pleura.load_cohort(folder / "films", each_file_a_patient=True)
        model = pleura.train(cohort, "haralick-tree", cache=False, progress=False)
        for shape, suffix in (((1150, 1420), "jpg"), ((1860, 2090), "jpg"), ((1860, 2090), "png")):
            path = folder / f"film.{suffix}"
            Image.fromarray(synthetic_film(99, shape=shape)[0]).save(path, quality=95)
            if model.predict(path).status != "ok":
                raise AssertionError("the film was not classified")
            times = best_times(partial(model.predict, path), partial(_decode, path), rounds=20)
            job = f"Segment and classify a {shape[1]} x {shape[0]} {suffix.upper()} film"
            yield Comparison(job, "Pillow, decoding only", *times, 1 / 3)


def _decode(path: Path) -> None:
    with Image.open(path) as image:
        image.load()
