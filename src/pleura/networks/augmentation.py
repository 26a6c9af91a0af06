"""Random changes that another machine, or another pose, could have made to a picture."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.graphs import standardised_square
from pleura.imaging.lung_masks import LUNGS, LungMask, resize_mask
from pleura.learning.samples import Codes
from pleura.scans.scan import Modality, Picture


@dataclass(frozen=True, kw_only=True)
class Warp:
    """The largest change of each kind. Lengths are shares of the picture's side."""

    degrees: float
    zoom: tuple[float, float]
    stretch: float
    shift: float
    bend: float

    def sample(self, random: np.random.Generator, source_side: int, side: int) -> Picture:
        """For each pixel of the result, its place in the source: a map for `cv2.remap`."""
        angle = np.radians(random.triangular(-1, 0, 1) * self.degrees)
        zoom, stretch = random.uniform(*np.log(self.zoom)), random.uniform(-1, 1) * self.stretch
        scale = np.exp([zoom + stretch, zoom - stretch])
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        steps = (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5
        places = np.stack(np.meshgrid(steps, steps), axis=-1) @ (turn / scale).T.astype(np.float32)
        places += smooth_field(random, side, 4, channels=2) * self.bend
        places += random.uniform(-self.shift, self.shift, 2).astype(np.float32)
        return (places + 0.5) * source_side - 0.5


# A probe can be turned about, so ultrasound is mirrored too. CT is only moved, since a turned or
# zoomed wavelet band is not the band of any slice.
_POSES = {
    Modality.ULTRASOUND: Warp(degrees=10, zoom=(0.85, 1.2), stretch=0.08, shift=0.06, bend=0),
    Modality.CT: Warp(degrees=0, zoom=(1, 1), stretch=0, shift=0.08, bend=0),
}


def varied_channels(channels: Picture, modality: Modality, random: np.random.Generator) -> Picture:
    """One change of pose and gain for all the channels of a frame."""
    side = channels.shape[-1]
    places = _POSES[modality].sample(random, side, side)
    if modality == Modality.ULTRASOUND and random.random() < 0.5:
        places = np.ascontiguousarray(places[:, ::-1])
    # Interpolating would smooth speckle and wavelet details, in training frames only.
    moved = [
        cv2.remap(channel, places, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
        for channel in channels
    ]
    gain = 0.25 if modality == Modality.ULTRASOUND else 0.05
    return np.stack(moved) * np.float32(np.exp(random.uniform(-gain, gain)))


def smooth_field(random: np.random.Generator, side: int, knots: int, channels: int = 1) -> Picture:
    """Noise of about unit size that varies `knots` times across the picture."""
    coarse = random.standard_normal((knots, knots, channels), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC))


def vary_exposure(picture: Picture, random: np.random.Generator, strength: float = 1.0) -> Picture:
    """Another tone curve, uneven exposure, more or less sharpness, and noise."""
    tones = np.cumsum(np.exp(random.normal(0, 0.45 * strength, 6)))
    picture = np.interp(picture, np.linspace(0, 1, 7), [0, *tones / tones[-1]]).astype(np.float32)
    picture *= 1 + smooth_field(random, len(picture), 3) * random.uniform(0, 0.12 * strength)
    blurred = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.6, 2.5))
    picture += (picture - blurred) * np.float32(random.uniform(-0.8, 1.0) * strength)
    noise = random.standard_normal(picture.shape, np.float32)
    picture += noise * random.uniform(0, 0.015 * strength)
    return picture.clip(0, 1)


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
    return (0.3 * np.sum(fields, axis=0) + random.random()).clip(0, 1).astype(np.float32)
