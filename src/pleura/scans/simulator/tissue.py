"""The echoes of the chest wall, the pleural line and the lung, in beam space."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pleura.scans.simulator.findings import Findings, Patient
from pleura.scans.simulator.geometry import Floats, Geometry, Scanner

# The lung is drawn under a flat pleura at this depth, and is bent to the chest wall in each frame,
# so that it slides along the wall and not through it.
FLAT_PLEURA_MM = 3.0
# A B-line starts this far from any rib and from the picture's edge, so sliding never hides it.
_B_LINE_CLEARANCE_MM = 1.3
# Where there is room, B-lines keep this far apart and can be counted.
_B_LINE_GAP_MM = 2.0


@dataclass(frozen=True)
class Medium:
    """Beam space as one scanner sees it, with the random numbers of one layer."""

    geometry: Geometry
    scanner: Scanner
    random: Generator

    def ripple(self, across_mm: float) -> Floats:
        """Smooth noise of about unit spread from beam to beam, shaped (1, columns)."""
        return self._smooth_noise(1, 1, across_mm)

    def mottle(self, down_mm: float, across_mm: float) -> Floats:
        """Smooth noise of about unit spread, with grains of the given size."""
        knots = int(self.geometry.depth_mm / down_mm) + 2
        return self._smooth_noise(self.geometry.depths.size, knots, across_mm)

    def echo(self, diffuse: Floats, mirror: Floats | None = None) -> Floats:
        """The power that returns from scatterers and smooth surfaces of these amplitudes.

        Scatterers have random phases, so those under one point-spread function interfere and
        make speckle. A smooth surface reflects in phase and makes none.
        """
        down = self.scanner.pulse_mm / self.geometry.spacing_mm
        across = self.scanner.beam_mm / self.geometry.spacing_mm / self.geometry.spread(12)
        along_beam, across_beam = (
            cv2.getGaussianKernel(2 * int(3 * sigma) + 3, sigma, cv2.CV_32F)
            for sigma in (down, across)
        )
        # Averaging random phases loses power, and this gives it back.
        scale = float(1 / (np.linalg.norm(along_beam) * np.linalg.norm(across_beam)) * 6**0.5)
        real, imaginary = (self.random.random((2, *diffuse.shape), np.float32) - 0.5) * (
            scale * diffuse
        )
        if mirror is not None:
            real += mirror
        real, imaginary = (
            cv2.sepFilter2D(part, -1, across_beam, along_beam) for part in (real, imaginary)
        )
        return real * real + imaginary * imaginary

    def _smooth_noise(self, rows: int, knots_down: int, across_mm: float) -> Floats:
        columns = self.geometry.beams.size
        knots_across = int(columns * self.geometry.spacing_mm / across_mm) + 2
        knots = self.random.standard_normal((knots_down, knots_across), np.float32)
        smooth = cv2.resize(knots, (columns, rows), interpolation=cv2.INTER_CUBIC)
        return np.asarray(smooth, np.float32)


@dataclass(frozen=True, kw_only=True)
class ChestWall:
    """The layers that stay still while the lung slides."""

    power: Floats
    """Echoes of the wall itself."""
    reverberation: Floats
    """Echoes that bounce between the probe and air in the chest, A-lines among them."""
    pleura_mm: Floats
    """The depth of the pleural line on each beam."""
    transmission: Floats
    """The share of power that gets to the lung and back on each beam."""
    rib_clearance_mm: Floats
    """How far each beam passes from the nearest rib; negative through one."""


@dataclass(frozen=True, kw_only=True)
class Lung:
    """What slides: the pleural line, B-lines and consolidation."""

    breathed_out: Floats
    breathed_in: Floats
    """Echo power at the two ends of a breath: the same lung with other speckle."""
    aeration: Floats
    """From 0 to 1 on each beam: how much of the wall's reverberation is left."""
    b_line_beams_mm: tuple[float, ...]


