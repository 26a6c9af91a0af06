"""The signs that a clinician reads in lung ultrasound, measured without any training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.features.signs.artefacts import ALines, BLines, find_a_lines, find_b_lines
from pleura.features.signs.consolidation import (
    Consolidation,
    Echoes,
    find_consolidation,
    measure_echoes,
)
from pleura.features.signs.grid import DEPTHS, Sample, sample_scan
from pleura.features.signs.pleural_line import PleuralLine, find_pleural_line
from pleura.features.signs.sliding import Sliding, measure_sliding
from pleura.imaging.fan import Fan
from pleura.imaging.filters import saturating
from pleura.scans.scan import Scan

Cell = str | int | float | None

_GRADES = ("normal aeration", "B-lines", "merging B-lines", "consolidation")
# Up to two B-lines are normal.
_ABNORMAL_B_LINES = 3
_MERGED_FROM = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Signs:
    """The signs of one scan. Scores run from 0 to 1, but are not probabilities."""

    fan: Fan
    frame: int
    """The number of the frame that shows the signs best."""
    pixel_mm: float | None
    pleural_line: PleuralLine
    a_lines: ALines
    b_lines: BLines
    consolidation: Consolidation
    sliding: Sliding | None
    """None for a still, a frozen clip, or one under half a second."""
    echoes: Echoes

    @property
    def grade(self) -> int:
        """Loss of aeration, from 0 to 3."""
        if self.consolidation.present:
            return 3
        if self.b_lines.coalescence >= _MERGED_FROM:
            return 2
        # Neighbours often pass for one broad line, which then wipes out the A-lines.
        dominant = self.b_lines.score > max(self.a_lines.score, 0.5)
        return int(dominant or len(self.b_lines.rays) >= _ABNORMAL_B_LINES)

    @property
    def irregularity(self) -> float:
        """A score for the pleural line's roughness."""
        return saturating(self.pleural_line.roughness, 0.5)

    def millimetres(self, rows: float) -> float | None:
        """A length along a ray, if the scan's spacing is known."""
        return rows / DEPTHS * self.fan.length * self.pixel_mm if self.pixel_mm else None

    def features(self) -> NDArray[np.float32]:
        """In the order of `SIGN_FEATURES`. Those of motion are NaN where `sliding` is None."""
        still = [measure(self) for _, measure in _FEATURES.values()]
        motion = [
            measure(self, self.sliding) if self.sliding else np.nan
            for _, measure in _MOTION_FEATURES.values()
        ]
        return np.array(still + motion, np.float32)

    def row(self) -> dict[str, Cell]:
        """The cells of `SIGN_COLUMNS`. What cannot be measured is None."""
        cells = {name: cell(self) for name, cell in _COLUMNS.items()}
        return {name: round(c, 4) if isinstance(c, float) else c for name, c in cells.items()}

    def in_words(self) -> list[str]:
        """A sentence for each sign, and one for the grade."""
        line, count = self.pleural_line, len(self.b_lines.rays)
        depth_mm, thickness_mm = self.millimetres(line.depth), self.millimetres(line.thickness)
        place = (
            f"{depth_mm:.0f} mm deep and {thickness_mm:.1f} mm thick"
            if self.pixel_mm
            else f"at {line.depth / DEPTHS:.0%} of the depth"
        )
        b_lines = f"{count or 'No separate'} B-line{'' if count == 1 else 's'}"
        if not count and self.b_lines.score >= 0.5:
            b_lines = "Faint or fleeting B-lines"
        if self.b_lines.coalescence >= _MERGED_FROM:
            b_lines += f", with white lung under {self.b_lines.coalescence:.0%} of the pleural line"
        words = [
            f"Pleural line {place}, {'irregular' if self.irregularity >= 0.5 else 'smooth'}",
            "A-lines seen" if self.a_lines.score >= 0.5 else "No clear A-lines",
            b_lines,
        ]
        if self.consolidation.present:
            reach_mm = self.millimetres(self.consolidation.reach)
            reach = f", reaching {reach_mm:.0f} mm below the pleural line" if reach_mm else ""
            words.append(f"Possible consolidation or fluid{reach}")
        if self.sliding is None:
            words.append("Lung sliding not measured: it needs half a second of moving picture")
        else:
            unseen = "No clear lung sliding; a pause in breathing or a poor view can cause this"
            words.append("Lung sliding seen" if self.sliding.score >= 0.5 else unseen)
        return [*words, f"Aeration grade {self.grade} of 3: {_GRADES[self.grade]}"]


