"""How far the lung and the probe have moved in each frame."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.scans.simulator.findings import Findings
from pleura.scans.simulator.patients import Patient

FRAME_RATE = 15


@dataclass(frozen=True, kw_only=True)
class Motion:
    """One value a frame."""

    inflation: NDArray[np.float64]
    """From 0, breathed out, to 1. Constant where there is no sliding."""
    slide_mm: NDArray[np.float64]
    """Of the lung along the pleura, from the middle of a breath."""
    probe_across_mm: NDArray[np.float64]
    probe_down_mm: NDArray[np.float64]


def draw_motion(patient: Patient, findings: Findings, frames: int, random: Generator) -> Motion:
    seconds = np.arange(frames) / FRAME_RATE
    phase = 2 * np.pi * (random.random() + seconds * patient.breaths_per_minute / 60)
    breath = np.sin(phase + 0.3 * np.sin(phase))
    if not findings.sliding:
        # Frozen at some point of a breath, so that no single frame gives the stillness away.
        breath[:] = breath[0]
    return Motion(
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
