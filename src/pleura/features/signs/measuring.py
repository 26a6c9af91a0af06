"""From a scan to its signs."""

from weakref import WeakKeyDictionary

import numpy as np

from pleura.features.signs.a_lines import find_a_lines
from pleura.features.signs.b_lines import find_b_lines
from pleura.features.signs.consolidation import find_consolidation
from pleura.features.signs.echoes import measure_echoes
from pleura.features.signs.pleural_line import find_pleural_line
from pleura.features.signs.record import Signs
from pleura.features.signs.sampling import sample_scan
from pleura.features.signs.sliding import measure_sliding
from pleura.scans.scan import Scan

# A recipe and its explanation both ask. A scan never changes, and its signs go when it does.
_measured: WeakKeyDictionary[Scan, Signs] = WeakKeyDictionary()


def measure_signs(scan: Scan) -> Signs:
    """The signs of a still or a clip, which is taken to be lung ultrasound.

    Raises `Refusal` if the picture is blank or too small.
    """
    if (signs := _measured.get(scan)) is None:
        signs = _measured[scan] = _measure(scan)
    return signs


def _measure(scan: Scan) -> Signs:
    sample = sample_scan(scan)
    usual = sample.spread.mean(axis=0)
    line = find_pleural_line(sample.spread, sample.held)
    b_lines = find_b_lines(sample.spread, sample.held, line)
    consolidation = find_consolidation(usual, sample.held, line)
    spacing = scan.pixel_spacing_mm
    return Signs(
        fan=sample.fan,
        frame=sample.numbers[b_lines.frame],
        pixel_mm=float(np.mean(spacing)) if spacing else None,
        pleural_line=line,
        a_lines=find_a_lines(usual, sample.held, line, consolidation.score),
        b_lines=b_lines,
        consolidation=consolidation,
        sliding=measure_sliding(sample.run, sample.run_seconds, line),
        echoes=measure_echoes(sample.spread, sample.held, line),
    )
