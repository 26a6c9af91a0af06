"""What slides: the pleural line, B-lines and consolidation.

The lung is drawn under a flat pleura, at `FLAT_PLEURA_MM`, and is bent to the chest wall in each
frame, so that it slides along the wall and not through it.
"""

from dataclasses import dataclass

import numpy as np

from pleura.scans.simulator.echoes import Medium, amplitude, band, step
from pleura.scans.simulator.findings import Findings
from pleura.scans.simulator.geometry import Floats

FLAT_PLEURA_MM = 3.0
# A B-line starts this far from any rib and from the picture's edge, so sliding never hides it.
_B_LINE_CLEARANCE_MM = 1.3
# Where there is room, B-lines keep this far apart and can be counted.
_B_LINE_GAP_MM = 2.0


@dataclass(frozen=True, kw_only=True)
class Lung:
    breathed_out: Floats
    breathed_in: Floats
    """Echo power at the two ends of a breath: the same lung with other speckle."""
    aeration: Floats
    """From 0 to 1 on each beam: how much of the wall's reverberation is left."""
    b_line_beams_mm: tuple[float, ...]


def draw_lung(medium: Medium, findings: Findings, rib_clearance_mm: Floats) -> Lung:
    geometry = medium.geometry
    below = geometry.depths - FLAT_PLEURA_MM
    wet = np.ones_like(geometry.beams)
    if findings.double_lung_point:
        wet = step(geometry.beams, 0.5)

    surface = findings.irregularity * (0.22 * medium.ripple(0.9) + 0.2 * medium.ripple(2.5))
    line_db = (
        -1 + (1.5 + 3 * findings.irregularity) * medium.ripple(1.1) - 4 * findings.irregularity
    )
    line = amplitude(line_db) * band(below - surface, findings.pleural_thickness_mm)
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
        ray = strength * band(geometry.beams - beam, random.uniform(0.4, 0.8) * widening)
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
    border = np.minimum(patches, 0.7) * band(below - airless_mm - 0.4, 0.6 + 0.2 * airless_mm.max())
    return inside * (tissue + patches * 2.2 * bronchograms * step(below - 0.8, 0.3)) + border
