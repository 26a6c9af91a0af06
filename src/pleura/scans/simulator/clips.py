"""One synthetic clip, from echoes through motion, noise and scan conversion, and its truth."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.errors import UsageError
from pleura.scans.scan import Scan
from pleura.scans.simulator import tissue
from pleura.scans.simulator.findings import Findings, Patient, draw_findings, draw_patient
from pleura.scans.simulator.geometry import SITES, Condition, Floats, Geometry, Probe, Zone
from pleura.scans.simulator.tissue import FLAT_PLEURA_MM, ChestWall, Lung, Medium, amplitude

DEFAULT_FRAMES = 20
DEFAULT_SIZE = (288, 320)
_SMALLEST_SIDE = 48

FRAME_RATE = 15

_NOISE_DB = -47
_GREY_MAP = np.round(240 * np.linspace(0, 1, 256) ** 1.45).astype(np.uint8)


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
        """The side of a pixel."""
        return self.geometry.spacing_mm


@dataclass(frozen=True)
class SyntheticClip:
    """A synthetic scan, and the truth about it."""

    scan: Scan
    truth: Truth


@dataclass(frozen=True, kw_only=True)
class _Motion:
    """One value a frame."""

    inflation: NDArray[np.float64]
    """From 0, breathed out, to 1. Constant where there is no sliding."""
    slide_mm: NDArray[np.float64]
    """Of the lung along the pleura, from the middle of a breath."""
    probe_across_mm: NDArray[np.float64]
    probe_down_mm: NDArray[np.float64]


def simulate_clip(
    condition: str,
    *,
    seed: int = 0,
    zone: str = "R1",
    probe: str | None = None,
    frames: int = DEFAULT_FRAMES,
    size: tuple[int, int] = DEFAULT_SIZE,
    **overrides: Any,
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
    pixels, truth = render(patient, zone, findings, int(random.integers(2**63)), frames, size)
    name = f"synthetic-{seed}-{zone}"
    scan = Scan.from_array(pixels / np.float32(255), name=name, frame_rate=FRAME_RATE)
    return SyntheticClip(scan, truth)


def check_settings(*, frames: int, size: tuple[int, int], seed: int = 0) -> None:
    """Raise `UsageError` unless a clip can be drawn with these."""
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
    patient: Patient, zone: Zone, findings: Findings, seed: int, frames: int, size: tuple[int, int]
) -> tuple[NDArray[np.uint8], Truth]:
    """Grey levels shaped (frames, rows, columns), and the truth about them."""
    findings = in_view(findings, patient)
    scanner = patient.scanner
    geometry = Geometry.fit(scanner, size)
    # Each part has its own random numbers, so that a change to one leaves the others alone.
    for_wall, for_lung, for_motion, for_noise, for_overlay = np.random.default_rng(seed).spawn(5)
    wall = tissue.draw_chest_wall(Medium(geometry, scanner, for_wall), patient, findings)
    lung = tissue.draw_lung(Medium(geometry, scanner, for_lung), findings, wall.rib_clearance_mm)
    motion = _draw_motion(patient, findings, frames, for_motion)
    pixels = _displayed(Medium(geometry, scanner, for_noise), wall, lung, motion)
    overlay_mask = _draw_overlay(geometry, zone, for_overlay)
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


def _draw_motion(patient: Patient, findings: Findings, frames: int, random: Generator) -> _Motion:
    seconds = np.arange(frames) / FRAME_RATE
    phase = 2 * np.pi * (random.random() + seconds * patient.breaths_per_minute / 60)
    breath = np.sin(phase + 0.3 * np.sin(phase))
    if not findings.sliding:
        # Frozen at some point of a breath, so that no single frame gives the stillness away.
        breath[:] = breath[0]
    return _Motion(
        inflation=0.5 + 0.5 * breath,
        slide_mm=random.uniform(0.5, 0.9) * breath,
        probe_across_mm=findings.probe_motion_mm * _wander(seconds, random),
        probe_down_mm=0.25 * findings.probe_motion_mm * _wander(seconds, random),
    )


def _wander(seconds: NDArray[np.float64], random: Generator) -> NDArray[np.float64]:
    """A hand's drift and tremor: starts at 0 and stays within 1 of it."""
    hertz = random.uniform([0.2, 0.7, 2], [0.5, 1.4, 4])
    waves = np.sin(2 * np.pi * (seconds[:, None] * hertz + random.random(3)))
    path = (waves - waves[0]) @ np.array([1, 0.4, 0.08])
    return path / max(np.abs(path).max(), 0.5)


