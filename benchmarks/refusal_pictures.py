"""Altered scans, and pictures that are no scans, for `refusal_accuracy`."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import skimage
import sklearn

NOT_PHOTOGRAPHS = ("chessboard", "color", "horse", "logo", "phantom")


def shrunk(picture: np.ndarray) -> np.ndarray:
    scale = 224 / max(picture.shape)
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def compressed(picture: np.ndarray) -> np.ndarray:
    encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 60])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)


def gamma(power: float) -> Callable[[np.ndarray], np.ndarray]:
    table = (np.linspace(0, 1, 256) ** power * 255).round().astype(np.uint8)
    return lambda picture: cv2.LUT(picture, table)


def cropped(picture: np.ndarray) -> np.ndarray:
    rows, columns = picture.shape
    return picture[rows * 6 // 100 : rows * 98 // 100, columns * 2 // 100 : columns * 94 // 100]


def padded(grey: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda picture: np.pad(picture, max(picture.shape) // 10, constant_values=grey)


def tilted(picture: np.ndarray) -> np.ndarray:
    size = picture.shape[::-1]
    return cv2.warpAffine(picture, cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 4, 1), size)


def annotated(picture: np.ndarray) -> np.ndarray:
    marked, (rows, columns) = picture.copy(), picture.shape
    for line, words in enumerate(("PORTABLE 12:40", "GAIN 54", "R"), 1):
        cv2.putText(marked, words, (columns // 30, line * rows // 18), 0, rows / 800, 255, 2)
    cv2.arrowedLine(marked, (columns // 10, rows * 7 // 10), (columns // 4, rows // 2), 255, 3)
    return marked


HARMLESS = {
    "As they are": lambda picture: picture,
    "224 pixels": shrunk,
    "JPEG 60": compressed,
    "224 pixels and JPEG 60": lambda picture: compressed(shrunk(picture)),
    "Gamma 0.8": gamma(0.8),
    "Gamma 1.25": gamma(1.25),
    "8% cropped, off centre": cropped,
    "Black margin": padded(0),
    "White margin": padded(255),
    "Tilted 4 degrees": tilted,
    "Lettering and an arrow": annotated,
    "Mirrored": np.fliplr,
}
HARMFUL = {"Negative": np.invert, "Upside down": np.flipud, "On its side": np.rot90}


def photographs() -> list[Path]:
    """Those that come with scikit-image and scikit-learn."""
    folders = (
        Path(skimage.__file__).with_name("data"),
        Path(sklearn.__file__).with_name("datasets") / "images",
    )
    files = sorted(file for folder in folders for file in folder.glob("*.[pj][np]g"))
    return [file for file in files if not file.name.startswith(NOT_PHOTOGRAPHS)]


def lettered(random: np.random.Generator, paper: int, ink: int, lines: int) -> np.ndarray:
    page = np.full(random.integers(400, 900, 2), paper, np.uint8)
    height = int(random.integers(14, 40))
    for line in range(1, lines + 1):
        letters = random.choice(list("etaoinshrdlu   EA"), random.integers(15, 90))
        cv2.putText(
            page, "".join(letters), (20, line * height), 0, height / 40, ink, 1, cv2.LINE_AA
        )
    return page


def drawn(seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """One picture of each kind."""
    random = np.random.default_rng(seed)
    shape = random.integers(200, 700, 2)
    down, across = np.indices(shape) / shape[:, None, None] - 0.5
    angle = random.uniform(0, 2 * np.pi)
    ramp = (
        np.hypot(down, across) if seed % 4 == 0 else down * np.sin(angle) + across * np.cos(angle)
    )
    logo = lettered(random, 0, 255, 2)
    cv2.circle(logo, (200, 200), int(random.integers(10, 35)), 255, -1)
    yield "Text", lettered(random, *((250, 0) if seed % 2 else (30, 220)), 60)
    yield "Noise", random.normal(random.uniform(30, 180), 50, shape).clip(0, 255).astype(np.uint8)
    yield "Gradient", ((ramp - ramp.min()) / np.ptp(ramp) * 255).astype(np.uint8)
    yield "Nearly blank", logo if seed % 2 else random.poisson(3, shape).astype(np.uint8)
