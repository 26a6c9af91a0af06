"""Augmented views of chest films, made in batches on the training device.

Pictures are (batch, 1, side, side) in [0, 1]. Points are (batch, rows, columns, 2), from -1 to 1.
"""

import math
import string
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from pleura.imaging import thorax
from pleura.imaging.chest_encoder import FINDINGS

FILM_SIDE = 320
TUBERCULOSIS = FINDINGS.index("tuberculosis")
# A box is a bell that is 1 at its centre. These are its heights at its edge, and well outside it.
IN_BOX, OFF_BOX = 0.3, 0.03


@dataclass
class Films:
    """The training films. `frames` holds each standard frame's centre and half size."""

    pixels: Tensor
    lungs: Tensor
    frames: Tensor
    boxes: Tensor


def uniform(like: Tensor, low: float, high: float, count: int = 1) -> Tensor:
    """`count` random numbers for each row of `like`, shaped to broadcast."""
    return torch.empty(len(like), 1, 1, count, device=like.device).uniform_(low, high)


def chance(like: Tensor, share: float) -> Tensor:
    """True for about this share of the rows."""
    return uniform(like, 0, 1) < share


def resized(maps: Tensor, side: int) -> Tensor:
    """Square maps at another side, by bilinear interpolation."""
    return maps if maps.shape[-1] == side else F.interpolate(maps, (side, side), mode="bilinear")


def standardised(pictures: Tensor) -> Tensor:
    """Each with mean 0 and deviation 1, as `standardised_square` gives them."""
    spread, mean = torch.std_mean(pictures, (2, 3), keepdim=True)
    return (pictures - mean) / spread.clamp(min=0.01)


def levelled(pictures: Tensor, known: Tensor | None = None) -> Tensor:
    """As `thorax.standard_frame` levels and masks a frame."""
    window, _ = _window(pictures.device)
    known = torch.ones_like(pictures) if known is None else known
    mean, spread = _moments(pictures, known)
    limit = thorax.GREY_LIMIT
    return ((pictures - mean) / spread).clamp(-limit, limit) * window * known


