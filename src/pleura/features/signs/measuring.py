"""From a scan to its signs."""

from pleura.features.signs.a_lines import find_a_lines
from pleura.features.signs.b_lines import find_b_lines
from pleura.features.signs.consolidation import find_consolidation
from pleura.features.signs.echoes import measure_echoes
from pleura.features.signs.pleural_line import find_pleural_line
from pleura.features.signs.record import Signs
from pleura.features.signs.sampling import Sample, sample_scan
from pleura.features.signs.sliding import measure_sliding
from pleura.scans.scan import Scan


def measure_signs(scan: Scan) -> Signs:
    """The signs of a still or a clip, which is taken to be lung ultrasound.

    Raises `Refusal` if the picture is blank or too small.
    """
    return signs_in(sample_scan(scan))


def signs_in(sample: Sample) -> Signs:
    usual = sample.spread.mean(axis=0)
    line = find_pleural_line(sample.spread, sample.held)
    b_lines = find_b_lines(sample.spread, sample.held, line)
    consolidation = find_consolidation(usual, sample.held, line)
    return Signs(
        fan=sample.fan,
        frame=sample.numbers[b_lines.frame],
        pixel_mm=sample.pixel_mm,
        pleural_line=line,
        a_lines=find_a_lines(usual, sample.held, line, consolidation.score),
        b_lines=b_lines,
        consolidation=consolidation,
        sliding=measure_sliding(sample.run, sample.run_seconds, line),
        echoes=measure_echoes(sample.spread, sample.held, line),
    )
