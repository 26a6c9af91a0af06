"""One synthetic clip, and the truth about it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from pleura.errors import UsageError
from pleura.scans.scan import Scan
from pleura.scans.simulator.display import FRAME_RATE, display, draw_motion, draw_overlay
from pleura.scans.simulator.findings import (
    Findings,
    Overrides,
    Patient,
    draw_findings,
    draw_patient,
)
from pleura.scans.simulator.geometry import SITES, Condition, Geometry, Probe, Zone
from pleura.scans.simulator.tissue import Medium, draw_chest_wall, draw_lung

DEFAULT_FRAMES = 20
DEFAULT_SIZE = (288, 320)
_SMALLEST_SIDE = 48


@dataclass(frozen=True, kw_only=True)
class Truth(Findings):
    """The findings, and where in the picture they are."""

    condition: Condition
    zone: Zone
    probe: Probe
    geometry: Geometry
    b_line_beams_mm: tuple[float, ...]
    """The beam of each B-line in the first frame, for `geometry.to_pixel`."""
    overlay_mask: NDArray[np.bool_] = field(repr=False, compare=False)

    @property
    def pixel_spacing_mm(self) -> float:
        return self.geometry.spacing_mm


@dataclass(frozen=True)
class SyntheticClip:
    scan: Scan
    truth: Truth


def simulate_clip(
    condition: str,
    *,
    seed: int = 0,
    zone: str = "R1",
    probe: str | None = None,
    frames: int = DEFAULT_FRAMES,
    size: tuple[int, int] = DEFAULT_SIZE,
    **overrides: Unpack[Overrides],
) -> SyntheticClip:
    """A synthetic clip of `frames` pictures, each of `size` rows and columns.

    The seed picks the patient, so clips that differ only in zone are of one patient. Any field of
    `Findings` can be fixed by name: `simulate_clip("ttn", b_lines=4, probe_motion_mm=1.5)`.
    """
    check_settings(seed=seed, frames=frames, size=size)
    zone = Zone(zone)
    patient = draw_patient(Condition(condition), SITES[seed % 3], np.random.default_rng(seed))
    if probe is not None:
        patient = replace(patient, scanner=replace(patient.scanner, probe=Probe(probe)))
    random = np.random.default_rng([seed, 1 + list(Zone).index(zone)])
    findings = replace(draw_findings(patient, zone, random), **overrides)
    pixels, truth = render(
        patient, zone, findings, seed=int(random.integers(2**63)), frames=frames, size=size
    )
    name = f"synthetic-{seed}-{zone}"
    scan = Scan.from_array(pixels / np.float32(255), name=name, frame_rate=FRAME_RATE)
    return SyntheticClip(scan, truth)


def check_settings(*, frames: int, size: tuple[int, int], seed: int = 0) -> None:
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if frames < 1:
        raise UsageError(f"a synthetic clip needs at least one frame, not {frames}")
    if min(size) < _SMALLEST_SIDE:
        raise UsageError(f"a synthetic clip needs {_SMALLEST_SIDE} pixels a side, not {size}")


def in_view(findings: Findings, patient: Patient) -> Findings:
    """Leaves out the A-lines that would lie below the picture."""
    room = int((patient.scanner.depth_mm - 1) / findings.pleural_depth_mm) - 1
    return replace(findings, a_lines=min(findings.a_lines, room))


def render(
    patient: Patient,
    zone: Zone,
    findings: Findings,
    *,
    seed: int,
    frames: int,
    size: tuple[int, int],
) -> tuple[NDArray[np.uint8], Truth]:
    """Grey levels shaped (frames, rows, columns), and the truth about them."""
    findings = in_view(findings, patient)
    scanner = patient.scanner
    geometry = Geometry.fit(scanner, size)
    # Each part has its own random numbers, so that a change to one leaves the others alone.
    for_wall, for_lung, for_motion, for_noise, for_overlay = np.random.default_rng(seed).spawn(5)
    wall = draw_chest_wall(Medium(geometry, scanner, for_wall), patient, findings)
    lung = draw_lung(Medium(geometry, scanner, for_lung), findings, wall.rib_clearance_mm)
    motion = draw_motion(patient, findings, frames, for_motion)
    pixels = display(Medium(geometry, scanner, for_noise), wall, lung, motion)
    overlay_mask = draw_overlay(geometry, zone, for_overlay)
    pixels[:, overlay_mask] = 255

    first_slide_mm = float(motion.slide_mm[0]) / geometry.spread(float(wall.pleura_mm.mean()))
    return pixels, Truth(
        **asdict(findings),
        condition=patient.condition,
        zone=zone,
        probe=scanner.probe,
        geometry=geometry,
        b_line_beams_mm=tuple(beam + first_slide_mm for beam in lung.b_line_beams_mm),
        overlay_mask=overlay_mask,
    )