def scenes(films: Films, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Films among clutter, and the locator's maps for them.

    Films may be small, inverted or on their side, and some are no chest at all.
    """
    side = thorax.LOCATOR_SIDE
    pictures = F.adaptive_avg_pool2d(films.pixels[rows] / 255, side)
    close = chance(rows, 0.4)
    size = uniform(rows, math.log(0.22), 0.15).exp()
    size = torch.where(chance(rows, 0.3), uniform(rows, 0.65, 1.1), size)
    squeeze = (uniform(rows, -0.4, 0.4, 2) * uniform(rows, 0.2, 1.3)).exp()
    size = (size * squeeze).clamp(max=1.15)
    centre = uniform(rows, -1, 1, 2) * ((1 - size).clamp(min=0) + 0.08)
    angle = uniform(rows, -0.5, 0.5) * uniform(rows, 0, 1)
    angle = angle + chance(rows, 0.06) * uniform(rows, 1, 4).floor() * math.pi / 2
    slip = uniform(rows, 0.2, 1)
    size = torch.where(close, (slip * uniform(rows, -0.2, 0.2, 2)).exp() / thorax.CONTEXT, size)
    centre = torch.where(close, slip * uniform(rows, -0.14, 0.14, 2), centre)
    angle = torch.where(close, slip * uniform(rows, -0.2, 0.2), angle)
    places = _slanted(_turned((_points(rows, side) - centre) / size, angle), 0.12)

    mirror = chance(rows, 0.3)
    points = _in_film(films, rows, places, mirror)
    visible = _visible(points, 0.4)
    other = chance(rows, 0.12)
    pictures = torch.where(other, not_chests(films, rows, side), pictures)
    inverted = chance(rows, 0.1)
    film = _sample(_toned(pictures, 0.8), points)
    film = torch.where(inverted, 1 - film, film)
    film = torch.where(chance(rows, 0.3), film * uniform(rows, 0.4, 0.8) + 0.15, film)
    scene = torch.lerp(_clutter(pictures, points, size), film, visible)

    lungs = _sample(films.lungs[rows] / 255, points)
    lungs = torch.where(mirror, lungs.flip(1), lungs)
    inside = torch.cat([lungs, places.abs().amax(3)[:, None] < 1], 1) * visible * ~other
    targets = torch.cat([inside, places.permute(0, 3, 1, 2), inverted.expand_as(film)], 1)
    return degraded(scene, 0.7), F.avg_pool2d(targets, 2)


def frames(films: Films, rows: Tensor, jitter: float) -> tuple[Tensor, Tensor, Tensor]:
    """Standard frames a little out of place, the part that each film covers, and their boxes."""
    places = _points(rows, thorax.FRAME_SIDE)
    size = uniform(rows, -0.08, 0.08) + uniform(rows, -0.06, 0.06, 2)
    places = places * (size * jitter).exp() + uniform(rows, -0.07, 0.07, 2) * jitter
    places = _slanted(_turned(places, uniform(rows, -0.11, 0.11) * jitter), 0.05 * jitter)
    places = places + 0.015 * jitter * _field(rows, 5, thorax.FRAME_SIDE, 2).permute(0, 2, 3, 1)
    points = _in_film(films, rows, places, chance(rows, 0.3 * min(jitter, 1)))
    pictures = _sample(films.pixels[rows] / 255, points, "bicubic").clamp(0, 1)
    boxes = _sample(films.boxes[rows] / 255, points[:, 2::4, 2::4])
    return pictures, _visible(points, 0.15 * jitter), boxes


def grafted(pictures: Tensor, boxes: Tensor, healthy: Tensor) -> tuple[Tensor, Tensor]:
    """Keep the network from telling tuberculosis by the hospital that a film came from.

    A lesion is moved to a `healthy` film of another site, or clear lung is moved there in its
    stead, or the lesion is covered with the film's other lung. So a seam says nothing either.
    """
    lesion = ((boxes[:, TUBERCULOSIS, None] - 0.06) / 0.24).clamp(0, 1)
    kind = uniform(pictures, 0, 1)
    moved, control, covered = (
        kind < 0.22,
        (kind >= 0.22) & (kind < 0.36),
        (kind - 0.45).abs() < 0.09,
    )
    kept = torch.where(moved, lesion, torch.where(control, lesion.flip(3) * (1 - lesion), 1))
    kept = torch.where(covered, 1 - lesion, kept)
    rest = torch.where(covered, pictures.flip(3), _matched(healthy, pictures))
    pictures = torch.lerp(rest, pictures, resized(kept, pictures.shape[-1])).clamp(0, 1)
    return pictures, torch.lerp(boxes.flip(3) * covered, boxes, kept)


def mixed(pictures: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Mixup, evenly or region by region, with the next film of the batch; and which were mixed."""
    regional = (3 * _field(pictures, 3, pictures.shape[-1])).sigmoid()
    weight = torch.where(chance(pictures, 0.6), regional, uniform(pictures, 0, 0.5))
    chosen, others = chance(pictures, share), _matched(pictures.roll(1, 0), pictures)
    return torch.lerp(pictures, others, weight * chosen).clamp(0, 1), chosen.flatten()


def restyled(pictures: Tensor, known: Tensor, strength: float) -> Tensor:
    """Frames as another machine, or a photograph, would give them, ready for the encoder."""
    border = uniform(pictures, -1, 1.5).clamp(0, 1)
    pictures = degraded(torch.lerp(border, _toned(pictures, strength), known), strength)
    return levelled(pictures, torch.where(chance(pictures, 0.4 * strength), 1, known))


def not_chests(films: Films, rows: Tensor, side: int) -> Tensor:
    """Synthetic pictures that are no frontal chest: scraps of films, half chests and blobs."""
    points = _points(rows, side)
    folded = torch.stack([points[..., 0].abs(), points[..., 1]], 3)
    scrap = torch.where(chance(rows, 0.35), folded, points)
    scrap = scrap + uniform(rows, 0, 0.3) * _field(rows, 4, side, 2).permute(0, 2, 3, 1)
    scrap = _turned(scrap * uniform(rows, 0.12, 0.5, 2), uniform(rows, -math.pi, math.pi))
    scrap = scrap + uniform(rows, -1, 1, 2)
    # One lung that fills the picture, with the spine at its edge, is much like a lateral view.
    half = _turned(points, uniform(rows, -0.25, 0.25)) * uniform(rows, 0.9, 1.3, 2)
    half = torch.stack([half[..., 0] * 0.5 + uniform(rows, 0.4, 0.6)[..., 0], half[..., 1]], 3)
    half = half + 0.06 * _field(rows, 4, side, 2).permute(0, 2, 3, 1)
    half = torch.where(chance(rows, 0.5), half.flip(2), half)
    lateral = chance(rows, 0.35)
    places, mirror = torch.where(lateral, half, scrap), chance(rows, 0.5)
    first, second = (
        _sample(films.pixels[some] / 255, _in_film(films, some, places, side_of))
        for some, side_of in ((rows, mirror), (rows.roll(1), ~mirror))
    )
    pictures = torch.lerp(first, second, uniform(rows, -0.3, 0.5).clamp(min=0))

    rough = sum(_field(rows, cells, side) * uniform(rows, 0, 4 / cells) for cells in (4, 9, 24, 80))
    blobs = (rough * uniform(rows, 0.5, 3).square()).sigmoid()
    blobs = torch.where(chance(rows, 0.4), (blobs + blobs.flip(3)) / 2, blobs)
    # Two dark patches in a bright oval are not yet a chest.
    pair = ((folded - uniform(rows, 0.3, 0.45) * _constant((1, 0), rows.device)) / 0.3) / uniform(
        rows, 0.7, 1.9, 2
    )
    hollow = (8 * (pair.norm(dim=3)[:, None] + 0.15 * rough - 1)).sigmoid()
    blobs = torch.where(chance(rows, 0.4), (0.5 + 0.4 * blobs) * (0.15 + 0.85 * hollow), blobs)
    pictures = torch.where(chance(rows, 0.4) & ~lateral, blobs, pictures)
    radius = (points / uniform(rows, 0.6, 1.1, 2)).norm(dim=3)[:, None] + 0.04 * rough
    return torch.where(chance(rows, 0.4) & (radius > 1) & ~lateral, 0, pictures)


def degraded(pictures: Tensor, strength: float) -> Tensor:
    """Lettering, uneven light, glare, blur, sharpening, moire, noise and compression."""
    side = pictures.shape[-1]
    points = _points(pictures, side)

    def amount(share: float, low: float, high: float) -> Tensor:
        return chance(pictures, share * strength) * uniform(pictures, low, high)

    ink = uniform(pictures, -0.5, 3).clamp(0, 1)
    pictures = torch.lerp(pictures, ink, _lettering(points) * amount(0.4, 0.6, 1.5).clamp(max=1))
    pictures = pictures * (1 + amount(0.5, 0, 0.16) * _field(pictures, 3, side))
    spot = (points - uniform(pictures, -1, 1, 2)) / uniform(pictures, 0.2, 0.9, 2)
    glare = (-spot.square().sum(3)[:, None]).exp() * amount(0.3, 0, 0.45 * strength)
    pictures = pictures + glare * (1 - pictures * uniform(pictures, 0, 1))
    coarse = F.interpolate(pictures, int(side * (0.35 + 0.45 * torch.rand(()))), mode="area")
    pictures = torch.where(chance(pictures, 0.35 * strength), resized(coarse, side), pictures)
    pictures = pictures + amount(0.6, -1, 1.6) * (
        pictures - F.avg_pool2d(pictures, 3, 1, 1, False, False)
    )
    stripes = (points * uniform(pictures, -150, 150, 2)).sum(3)[:, None].sin()
    pictures = pictures + amount(0.15, 0, 0.03) * stripes
    pictures = pictures + amount(0.5, 0, 0.03 * strength) * torch.randn_like(pictures)
    return torch.where(chance(pictures, 0.4 * strength), _jpeg(pictures), pictures).clamp(0, 1)


def _toned(pictures: Tensor, strength: float) -> Tensor:
    """Another tone curve, and more or less local contrast."""
    side, power = pictures.shape[-1], strength * uniform(pictures, 0.2, 1)
    for cells, most in ((8, 0.7), (32, 0.8)):
        detail = pictures - resized(F.adaptive_avg_pool2d(pictures, cells), side)
        pictures = pictures + power * uniform(pictures, -most / 2, most) * detail
    pictures = pictures.clamp(1e-4, 1) ** (power * uniform(pictures, -0.9, 0.9)).exp()
    pictures = pictures + power * uniform(pictures, -0.12, 0.12) * (2 * math.pi * pictures).sin()
    return (0.5 + (pictures - 0.5) * (1 + power * uniform(pictures, -0.4, 0.25))).clamp(0, 1)


def _clutter(pictures: Tensor, in_film: Tensor, size: Tensor) -> Tensor:
    """What lies around a film: a plain border, or panels, text, thumbnails and a light box."""
    points = _points(pictures, pictures.shape[-1])
    plain = uniform(pictures, -0.7, 1.3).clamp(0, 1)
    busy = plain + uniform(pictures, 0, 0.15) * _field(pictures, 6, pictures.shape[-1])
    for _ in range(4):
        panel = (points - uniform(pictures, -1, 1, 2)) / uniform(pictures, 0.03, 1, 2)
        busy = torch.where(panel.abs().amax(3)[:, None] < 1, uniform(pictures, 0, 1), busy)
    for shift in (1, 2):
        small = (points - uniform(pictures, -1, 1, 2)) / (size * uniform(pictures, 0.15, 0.55))
        shown = (small.abs().amax(3)[:, None] < 1) & chance(pictures, 0.5)
        busy = torch.where(shown, _sample(pictures.roll(shift, 0), small), busy)
    busy = torch.lerp(busy, uniform(pictures, 0, 1), _lettering(points))
    near = (in_film.abs() / uniform(pictures, 0.7, 1.6, 2)).amax(3)[:, None] < 1
    return torch.where(near | chance(pictures, 0.35), plain, busy)


def _lettering(points: Tensor) -> Tensor:
    sheets = _sheets(points.device)
    sheets = sheets[torch.randint(len(sheets), (len(points),), device=points.device)]
    return _sample(sheets, points * uniform(points, 0.4, 1.1) + uniform(points, -0.4, 0.4, 2))


@cache
def _sheets(device: torch.device) -> Tensor:
    random, letters = np.random.default_rng(0), list(string.ascii_uppercase + "0123456789 :/aeon")
    sheets = np.zeros((64, 1, FILM_SIDE, FILM_SIDE), np.uint8)
    for (sheet,) in sheets:
        for _ in range(random.integers(2, 14)):
            text = "".join(random.choice(letters, random.choice([1, 1, 3, 8, 16])))
            start, end = random.integers(-20, FILM_SIDE, (2, 2)).tolist()
            scale = random.uniform(0.25, 0.9 if len(text) == 1 else 0.5)
            cv2.putText(sheet, text, start, int(random.integers(5)), scale, 255, 1 + (scale > 0.6))
            if random.random() < 0.05:
                cv2.line(sheet, start, end, 255)
    return torch.from_numpy(sheets).to(device) / 255


def _jpeg(pictures: Tensor) -> Tensor:
    basis, steps = _cosines(pictures.device)
    blocks = pictures.unfold(2, 8, 8).unfold(3, 8, 8).flatten(4)
    steps = steps * uniform(pictures, 0.005, 0.05)[..., None]
    blocks = ((blocks @ basis.T / steps).round() * steps) @ basis
    return blocks.unflatten(4, (8, 8)).transpose(3, 4).reshape(pictures.shape)


@cache
def _cosines(device: torch.device) -> tuple[Tensor, Tensor]:
    basis = dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho")
    steps = 1 + torch.arange(8.0).add(torch.arange(8.0)[:, None]).flatten() / 2
    return torch.from_numpy(np.kron(basis, basis)).to(device), steps.to(device)


@cache
def _window(device: torch.device) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(part).to(device) for part in thorax.chest_window())


