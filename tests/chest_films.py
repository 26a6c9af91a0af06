"""Synthetic chest films: two dark, ribbed lungs in a bright body."""

import cv2
import numpy as np
import pytest
from PIL import Image


def synthetic_film(seed, *, mottled=False, shape=(150, 170)):
    random, (rows, columns) = np.random.default_rng(seed), shape
    mask = np.zeros(shape, np.uint8)
    for value, across in ((1, 0.31), (2, 0.69)):
        centre = (np.array([across * columns, 0.47 * rows]) + random.normal(0, 2, 2)).astype(int)
        axes = (np.array([0.14 * columns, 0.3 * rows]) * random.uniform(0.9, 1.1)).astype(int)
        cv2.ellipse(mask, centre.tolist(), axes.tolist(), 24 - 16 * value, 0, 360, value, -1)
    ribs = 0.06 * np.sin(np.arange(rows) * 55 / rows)[:, None]
    film = cv2.GaussianBlur(np.where(mask > 0, 0.25 + ribs, 0.7), (0, 0), 1.5)
    film += random.normal(0, 0.01, shape) + mottled * (mask > 0) * random.normal(0.05, 0.08, shape)
    return (film.clip(0, 1) * 255).astype(np.uint8), mask


@pytest.fixture(scope="session")
def film_manifest(tmp_path_factory):
    """Thirty patients with masks: normal, or with mottled lungs called viral or bacterial."""
    folder, lines = tmp_path_factory.mktemp("synthetic-films"), ["path,mask,label,subject,age"]
    for patient in range(30):
        label = ("normal", "viral", "normal", "bacterial")[patient % 4]
        film, mask = synthetic_film(patient, mottled=label != "normal")
        Image.fromarray(film).save(folder / f"{patient}.png")
        Image.fromarray(mask).save(folder / f"{patient}-mask.png")
        lines.append(f"{patient}.png,{patient}-mask.png,{label},synthetic-{patient},{patient % 7}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


@pytest.fixture
def film():
    """An 8-bit film and its mask."""
    return synthetic_film(0)
