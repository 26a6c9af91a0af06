"""What stays still while the lung slides: skin, fat, muscle, ribs and the pleura's echoes."""

from dataclasses import dataclass

import numpy as np

from pleura.scans.simulator.echoes import Medium, amplitude, band, step
from pleura.scans.simulator.findings import Findings
from pleura.scans.simulator.geometry import Floats
from pleura.scans.simulator.patients import Patient


@dataclass(frozen=True, kw_only=True)
class ChestWall:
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


def draw_chest_wall(medium: Medium, patient: Patient, findings: Findings) -> ChestWall:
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
    relief += 0.3 * band(from_rib, 3 * half_rib)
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
    cortex = band(rib - 1, 0.3) * step(rib_middle - depths - 0.55 * rib_radius, 0.3)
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


def _soft_tissue(medium: Medium, pleura: Floats) -> tuple[Floats, Floats]:
    """Diffuse and mirror amplitudes of skin, fat and striated muscle, parted by fasciae."""
    depths, random = medium.geometry.depths, medium.random
    diffuse_db = -26 + 4 * medium.mottle(0.4, 2) + 3 * medium.mottle(1.5, 5)
    diffuse_db += 11 * step(0.8 - depths, 0.2) - 4 * band(depths - 0.24 * pleura, 1.2)
    mirror = amplitude(-13 + 2 * medium.ripple(3)) * band(depths - 0.3, 0.3)
    for share in (0.2, 0.36, 0.5, 0.68):
        fascia = pleura * (share + random.uniform(-0.05, 0.05)) + 0.25 * medium.ripple(8)
        strength = amplitude(random.uniform(-21, -12) + 4.5 * medium.ripple(3.5))
        mirror += strength * band(depths - fascia, random.uniform(0.18, 0.32))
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
    facing_db = 14 * (band(geometry.beams - squarest, 1.6 * window_mm) - 1)
    # A wide beam averages small bumps away, so only part of the relief builds up.
    middle = float(pleura[0, pleura.size // 2])
    first_db = random.uniform(-14, -8)
    lines = np.zeros_like(haze)
    for trip in range(a_lines):
        line_db = first_db - 2.5 * trip + (1 + 0.2 * trip) * facing_db + 2.2 * medium.ripple(2.5)
        below = depths - pleura - (trip + 1) * (middle + 0.25 * (pleura - middle))
        lines += amplitude(line_db) * band(below, 0.55 + 0.2 * trip)
        haze += amplitude(line_db - 15) * band(below - 0.8, 2.5)
    return medium.echo(haze * amplitude(0.4 * facing_db) + 0.5 * lines, lines)