@cache
def _constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)


def _moments(pictures: Tensor, known: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    weights = _window(pictures.device)[1] * known
    weights = weights / weights.sum((-2, -1), keepdim=True).clamp(min=1)
    mean = (pictures * weights).sum((2, 3), keepdim=True)
    variance = ((pictures - mean).square() * weights).sum((2, 3), keepdim=True)
    return mean, variance.sqrt().clamp(min=thorax.LEAST_SPREAD)


def _matched(pictures: Tensor, models: Tensor) -> Tensor:
    (mean, spread), (own_mean, own_spread) = _moments(models), _moments(pictures)
    return (pictures - own_mean) / own_spread * spread + mean


def _points(like: Tensor, side: int) -> Tensor:
    centres = (torch.arange(side, device=like.device) * 2 + 1) / side - 1
    return torch.stack(torch.meshgrid(centres, centres, indexing="xy"), 2).expand(
        len(like), -1, -1, -1
    )


def _field(like: Tensor, cells: int, side: int, channels: int = 1) -> Tensor:
    """Smooth noise."""
    noise = torch.randn(len(like), channels, cells, cells, device=like.device)
    return resized(F.interpolate(noise, scale_factor=4, mode="bicubic"), side)


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    return points * angle.cos() + points.flip(3) * (angle.sin() * _constant((-1, 1), points.device))


def _slanted(points: Tensor, most: float) -> Tensor:
    tilt = uniform(points, -most, most, 2) * chance(points, 0.5)
    return points / (1 + (points * tilt).sum(3, keepdim=True)).clamp(min=0.3)


def _in_film(films: Films, rows: Tensor, places: Tensor, mirror: Tensor) -> Tensor:
    centre, half = films.frames[rows, None, None].split(2, 3)
    return centre + places * torch.where(mirror, half * _constant((-1, 1), rows.device), half)


def _visible(points: Tensor, cropped_share: float) -> Tensor:
    low, high = (uniform(points, 0, 0.28, 4) * chance(points, cropped_share)).split(2, 3)
    return ((points > low - 0.995) & (points < 0.995 - high)).all(3)[:, None].float()


def _sample(pictures: Tensor, points: Tensor, mode: str = "bilinear") -> Tensor:
    return F.grid_sample(pictures, points, mode, "border", align_corners=False)
