"""Random textures in beam space, and the speckle that a beam makes of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pleura.scans.simulator.geometry import Floats, Geometry
from pleura.scans.simulator.scanners import Scanner


def amplitude(decibels: Floats | float) -> Floats:
    return np.exp(np.asarray(decibels, np.float32) * 0.11513)


def band(distance: Floats, width: Floats | float) -> Floats:
    """A bell that is 1 at no distance, and 1/2 at half of `width` to either side."""
    # The cap keeps clear of denormal numbers, which are slow.
    return np.exp(-np.minimum(2.7726 * np.square(distance / width), 14))


def step(distance: Floats, softness: float) -> Floats:
    """Rises smoothly from 0 to 1 as `distance` passes zero."""
    return 0.5 + 0.5 * np.tanh(distance / softness)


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
