"""Batches of chest films and their lung masks, varied for training."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.lung_masks import LUNGS, LungMask, resize_mask
from pleura.imaging.network_input import standardised_square
from pleura.learning.samples import Codes
from pleura.networks.augmentation import Warp, smooth_field, vary_exposure
from pleura.scans.scan import Picture

POSE = Warp(degrees=18, zoom=(0.72, 1.2), stretch=0.12, shift=0.08, bend=0.015)
MIRRORED_SHARE = 0.3
_OTHER_SIDE = np.array([0, 2, 1], np.uint8)


@dataclass(frozen=True)
class FilmBatches:
    """Square 8-bit films and masks, a little larger than the `side` that the network takes."""

    films: NDArray[np.uint8]
    masks: LungMask
    side: int
    lungless_share: float
    """Pictures with no lungs to find, which teach the network to say so."""

    def __call__(
        self, rows: Codes, random: np.random.Generator | None
    ) -> tuple[Picture, NDArray[np.bool_]]:
        """Pictures (n, 1, side, side), and each lung's mask (n, 2, side, side)."""
        pairs = [(self.films[row] / np.float32(255), self.masks[row]) for row in rows]
        if random:
            pairs = [self._varied(film, mask, random) for film, mask in pairs]
        pictures = np.stack([standardised_square(film, self.side) for film, _ in pairs])
        masks = np.stack([resize_mask(mask, self.side, self.side) for _, mask in pairs])
        return pictures[:, None], np.stack([masks == value for value in LUNGS.values()], axis=1)

    def _varied(
        self, film: Picture, mask: LungMask, random: np.random.Generator
    ) -> tuple[Picture, LungMask]:
        if random.random() < self.lungless_share:
            film, mask = _without_lungs(film, random), np.zeros_like(mask)
        if random.random() < MIRRORED_SHARE:
            film, mask = film[:, ::-1], _OTHER_SIDE[mask[:, ::-1]]
        places = POSE.sample(random, len(film), self.side)
        border = cv2.BORDER_CONSTANT if random.random() < 0.5 else cv2.BORDER_REPLICATE
        backdrop = random.choice([0, 0, random.random()])
        film = np.asarray(cv2.remap(film, places, None, cv2.INTER_LINEAR, None, border, backdrop))
        mask = np.asarray(cv2.remap(mask, places, None, cv2.INTER_NEAREST))
        return vary_exposure(_with_clutter(film, mask, random), random), mask


def _with_clutter(film: Picture, mask: LungMask, random: np.random.Generator) -> Picture:
    """Opacities in the lungs, and the leads and labels of a bedside film."""
    side = len(film)
    if random.random() < 0.3:
        lungs = cv2.GaussianBlur((mask > 0).astype(np.float32), (0, 0), side / 60)
        opacity = (smooth_field(random, side, int(random.integers(4, 12))) * 0.5).clip(0, 0.75)
        film += lungs * opacity * (np.float32(np.quantile(film[::4, ::4], 0.8)) - film)
    for _ in range(random.integers(-3, 3)):
        start, end = random.integers(side, size=(2, 2)).tolist()
        cv2.line(film, start, end, random.uniform(0.6, 1), 1)
    if random.random() < 0.2:
        left, top = random.integers(side, size=2)
        film[top : top + side // 12, left : left + side // 8] = random.integers(2)
    return film


def _without_lungs(film: Picture, random: np.random.Generator) -> Picture:
    """A negative, a film on its side or its head, or mere blotches."""
    match random.integers(3):
        case 0:
            return 1 - film
        case 1:
            return np.ascontiguousarray(np.rot90(film, int(random.integers(1, 4))))
    fields = [smooth_field(random, len(film), knots) * random.random() for knots in (4, 12, 100)]
    return (
        (0.3 * np.sum(fields, axis=0) + np.float32(random.random())).clip(0, 1).astype(np.float32)
    )
