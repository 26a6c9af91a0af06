"""Seeded synthetic scans, and a model of each recipe. Each is made once, for all the suites.

The models check each scan, but are set not to refuse it. The chest networks do not take a synthetic
film for a chest, so `auto` has `chest=none` here; the suite `networks` times them on a real film.
"""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import av
import cv2
import nibabel
import numpy as np
from pydicom import dcmread, examples

import pleura
from pleura.scans.simulator import CohortShape, write_cohort
from tests.chest_films import synthetic_film

SEED = 11
FILM_SHAPES = {"small": (512, 512), "large": (1860, 2090)}
CLIP_SHAPE, CLIP_FRAMES = (400, 480), 60
LARGE_CLIP_SHAPE, LARGE_CLIP_FRAMES = (800, 960), 120
VOLUME_SLICES, SERIES_SLICES = 16, 300
PLAIN_RUN = {"jobs": 1, "cache": False, "progress": False}


def scratch() -> Path:
    return Path(os.environ["BENCHMARK_INPUTS"])


def made_once(name: str) -> Callable[[Callable[..., None]], Callable[..., Path]]:
    """Turns a function that writes to a path into one that gives the path, once it is written."""

    def decorate(write: Callable[..., None]) -> Callable[..., Path]:
        @wraps(write)
        def made(*arguments: object, **options: object) -> Path:
            path = scratch() / name.format(*arguments)
            if not path.exists():
                write(path, *arguments, **options)
            return path

        return made

    return decorate


@made_once("clips-{}")
def clips(folder: Path, count: int) -> None:
    """A patient a clip, of two conditions, with a manifest."""
    shape = CohortShape.even(["normal", "rds"], count // 2, 1, frames=CLIP_FRAMES, size=CLIP_SHAPE)
    write_cohort(folder, shape, seed=SEED + count)


@made_once("films-{}-{}")
def films(folder: Path, count: int, side: int) -> None:
    """A patient a film, of two classes, with a manifest."""
    folder.mkdir()
    rows = ["path,label,subject"]
    for number in range(count):
        film = synthetic_film(SEED + number, mottled=number % 2, shape=(side, side))[0]
        cv2.imwrite(folder / f"{number}.jpg", film)
        rows.append(f"{number}.jpg,{('normal', 'mottled')[number % 2]},synthetic-{number}")
    (folder / "manifest.csv").write_text("\n".join(rows))


@made_once("{}-film.jpg")
def film(path: Path, size: str) -> None:
    cv2.imwrite(path, synthetic_film(0, shape=FILM_SHAPES[size])[0], [cv2.IMWRITE_JPEG_QUALITY, 90])


@made_once("{}-clip.mp4")
def clip(path: Path, size: str) -> None:
    """The large one is the small one, enlarged and looped."""
    shape = CohortShape.even(["normal"], 1, 1, frames=CLIP_FRAMES, size=CLIP_SHAPE)
    small = next(write_cohort(path.with_suffix(""), shape, seed=SEED).parent.glob("*.mp4"))
    if size == "small":
        small.rename(path)
        return
    frames = (pleura.read(small).frames() * 255).round().astype(np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast"})
        stream.height, stream.width = LARGE_CLIP_SHAPE
        for number in range(LARGE_CLIP_FRAMES):
            picture = cv2.resize(frames[number % len(frames)], LARGE_CLIP_SHAPE[::-1])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())


@made_once("{}-ct.nii")
def ct(path: Path, size: str) -> None:
    """Films stand in for slices: the work does not depend on what they show."""
    count = 1 if size == "small" else VOLUME_SLICES
    slices = np.dstack([synthetic_film(seed, shape=(512, 512))[0] for seed in range(count)])
    nibabel.Nifti1Image(slices.astype(np.int16) * 6 - 1100, np.eye(4)).to_filename(path)


@made_once("ct-series")
def ct_series(folder: Path) -> None:
    """Synthetic slices that all show lung, under the scanner's header of pydicom's example."""
    folder.mkdir()
    random = np.random.default_rng(SEED)
    down, across = np.ogrid[-1:1:512j, -1:1:512j]
    dataset = dcmread(examples.get_path("ct"))
    for number, lung in enumerate(np.linspace(0.2, 0.3, SERIES_SLICES)):
        units = np.where(np.hypot(across, 1.3 * down) < 0.9, 40, -980)
        units[np.hypot(abs(across) - 0.4, 0.7 * down) < lung] = -820
        stored = (units + 1024 + random.integers(-40, 40, units.shape)).astype(np.int16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16)
        dataset.InstanceNumber, dataset.ImagePositionPatient = number + 1, [0, 0, -5 * number]
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)


@made_once("{}-{}.pleura")
def model(path: Path, recipe: str, modality: str) -> None:
    """Hardly trained, but of the default size. It answers for scans unlike its few."""
    settings = {"calibrate": False, "refuse_unfamiliar": False} | {
        "auto": {"chest": "none", "embedding": "none", "copies": 0},
        "phase-cnn": {"epochs": 1},
        "wavelet-cnn": {"epochs": 1, "weights": "random"},
    }.get(recipe, {})
    data = clips(6) if modality == "ultrasound" else films(12, 256)
    options = {"modality": modality, "folds": 2, "stress": 0, **PLAIN_RUN}
    pleura.train(data, recipe, settings=settings, **options).save(path)