def amplitude(decibels: Floats | float) -> Floats:
    """Decibels as a ratio of amplitudes."""
    return np.exp(np.asarray(decibels, np.float32) * 0.11513)


def draw_chest_wall(medium: Medium, patient: Patient, findings: Findings) -> ChestWall:
    """Skin, fat, muscle and ribs, and the A-lines that they cause."""
    geometry, random = medium.geometry, medium.random
    depths, beams = geometry.depths, geometry.beams
    wall_mm = findings.pleural_depth_mm
    spread = geometry.spread(wall_mm)

    # An operator centres the probe on a space between two ribs, more or less.
    spacing = patient.rib_spacing_mm / spread
    half_rib = spacing * random.uniform(0.13, 0.18)
    from_rib = (beams + spacing * random.uniform(-0.15, 0.15)) % spacing - spacing / 2
    from_rib = from_rib + 0.25 * medium.ripple(spacing)
    clearance = np.abs(from_rib) - half_rib

    # A convex face flattens the chest only in part, so its outer beams travel further.
    bow = random.uniform(0, 0.003) if geometry.radius_mm is None else random.uniform(0.006, 0.012)
    relief = random.uniform(-0.04, 0.04) * beams + bow * beams**2 + 0.12 * medium.ripple(7)
    relief += 0.3 * bell(from_rib, 3 * half_rib)
    pleura = wall_mm + relief - relief[0, beams.size // 2]

    rib_radius = min(0.2 * wall_mm, 1.8)
    rib_middle = pleura - rib_radius - 0.7
    rib = np.hypot(from_rib / half_rib, (depths - rib_middle) / rib_radius)
    shadow_db = -patient.rib_shadow_db * (1 + 0.2 * medium.ripple(spacing)) * step(-clearance, 0.7)
    contact_db = 1.1 * medium.ripple(6) - 10 * (2 * beams / geometry.width_mm) ** 6

    diffuse, mirror = _soft_tissue(medium, pleura)
    shaded = amplitude(shadow_db * step(depths - rib_middle, 0.6)) * (
        0.3 + 0.7 * step(rib - 1, 0.2)
    )
    cortex = bell(rib - 1, 0.3) * step(rib_middle - depths - 0.55 * rib_radius, 0.3)
    cortex *= amplitude(patient.rib_shadow_db / 2 - 21)
    inside = step(pleura - depths, 0.2)
    power = medium.echo(diffuse * shaded * inside + cortex / 2, mirror * shaded * inside + cortex)
    return ChestWall(
        power=power * amplitude(patient.wall_echo_db + contact_db) ** 2,
        reverberation=_reverberation(medium, pleura, findings.a_lines),
        pleura_mm=pleura,
        transmission=amplitude(shadow_db + contact_db + patient.lung_echo_db / 2) ** 2,
        rib_clearance_mm=clearance,
    )


def draw_lung(medium: Medium, findings: Findings, rib_clearance_mm: Floats) -> Lung:
    """A lung whose B-lines keep clear of the ribs."""
    geometry = medium.geometry
    below = geometry.depths - FLAT_PLEURA_MM
    wet = np.ones_like(geometry.beams)
    if findings.double_lung_point:
        wet = step(geometry.beams, 0.5)

    surface = findings.irregularity * (0.22 * medium.ripple(0.9) + 0.2 * medium.ripple(2.5))
    line_db = (
        -1 + (1.5 + 3 * findings.irregularity) * medium.ripple(1.1) - 4 * findings.irregularity
    )
    line = amplitude(line_db) * bell(below - surface, findings.pleural_thickness_mm)
    glow_db = -29 + 11 * np.exp(-np.abs(below) / 1.8) - 0.35 * below + 1.2 * medium.ripple(0.8)

    airless_mm = _airless_depth(medium, findings)
    airless = step(airless_mm - 0.7, 0.3) if findings.consolidation else np.zeros_like(wet)
    beams = _place_b_lines(medium, findings, rib_clearance_mm, wet)
    rays = _b_lines(medium, findings, beams, wet)
    ring_down_db = -14 + 4 * np.exp(-np.abs(below) / 4) + 1.3 * medium.mottle(0.4, 2.5)
    # Airless lung has no mirror to ring from, so B-lines beneath it are weaker.
    ring_down = amplitude(ring_down_db + 1.1 * medium.mottle(7, 4) - 3 * airless)

    air = step(below - surface - airless_mm, 0.25)
    diffuse = np.hypot(amplitude(glow_db), rays * ring_down) * air
    if findings.consolidation:
        diffuse += airless * _consolidation(medium, below, airless_mm)
        line *= 1 - 0.85 * airless
    rough = 0.3 + 0.6 * findings.irregularity
    diffuse += rough * line
    mirror = (1 - rough) * line + 0.25 * rays * ring_down * air
    return Lung(
        breathed_out=medium.echo(diffuse, mirror),
        breathed_in=medium.echo(diffuse, mirror),
        aeration=(1 - airless) * np.square(1 - np.minimum(1.5 * rays.max(axis=0), 1)),
        b_line_beams_mm=beams,
    )


def bell(distance: Floats, width: Floats | float) -> Floats:
    """A bell that is 1 at no distance, and 1/2 at half of `width` to either side."""
    # The cap keeps clear of denormal numbers, which are slow.
    return np.exp(-np.minimum(2.7726 * np.square(distance / width), 14))


def step(distance: Floats, softness: float) -> Floats:
    """Rises smoothly from 0 to 1 as `distance` passes zero."""
    return 0.5 + 0.5 * np.tanh(distance / softness)


def _soft_tissue(medium: Medium, pleura: Floats) -> tuple[Floats, Floats]:
    """Diffuse and mirror amplitudes of skin, fat and striated muscle, parted by fasciae."""
    depths, random = medium.geometry.depths, medium.random
    diffuse_db = -26 + 4 * medium.mottle(0.4, 2) + 3 * medium.mottle(1.5, 5)
    diffuse_db += 11 * step(0.8 - depths, 0.2) - 4 * bell(depths - 0.24 * pleura, 1.2)
    mirror = amplitude(-13 + 2 * medium.ripple(3)) * bell(depths - 0.3, 0.3)
    for share in (0.2, 0.36, 0.5, 0.68):
        fascia = pleura * (share + random.uniform(-0.05, 0.05)) + 0.25 * medium.ripple(8)
        strength = amplitude(random.uniform(-21, -12) + 4.5 * medium.ripple(3.5))
        mirror += strength * bell(depths - fascia, random.uniform(0.18, 0.32))
    return amplitude(diffuse_db), mirror


def _reverberation(medium: Medium, pleura: Floats, a_lines: int) -> Floats:
    """Each round trip repeats the pleural line at a multiple of its depth, fainter and wider."""
    geometry, depths, random = medium.geometry, medium.geometry.depths, medium.random
    haze_db = -29 - 0.25 * (depths - pleura) + 2.8 * medium.mottle(0.6, 5)
    haze_db += 1.5 * medium.mottle(5, 5)
    haze = amplitude(haze_db) * step(depths - pleura, 0.2)
    # Only a beam that meets the pleura squarely comes back for another trip.
    squarest = random.uniform(-0.12, 0.12) * geometry.width_mm
    window_mm = random.uniform(0.4, 0.7) * geometry.width_mm
    facing_db = 14 * (bell(geometry.beams - squarest, 1.6 * window_mm) - 1)
    # A wide beam averages small bumps away, so only part of the relief builds up.
    middle = float(pleura[0, pleura.size // 2])
    first_db = random.uniform(-14, -8)
    lines = np.zeros_like(haze)
    for trip in range(a_lines):
        line_db = first_db - 2.5 * trip + (1 + 0.2 * trip) * facing_db + 2.2 * medium.ripple(2.5)
        below = depths - pleura - (trip + 1) * (middle + 0.25 * (pleura - middle))
        lines += amplitude(line_db) * bell(below, 0.55 + 0.2 * trip)
        haze += amplitude(line_db - 15) * bell(below - 0.8, 2.5)
    return medium.echo(haze * amplitude(0.4 * facing_db) + 0.5 * lines, lines)


def _place_b_lines(
    medium: Medium, findings: Findings, rib_clearance_mm: Floats, wet: Floats
) -> tuple[float, ...]:
    """Each line gets its own stretch of open pleura, so that two never fall together."""
    beams = medium.geometry.beams
    clearance = np.minimum(rib_clearance_mm, 0.45 * medium.geometry.width_mm - np.abs(beams))
    clearance = np.where(wet > 0.5, clearance, -np.inf)
    wanted = _B_LINE_CLEARANCE_MM / medium.geometry.spread(findings.pleural_depth_mm)
    open_beams = beams[clearance >= min(wanted, clearance.max() / 2)]
    count = findings.b_lines
    stretches = max(count, 1)
    stretch_mm = open_beams.size * medium.geometry.spacing_mm / stretches
    play = np.clip(1 - _B_LINE_GAP_MM / stretch_mm, 0.3, 0.95)
    shares = (np.arange(count) + 0.5 + play * medium.random.uniform(-0.5, 0.5, count)) / stretches
    return tuple(open_beams[(shares * open_beams.size).astype(int)].tolist())


def _b_lines(medium: Medium, findings: Findings, beams: tuple[float, ...], wet: Floats) -> Floats:
    """The strength of ring-down, about 1 where a B-line starts. Each widens and fades its way."""
    geometry, random = medium.geometry, medium.random
    spread = geometry.spread(findings.pleural_depth_mm)
    onward = geometry.depths / geometry.depth_mm
    widening = (1 + 2.5 * findings.coalescence) * (1 + 0.9 * np.sqrt(onward) / spread**2) / spread
    rays = 0.8 * findings.coalescence**0.8 * amplitude(1.5 * medium.ripple(1.5) - 4 * onward)
    for beam in beams:
        strength = amplitude(random.uniform(-3, 2) - random.uniform(1, 7) * onward)
        ray = strength * bell(geometry.beams - beam, random.uniform(0.4, 0.8) * widening)
        rays = np.maximum(rays, ray)
    return rays * wet


def _airless_depth(medium: Medium, findings: Findings) -> Floats:
    """How far below the pleura air begins on each beam: a bowl with a shredded edge."""
    geometry, reach = medium.geometry, findings.consolidation_mm
    half_width = (2 + 0.75 * reach) / geometry.spread(findings.pleural_depth_mm)
    across = (geometry.beams - medium.random.uniform(-1, 1) * (1 + reach / 4)) / half_width
    shreds = 1 + 0.06 * medium.ripple(1.2) + 0.16 * medium.ripple(3.5)
    return reach * np.maximum(1 - across**2, 0) ** 0.8 * shreds


def _consolidation(medium: Medium, below: Floats, airless_mm: Floats) -> Floats:
    """Liver-like tissue, flecked with air bronchograms, over a bright border with aerated lung."""
    tissue = amplitude(-30 + 2.5 * medium.mottle(1.2, 2))
    bronchograms = step(medium.mottle(0.5, 0.9) + 0.5 * medium.mottle(2, 2.5) - 1.9, 0.25)
    inside = step(below, 0.2) * step(airless_mm - below, 0.25)
    patches = amplitude(-16 + 5 * medium.mottle(0.8, 1.1))
    border = np.minimum(patches, 0.7) * bell(below - airless_mm - 0.4, 0.6 + 0.2 * airless_mm.max())
    return inside * (tissue + patches * 2.2 * bronchograms * step(below - 0.8, 0.3)) + border