_FEATURES: dict[str, tuple[str, Callable[[Signs], float]]] = {
    "pleural_depth": ("depth of the pleural line", lambda s: s.pleural_line.depth / DEPTHS),
    "pleural_thickness": ("pleural thickness", lambda s: s.pleural_line.thickness / DEPTHS),
    "pleural_irregularity": ("irregularity of the pleural line", lambda s: s.irregularity),
    "pleural_patchiness": ("patchiness of the pleural line", lambda s: s.pleural_line.patchiness),
    "pleural_contrast": ("sharpness of the pleural line", lambda s: s.pleural_line.contrast),
    "pleural_brightness": ("brightness of the pleural line", lambda s: s.pleural_line.brightness),
    "pleural_extent": ("length of pleural line in view", lambda s: s.pleural_line.seen.mean()),
    "pleural_breaks": ("breaks in the pleural line", lambda s: s.pleural_line.breaks),
    "a_lines": ("A-lines", lambda s: s.a_lines.score),
    "a_line_count": ("number of A-lines", lambda s: len(s.a_lines.rows)),
    "a_line_first": ("strength of the first A-line", lambda s: s.a_lines.first),
    "a_line_banding": ("horizontal bands in the lung", lambda s: s.a_lines.banding),
    "b_lines": ("B-lines", lambda s: s.b_lines.score),
    "b_line_count": ("number of B-lines", lambda s: len(s.b_lines.rays)),
    "b_line_contrast": ("strength of the clearest B-line", lambda s: s.b_lines.contrast),
    "b_line_coalescence": ("merging B-lines", lambda s: s.b_lines.coalescence),
    "b_line_glow": ("brightest ray deep in the lung", lambda s: s.b_lines.glow),
    "consolidation": ("consolidation or fluid", lambda s: s.consolidation.score),
    "consolidation_reach": ("depth of airless lung", lambda s: s.consolidation.reach / DEPTHS),
    "wall_brightness": ("brightness of the chest wall", lambda s: s.echoes.wall),
    "lung_brightness_1": ("brightness just under the pleura", lambda s: s.echoes.layers[0]),
    "lung_brightness_2": ("brightness of the shallow lung", lambda s: s.echoes.layers[1]),
    "lung_brightness_3": ("brightness of the middle lung", lambda s: s.echoes.layers[2]),
    "lung_brightness_4": ("brightness of the deep lung", lambda s: s.echoes.layers[3]),
    "lung_dark_share": ("dark area under the pleura", lambda s: s.echoes.dark_share),
    "lung_uprightness": ("vertical pattern in the lung", lambda s: s.echoes.uprightness),
    "lung_mottle": ("tissue-like mottle in the lung", lambda s: s.echoes.mottle),
}
_MOTION_FEATURES: dict[str, tuple[str, Callable[[Signs, Sliding], float]]] = {
    "sliding": ("lung sliding", lambda _, motion: motion.score),
    "lung_motion": ("movement at the pleural line", lambda _, motion: motion.lung_change),
    "wall_motion": ("movement in the chest wall", lambda _, motion: motion.wall_change),
    "probe_motion": ("movement of the probe", lambda _, motion: motion.probe_motion),
    "b_line_persistence": ("share of the clip with B-lines", lambda s, _: s.b_lines.persistence),
    "b_line_flicker": ("B-lines moving with the breath", lambda s, _: s.b_lines.flicker),
    "b_line_shimmer": ("thin streaks that come and go", lambda s, _: s.b_lines.shimmer),
}
_COLUMNS: dict[str, Callable[[Signs], Cell]] = {
    "a_lines": lambda s: s.a_lines.score,
    "b_lines": lambda s: s.b_lines.score,
    "sliding": lambda s: s.sliding.score if s.sliding else None,
    "consolidation": lambda s: s.consolidation.score,
    "b_line_count": lambda s: len(s.b_lines.rays),
    "coalescence": lambda s: s.b_lines.coalescence,
    "pleural_irregularity": lambda s: s.irregularity,
    "pleural_depth": lambda s: s.pleural_line.depth / DEPTHS,
    "pleural_thickness": lambda s: s.pleural_line.thickness / DEPTHS,
    "pleural_depth_mm": lambda s: s.millimetres(s.pleural_line.depth),
    "pleural_thickness_mm": lambda s: s.millimetres(s.pleural_line.thickness),
    "consolidation_mm": lambda s: s.millimetres(s.consolidation.reach if s.grade == 3 else 0),
    "probe": lambda s: s.fan.probe,
    "frame": lambda s: s.frame,
    "grade": lambda s: s.grade,
}

SIGN_FEATURES: Mapping[str, str] = {
    name: words for name, (words, _) in (*_FEATURES.items(), *_MOTION_FEATURES.items())
}
"""Each feature's name, and what a clinician would call it."""
SIGN_COLUMNS = tuple(_COLUMNS)


def measure_signs(scan: Scan) -> Signs:
    """The signs of a still or a clip, which is taken to be lung ultrasound.

    Raises `Refusal` if the picture is blank or too small.
    """
    return signs_in(sample_scan(scan))


def signs_in(sample: Sample) -> Signs:
    """The signs in frames that have already been sampled."""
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
