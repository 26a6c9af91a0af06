"""Random changes that another machine, or another pose, could have made to a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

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
        scale = np.exp(
            random.uniform(*np.log(self.zoom))
            + random.uniform(-1, 1) * self.stretch * np.array([1, -1])
        )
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
    picture *= 1 + smooth_field(random, len(picture), 3) * np.float32(
        random.uniform(0, 0.12 * strength)
    )
    blurred = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.6, 2.5))
    picture += (picture - blurred) * np.float32(random.uniform(-0.8, 1.0) * strength)
    picture += random.standard_normal(picture.shape, np.float32) * np.float32(
        random.uniform(0, 0.015 * strength)
    )
    return picture.clip(0, 1)
