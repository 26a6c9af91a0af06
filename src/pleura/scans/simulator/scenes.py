"""Synthetic frames of depth by ray, varied far beyond any one scanner, with a map of each sign.

They train the sign network. Unlike the clips, they have no scale in millimetres, and they include
thick chest walls, fluid, and organs other than lung. Brightness is in decibels until it is shown.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.scans.simulator.geometry import Floats
from pleura.scans.simulator.tissue import amplitude, bell, step

SHAPE = (192, 80)
MAPS = ("pleura", "a_lines", "b_lines", "consolidation", "effusion", "organ")
_ROWS = np.arange(SHAPE[0], dtype=np.float32)[:, None]
_RAYS = np.linspace(-1, 1, SHAPE[1], dtype=np.float32)[None]


def draw_scene(random: Generator) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A frame, scaled as `features.signs.grid` scales one, and a map for each of `MAPS`."""
    scene = _Scene(random)
    kind = random.choice(4, p=[0.69, 0.08, 0.09, 0.14])
    if kind == 3:
        scene.organs()
    else:
        scene.chest(airless=kind == 1, fluid=kind == 2)
    return scene.shown(), np.stack([scene.maps[name] for name in MAPS], dtype=np.float32)


class _Scene:
    def __init__(self, random: Generator) -> None:
        self.random, self.between = random, random.uniform
        self.maps: dict[str, Floats] = dict.fromkeys(MAPS, np.zeros(SHAPE, np.float32))
        self.echo: Floats = np.zeros(SHAPE, np.float32)
        self.depth = float(np.clip(np.exp(random.normal(3.35, 0.55)), 7, 135))
        if self.happens(0.08):
            self.depth = self.between(60, 140)
        across = _RAYS - self.between(-0.4, 0.4)
        bow = self.between(0, 1) ** 1.5 * min(1.3 * self.depth, 45) - self.between(0, 4)
        relief = bow * across**2 + random.laplace(0, 3 + self.depth / 8) * _RAYS
        self.pleura = np.maximum(
            self.depth + relief + self.between(0, 1 + self.depth / 25) * self.ripple(25), 4
        )
        self.facing = bell(across, np.exp(self.between(-0.7, 1.2)))

    def happens(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def mottle(self, down: float, across: float) -> Floats:
        """Smooth noise of about unit spread, with grains of this many cells."""
        knots = (int(SHAPE[0] / down) + 2, int(SHAPE[1] / across) + 2)
        noise = self.random.standard_normal(knots, np.float32)
        return np.asarray(cv2.resize(noise, SHAPE[::-1], interpolation=cv2.INTER_CUBIC))

    def ripple(self, across: float) -> Floats:
        return self.mottle(1000, across)[:1]

    def layers(self, floor: Floats) -> Floats:
        """Skin, fat and striated muscle, whose fasciae bend more and more as `floor` does."""
        bend = (floor - floor.min()) * self.between(0.2, 1.1) * (_ROWS / floor).clip(0, 1)
        rows = _ROWS - bend + self.between(0, 3) * self.mottle(20, 25) + 20
        grain = self.mottle(self.between(1, 3), self.between(4, 25)) * self.between(2, 7)
        grain += self.mottle(self.between(4, 12), 35) * self.between(1, 5)
        rays = np.broadcast_to(np.arange(SHAPE[1], dtype=np.float32), SHAPE).copy()
        bent = cv2.remap(grain, rays, rows.astype("f4"), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        echo = amplitude(self.between(-25, -9) + bent + 2 * self.mottle(6, 6))
        for share in self.between(0, 0.9, self.random.integers(6)):
            fascia = floor * share + self.between(0, 1 + self.depth / 25) * self.ripple(25)
            level = self.between(-16, 0) + self.between(1, 6) * self.ripple(self.between(5, 25))
            echo += amplitude(level) * bell(_ROWS - fascia, self.between(1, 2.5 + self.depth / 30))
        return echo + amplitude(self.between(-30, 0)) * bell(_ROWS, self.between(2, 12))

    def chest(self, airless: bool, fluid: bool) -> None:
        between = self.between
        from_rib, rib_width = self.ribs()
        self.pleura = self.pleura + between(0, 3) * bell(from_rib, 4 * rib_width)
        below = _ROWS - self.pleura
        shadow = between(4, 38) * step(rib_width - abs(from_rib), between(0.03, 0.18))
        shadow = shadow * (1 + 0.25 * self.ripple(30)).clip(0.3)
        crest = self.pleura - between(2, 5 + self.depth / 4) * (
            1 - 0.8 * (from_rib / (rib_width + 0.03)).clip(-1.2, 1.2) ** 2
        )
        wall = self.layers(self.pleura) * step(-below, 1)
        wall *= amplitude(-shadow * step(_ROWS - crest, 1.5))
        wall += (
            amplitude(between(-25, 0))
            * bell(_ROWS - crest, between(1.5, 4))
            * step(rib_width - abs(from_rib), 0.05)
        )

        air = np.zeros_like(self.pleura)
        if airless or fluid or self.happens(0.07):
            reach = between(15, 120 if airless else 170) if airless or fluid else between(6, 18)
            bowl = 1 - ((_RAYS - between(-0.7, 0.7)) / (reach * between(0.008, 0.03))) ** 2
            shreds = 1 + between(0.03, 0.3) * self.ripple(12) + 0.15 * self.ripple(3) * (not fluid)
            air = reach * bowl.clip(0) ** between(0.4, 1.2) * shreds.clip(0.2)
        gap, covered = step(below, 1) * step(air - below, 1.5) * (air > 2), step(air - 4, 2)
        filling = self.tissue(bronchograms=True)
        wet = np.zeros(SHAPE, np.float32)
        if fluid:
            wet = step(between(0.3, 1.3) * air * (1 + 0.3 * self.mottle(35, 18)) - below, 2)
            filling = filling * (1 - wet) + amplitude(between(-60, -36)) * wet
            for _ in range(self.random.integers(3)):  # Septa, and the diaphragm.
                strand = bell(self.mottle(between(50, 120), 45), between(0.05, 0.2))
                filling += amplitude(between(-30, -5) + 4 * self.mottle(15, 10)) * strand
        self.maps["effusion"], self.maps["consolidation"] = gap * wet, gap * (1 - wet)

        rough = between(0, 1) ** 2
        level = between(-7, 4) + between(3, 16) * (self.facing - 1) + 5 * rough * self.ripple(3)
        surface = below - air - 1.3 * rough * self.ripple(2.5)
        line = amplitude(level) * bell(surface, between(1.3, 3.5 + self.depth / 25))
        line += amplitude(level - between(6, 20)) * bell(below, 2) * covered
        lung = self.lung(level, below - air, shadow, covered) * step(surface, 1)
        inner, aerated = line + lung + gap * filling, np.ones_like(shadow)
        if self.happens(0.12):  # The liver or the heart fills one side.
            aerated = step(self.random.choice([-1, 1]) * _RAYS + between(0, 0.6), 0.06)
            inner = aerated * inner + (1 - aerated) * step(below, 1) * self.tissue(False)
        clutter = between(-45, -20) - between(0.03, 0.2) * _ROWS + 3 * self.mottle(3, 4)
        clutter += between(2, 6) * self.mottle(30, 15) + between(0, 12) * _RAYS**4
        self.echo = wall + inner * amplitude(-shadow) + amplitude(clutter) * (1 - gap * wet)
        visible = step(level - shadow + 13, 2)
        self.maps["pleura"] = bell(below, 4.5) * visible
        for name in MAPS[:-1]:
            self.maps[name] = self.maps[name] * aerated * step(12 - shadow, 2)

    def ribs(self) -> tuple[Floats, float]:
        """Each ray's distance from the middle of the nearest rib, and half a rib's width."""
        if self.happens(0.12):
            return np.full_like(_RAYS, 9), 0.1
        spacing = float(np.exp(self.between(np.log(0.45), np.log(1.8))))
        place = _RAYS + spacing * self.random.normal(0, 0.25) + 0.04 * self.ripple(30)
        return place % spacing - spacing / 2, spacing * self.between(0.1, 0.28)

    def lung(self, level: Floats, below: Floats, shadow: Floats, covered: Floats) -> Floats:
        """The glow of air, with its A-lines and B-lines."""
        between, under = self.between, below.clip(0)
        fade = between(0.02, 0.25) * under * (1 + between(0, 1.5) * (1 - self.facing))
        glow = level - between(8, 24) + between(0, 9) * np.exp(-under / between(3, 20)) - fade
        bands = self.mottle(between(1.5, 4), between(8, 40)) * between(0.3, 4)
        glow += between(0, 2) * self.mottle(3, 3) + between(0.5, 2) * self.mottle(30, 14)
        if self.happens(0.5):  # Air mirrors the wall, most where the beam meets it squarely.
            bands = bands + between(1, 4) * self.mottle(between(2, 6), between(6, 20))
            glow += between(0, 9) * self.facing ** between(1, 5) * np.exp(-under / between(30, 150))
        glow = amplitude(glow + bands)

        rays = np.zeros(SHAPE, np.float32)
        weights = (self.facing * (shadow < 5) + 0.3 * covered + 1e-6)[0].astype(float)
        for _ in range(self.random.choice([0, 1, 2, 4, 8], p=[0.45, 0.17, 0.14, 0.14, 0.1])):
            ray = self.random.choice(_RAYS[0], p=weights / weights.sum())
            width = np.exp(between(np.log(0.03), np.log(0.35))) * (1 + under / 400)
            drift = self.random.normal(0, 0.0003) * under
            rays = np.maximum(rays, between(0.45, 1) * bell(_RAYS - ray - drift, width))
        if self.happens(0.08):
            side = step(_RAYS * self.random.choice([-1, 1]) + between(-0.3, 1.5), 0.04)
            rays = np.maximum(rays, side * (0.7 + 0.15 * self.ripple(5)))
        ring = amplitude(level - between(3, 11) - between(0.02, 0.11) * under)
        self.maps["b_lines"] = (1.6 * rays).clip(0, 1) * step(below - 3, 1)

        dry = (1 - (1.5 * rays).clip(0, 1)) ** 2 * (1 - covered)
        period = self.depth + self.between(0, 0.5) ** 2 * 60 * self.happens(0.4)
        relief, first = self.pleura - self.depth, between(-17, -4)
        for trip in range(1, self.random.choice([1, 2, 3, 6], p=[0.3, 0.25, 0.25, 0.2])):
            away = _ROWS - self.depth - trip * period - relief * between(0.3, 1.2)
            window = 14 * trip**0.5 * (self.facing ** between(1, 4) - 1)
            echo = amplitude(level + first - between(2, 6) * (trip - 1) + window + self.ripple(8))
            self.maps["a_lines"] = np.maximum(
                self.maps["a_lines"], bell(away, 5) * dry * step(echo / glow - 0.6, 0.3)
            )
            glow = glow + echo * bell(away, between(1.5, 3 + self.depth / 15))
        return glow * (0.25 + 0.75 * dry) + ring * rays

    def tissue(self, bronchograms: bool) -> Floats:
        level = self.between(-28, -13) + self.between(1, 4) * self.mottle(8, 5)
        if not bronchograms:
            return amplitude(level + 10 * step(self.mottle(4, 6) - 2, 0.3))
        flecks = self.mottle(2.5, 2.5) + 0.6 * self.mottle(20, 10) - self.between(1.3, 2.8)
        return amplitude(level + self.between(10, 20) * step(flecks, 0.3))

    def organs(self) -> None:
        """Muscle all the way down, or tissue with chambers, vessels and bright borders."""
        between = self.between
        floor: Floats = self.pleura + (between(60, 200) if self.happens(0.25) else 0)
        inner: Floats = self.tissue(False) * amplitude(between(-3, 6) + 3 * self.mottle(25, 15))
        for _ in range(self.random.integers(7)):
            tall, wide = between(6, 60), between(0.08, 0.7)
            down, across = (_ROWS - between(30, 180)) / tall, (_RAYS - between(-0.9, 0.9)) / wide
            radius = np.hypot(down + between(-0.7, 0.7) * across, across)
            radius = radius + 0.12 * self.mottle(25, 12)
            inner *= amplitude(between(-35, 6) * step(1 - radius, 0.08))
            border = amplitude(between(-22, 0) + 5 * self.mottle(15, 10))
            inner += border * bell(radius - 1, between(2, 9) / tall) * (0.3 + down.clip(-1, 1) ** 2)
        if self.happens(0.3):  # A sector's apex, where everything is drawn out sideways.
            floor = floor * between(0.05, 1)
        if self.happens(0.12):  # No anatomy: flat greys with plain edges.
            floor, edges = floor * 0 + 0.1, self.mottle(between(40, 200), between(30, 300))
            inner = amplitude(between(-30, 0) + between(5, 25) * np.tanh(between(1, 30) * edges))
        in_wall = step(floor - _ROWS, between(1, 10))
        self.echo = self.layers(floor) * in_wall + inner * (1 - in_wall)
        self.maps["organ"] = np.ones(SHAPE, np.float32)

    def shown(self) -> NDArray[np.float32]:
        """With speckle, a scanner's gain and blur, lettering, and the corners that a crop cuts."""
        between = self.between
        gain = between(-14, 5) * _ROWS / 192 + between(0, 2.5) * self.mottle(60, 60)
        gain -= between(0, 1) ** 2 * 30 * abs(_RAYS + between(-0.2, 0.2)) ** between(2, 8)
        gain -= between(0, 1) ** 3 * 14 * np.exp(-_ROWS / 20)
        echo = (self.echo * amplitude(gain) + amplitude(between(-60, -32))).astype(np.float32)
        sharp = cv2.GaussianBlur(echo, (0, 0), between(0.2, 0.9), sigmaY=between(0.2, 1))
        soft = cv2.GaussianBlur(echo, (0, 0), between(0.8, 3.5), sigmaY=between(0.5, 3))
        blurred = (between(-0.5, 1) + _ROWS / 192).clip(0, 1)
        decibels = 8.686 * np.log(sharp + blurred * (soft - sharp))
        speckle = self.mottle(between(0.8, 2.2), between(0.8, 2.5))
        decibels += between(0, 1) ** 2 * 4 * speckle
        frame = (1 + (decibels - between(-2, 7)) / between(30, 60)).clip(0, 1) ** between(0.9, 2.4)
        frame = np.ascontiguousarray(frame, np.float32)
        if self.happens(0.15):
            letters = np.zeros((SHAPE[0], 2 * SHAPE[1]), np.uint8)
            word = "".join(map(chr, self.random.integers(48, 91, self.random.integers(1, 9))))
            place = self.random.integers([0, 20], [140, 190]).tolist()
            cv2.putText(letters, word, place, cv2.FONT_HERSHEY_SIMPLEX, between(0.2, 0.5), (255,))
            frame = np.maximum(frame, letters.reshape(*SHAPE, 2).mean(axis=2) / between(255, 400))
        if self.happens(0.1):  # The fitted fan reaches past the real one.
            side = self.random.choice([-1, 1]) * _RAYS + between(-0.5, 0.5) * _ROWS / 192
            within = side < between(0.6, 1)
            frame = frame * within
            self.maps |= {name: self.maps[name] * within for name in MAPS[:-1]}
        if self.happens(0.6):
            top = between(0, 1) ** 2 * 0.6 * self.depth * (1 - between(0.5, 3) * _RAYS**2)
            bottom = 191 - between(100, 500) * (abs(_RAYS) - between(0.5, 1)).clip(0)
            rows = _ROWS.clip(top.clip(0), bottom.clip(40)).astype(np.intp)
            frame = np.take_along_axis(frame, rows, 0)
            self.maps = {name: one * (rows == _ROWS) for name, one in self.maps.items()}
        black, white = np.percentile(cv2.blur(frame, (2, 3))[::2, ::2], [1, 99])
        return np.asarray((frame - black) / max(white - black, 0.02), np.float32)
