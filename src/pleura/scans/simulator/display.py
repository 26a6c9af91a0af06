"""From layers of echo power to frames: movement, noise, log compression and scan conversion."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.scans.simulator.chest_wall import ChestWall
from pleura.scans.simulator.echoes import Medium, amplitude
from pleura.scans.simulator.geometry import Floats
from pleura.scans.simulator.lung import FLAT_PLEURA_MM, Lung
from pleura.scans.simulator.motion import Motion

_NOISE_DB = -47
_GREY_MAP = np.round(240 * np.linspace(0, 1, 256) ** 1.45).astype(np.uint8)


def display(medium: Medium, wall: ChestWall, lung: Lung, motion: Motion) -> NDArray[np.uint8]:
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


def _echo_power(medium: Medium, wall: ChestWall, lung: Lung, motion: Motion) -> Iterator[Floats]:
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