def _draw_overlay(geometry: Geometry, zone: Zone, random: Generator) -> NDArray[np.bool_]:
    """Where the word SYNTHETIC, the zone and a depth scale lie. The zone is typed over tissue."""
    rows, columns = geometry.shape
    canvas = np.zeros(geometry.shape, np.uint8)
    scale = max(min(rows, columns) / 750, 0.25)

    def write(text: str, row: float, column: float, size: float) -> None:
        cv2.putText(canvas, text, (int(column), int(row)), cv2.FONT_HERSHEY_SIMPLEX, size, (255,))

    write("SYNTHETIC", 0.97 * rows, 0.02 * columns, scale)
    write(zone, random.uniform(0.76, 0.86) * rows, random.uniform(0.2, 0.3) * columns, 1.3 * scale)
    for depth_mm in range(0, int(geometry.depth_mm) + 1, 5):
        row = round(geometry.top_row + depth_mm / geometry.spacing_mm)
        length = max(columns // (50 if depth_mm % 10 == 0 else 100), 1)
        canvas[row, -2 - length : -2] = 255
    return canvas > 96


def _displayed(medium: Medium, wall: ChestWall, lung: Lung, motion: _Motion) -> NDArray[np.uint8]:
    """Grey levels, shaped (n, rows, columns)."""
    geometry, scanner = medium.geometry, medium.scanner
    gain = amplitude(scanner.gain_db - scanner.fade_db * geometry.depths / geometry.depth_mm) ** 2
    noise = medium.echo(np.full_like(wall.power, amplitude(_NOISE_DB))) + 1e-7
    levels_per_log = 255 * 10 / np.log(10) / scanner.site.dynamic_range_db
    smoothing = scanner.site.smoothing_mm / geometry.spacing_mm
    columns, rows = geometry.scan_conversion()

    # Away from the focus a beam is wider, and detail smears sideways.
    defocus = np.clip(1.3 * geometry.depths / geometry.depth_mm - 0.3, 0, 1)
    defocused = np.broadcast_to(defocus, wall.power.shape).copy()
    focused = 1 - defocused
    smear = (2 * round(0.6 / geometry.spacing_mm / geometry.spread(geometry.depth_mm)) + 1, 1)

    frames = []
    for power in _echo_power(medium, wall, lung, motion):
        power = focused * power + defocused * cv2.blur(power, smear)
        # Rolling one field of noise is as good as a new one for each frame, and far cheaper.
        power = power * gain + np.roll(noise, medium.random.integers(noise.size))
        levels = np.log(cv2.GaussianBlur(power, (0, 0), smoothing)) * float(levels_per_log) + 255
        grey = _GREY_MAP[np.clip(levels, 0, 255).astype(np.uint8)]
        frames.append(cv2.remap(grey, columns, rows, cv2.INTER_LINEAR))
    return np.array(frames, np.uint8)


def _echo_power(medium: Medium, wall: ChestWall, lung: Lung, motion: _Motion) -> Iterator[Floats]:
    geometry = medium.geometry
    spacing = geometry.spacing_mm
    spread = geometry.spread(float(wall.pleura_mm.mean()))
    rows, columns = np.indices(wall.power.shape, np.float32)
    lung_rows = rows - (wall.pleura_mm - FLAT_PLEURA_MM) / spacing
    beams = geometry.beams[0]
    for inflation, slide_mm, across_mm, down_mm in zip(
        motion.inflation.tolist(),
        (motion.slide_mm / spread).tolist(),
        (motion.probe_across_mm / spread).tolist(),
        motion.probe_down_mm.tolist(),
        strict=True,
    ):
        flat = cv2.addWeighted(lung.breathed_out, 1 - inflation, lung.breathed_in, inflation, 0)
        bent = cv2.remap(flat, columns - slide_mm / spacing, lung_rows, cv2.INTER_LINEAR)
        aeration = np.interp(beams - slide_mm, beams, lung.aeration[0]).astype(np.float32)
        power = wall.power + wall.transmission * (bent + aeration * wall.reverberation)
        shift = np.array([[1, 0, across_mm / spacing], [0, 1, down_mm / spacing]])
        moved = cv2.warpAffine(power, shift, power.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        yield np.asarray(moved, np.float32)
