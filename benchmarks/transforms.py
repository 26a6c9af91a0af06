"""The redundant wavelet transform and the monogenic signal against public libraries.

phasepack's filters differ from Pleura's and are not cached, so the two energies only correlate.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pywt
from numpy.typing import NDArray

from benchmarks.texture import speckle_frames
from benchmarks.timing import Comparison, best_times
from pleura.imaging.local_phase import WAVELENGTHS, local_phase_energy, monogenic_signal
from pleura.imaging.stationary_wavelet import stationary_wavelet

with warnings.catch_warnings(action="ignore"):  # It asks for pyFFTW, and uses SciPy without it.
    from phasepack import phasesymmono

SIDES = (224, 1024)
# The width at which phasepack's log-Gabor filter is most like the alpha-scale-space one.
LOG_GABOR_WIDTH = 0.31
LEAST_CORRELATION = 0.95


def our_energy(frame: NDArray[np.float32]) -> NDArray[np.float32]:
    wavelengths = [share * len(frame) for share in WAVELENGTHS]
    return local_phase_energy(monogenic_signal(frame, wavelengths))


def public_energy(frame: NDArray[np.float32]) -> NDArray[np.float32]:
    """The same sum over the same two scales, not clipped. Its noise estimate is switched off."""
    short, long = WAVELENGTHS
    return phasesymmono(
        frame,
        nscale=2,
        minWaveLength=short * len(frame),
        mult=long / short,
        sigmaOnf=LOG_GABOR_WIDTH,
        noiseMethod=0,
    )[1]


def check_agreement(frame: NDArray[np.float32]) -> None:
    """Refuse to time different things.

    The energies cannot be equal: the filters differ in shape, and phasepack wraps at the edges.
    """
    ((smooth, details),) = pywt.swt2(frame, "db2", 1)
    np.testing.assert_allclose(stationary_wavelet(frame), [smooth, *details], atol=1e-5)
    margin = len(frame) // 8
    ours, theirs = (
        energy(frame)[margin:-margin, margin:-margin].clip(0).ravel()
        for energy in (our_energy, public_energy)
    )
    correlation = np.corrcoef(ours, theirs)[0, 1]
    if not correlation >= LEAST_CORRELATION:
        raise RuntimeError(f"The energy correlates with phasepack's by only {correlation:.3f}.")


def compare() -> Iterator[Comparison]:
    """Seconds a float32 frame. Pleura keeps its filters between frames; phasepack cannot."""
    for side in SIDES:
        frame = speckle_frames(1, (side, side))[0]
        check_agreement(frame)
        wavelet = best_times(
            partial(stationary_wavelet, frame), partial(pywt.swt2, frame, "db2", 1), rounds=9
        )
        energy = best_times(partial(our_energy, frame), partial(public_energy, frame), rounds=9)
        size = f"{side} x {side}"
        yield Comparison(f"Redundant wavelet transform, {size}", "PyWavelets", *wavelet, target=2)
        yield Comparison(f"Monogenic signal and energy, {size}", "phasepack", *energy, target=2)
