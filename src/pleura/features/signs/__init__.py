"""The signs that a clinician reads in lung ultrasound."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from pleura.features.signs.artefacts import (
    ALines,
    BLines,
    believed_b_lines,
    find_double_lung_point,
    mapped_a_lines,
)
from pleura.features.signs.consolidation import (
    Consolidation,
    Effusion,
    mapped_consolidation,
    mapped_effusion,
    shows_organs,
)
from pleura.features.signs.grid import DEPTHS, interior, sample_scan
from pleura.features.signs.measurements import SIGN_FEATURES, Measurements, measure_sample
from pleura.features.signs.network import SignMaps, sign_maps
from pleura.features.signs.pleural_line import (
    PleuralLine,
    line_confidence,
    mapped_line,
    without_fasciae,
)
from pleura.features.signs.sliding import Sliding, measure_sliding
from pleura.imaging.fan import Fan
from pleura.scans.scan import Scan

__all__ = ["SIGN_COLUMNS", "SIGN_FEATURES", "Cell", "Signs", "measure_signs", "read_signs"]

Cell = str | int | float | None

_GRADES = ("normal aeration", "B-lines", "merging B-lines", "consolidation")
# Up to two B-lines are normal.
_ABNORMAL_B_LINES = 3
# Lung that nearly scores as consolidation is not called normal.
_NORMAL_BELOW = 0.42


@dataclass(frozen=True, kw_only=True, eq=False)
class Signs:
    """The signs of one scan. Scores run from 0 to 1, but are not probabilities.

    The words, the grade and the drawing all come from the places recorded here. Unless the scan is
    `assessable`, only an effusion is reported.
    """

    fan: Fan
    frame: int
    """The number of the frame that shows the signs best."""
    pixel_mm: float | None
    is_lung: bool
    """False if the picture shows organs where lung would show a chest wall and artefacts."""
    confidence: float
    """How clearly `frame` shows the pleural line."""
    pleural_line: PleuralLine
    a_lines: ALines
    b_lines: BLines
    consolidation: Consolidation
    effusion: Effusion
    double_lung_point: int | None
    """The ray at which wet lung meets dry lung."""
    sliding: Sliding | None
    """None for a still, a frozen clip, or one under half a second."""
    _features: NDArray[np.float32] = field(repr=False)

    @property
    def assessable(self) -> bool:
        """Whether this is lung, with a pleural line that is clear enough to read signs under."""
        return self.is_lung and self.confidence >= 0.5

    @property
    def grade(self) -> int | None:
        """Loss of aeration, from 0 to 3. None if not assessable, hidden by fluid, or in doubt."""
        if not self.assessable:
            return None
        if self.consolidation.present:
            return 3
        if self.effusion.present:
            return None
        if self.b_lines.merged:
            return 2
        # Neighbours often pass for one broad line, which then wipes out the A-lines.
        dominant = self.b_lines.score > max(self.a_lines.score, 0.5)
        wet = dominant or self.double_lung_point is not None
        if len(self.b_lines.rays) >= (1 if wet else _ABNORMAL_B_LINES):
            return 1
        return 0 if self.consolidation.score < _NORMAL_BELOW else None

    @property
    def irregularity(self) -> float:
        """A score for the pleural line's roughness."""
        return self.pleural_line.irregularity

    def millimetres(self, rows: float) -> float | None:
        """A length along a ray, if the scan's spacing is known."""
        return rows / DEPTHS * self.fan.length * self.pixel_mm if self.pixel_mm else None

    def features(self) -> NDArray[np.float32]:
        """The raw measurements that `auto` learns from, in the order of `SIGN_FEATURES`.

        They exist even if the scan is not assessable. Those of motion are NaN for a still.
        """
        return self._features.copy()

    def row(self) -> dict[str, Cell]:
        """The cells of `SIGN_COLUMNS`. What cannot be measured is None."""
        cells = {
            name: cell(self) if self.assessable or name in _ALWAYS_KNOWN else None
            for name, cell in _COLUMNS.items()
        }
        return {name: round(c, 4) if isinstance(c, float) else c for name, c in cells.items()}

    def in_words(self) -> list[str]:
        """A sentence for each sign, and one for the grade."""
        if not self.is_lung:
            return ["Not assessable: this does not look like ultrasound of the lung"]
        fluid = ["Possible effusion"] if self.effusion.present else []
        if not self.assessable:
            return [*fluid, "Not assessable: no clear pleural line is seen"]
        line, count = self.pleural_line, len(self.b_lines.rays)
        depth_mm, thickness_mm = self.millimetres(line.depth), self.millimetres(line.thickness)
        place = (
            f"{depth_mm:.0f} mm deep and {thickness_mm:.1f} mm thick"
            if self.pixel_mm
            else f"at {line.depth / DEPTHS:.0%} of the depth"
        )
        b_lines = f"{count or 'No separate'} B-line{'' if count == 1 else 's'}"
        if self.b_lines.merged:
            b_lines += f", with white lung under {self.b_lines.coalescence:.0%} of the pleural line"
        words = [f"Pleural line {place}, {'irregular' if self.irregularity >= 0.5 else 'smooth'}"]
        if self.effusion.present:
            words.append("A-lines and B-lines are not assessable beside fluid")
        else:
            words += ["A-lines seen" if self.a_lines.rows else "No clear A-lines", b_lines]
        if self.double_lung_point is not None:
            words.append("Possible double lung point")
        if self.consolidation.present:
            reach_mm = self.millimetres(self.consolidation.reach)
            reach = f", reaching {reach_mm:.0f} mm below the pleural line" if reach_mm else ""
            words.append(f"Possible consolidation{reach}")
        words += fluid
        if self.sliding is None:
            words.append("Lung sliding not measured: it needs half a second of moving picture")
        else:
            unseen = "No clear lung sliding; a pause in breathing or a poor view can cause this"
            words.append("Lung sliding seen" if self.sliding.score >= 0.5 else unseen)
        if self.grade is None:
            cause = "fluid hides the lung" if fluid else "the lung may be airless"
            return [*words, f"No aeration grade: {cause}"]
        return [*words, f"Aeration grade {self.grade} of 3: {_GRADES[self.grade]}"]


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
    "pleural_confidence": lambda s: s.confidence,
    "effusion": lambda s: s.effusion.score,
    "double_lung_point": lambda s: int(s.double_lung_point is not None),
}
_ALWAYS_KNOWN = ("probe", "frame", "pleural_confidence", "effusion")
SIGN_COLUMNS = tuple(_COLUMNS)


def measure_signs(scan: Scan) -> Signs:
    """The signs of a still or a clip. Raises `Refusal` if the picture is blank or too small."""
    return read_signs(measure_sample(sample_scan(scan)))


def read_signs(measured: Measurements) -> Signs:
    """The signs that can be believed: under a clear line, and off fluid, edges and lettering."""
    sample = measured.sample
    frames, inside = sample.spread, interior(sample.held)
    maps = sign_maps(frames if len(frames) > 1 else frames[[0, 0]])
    usual = SignMaps(*(one * sample.held for one in maps))
    line = mapped_line(frames, usual.pleura)
    effusion = mapped_effusion(usual.effusion)
    consolidation = mapped_consolidation(
        usual.consolidation * ~effusion.rays, line, measured.consolidation.score
    )
    # Only one pool is outlined, so beside fluid no ray is known to pass through air.
    aerated = inside & ~consolidation.occupied & (not effusion.present)
    b_lines = believed_b_lines(sample, aerated, line, measured.b_lines.score, usual.b_lines)
    airless = max(consolidation.score, effusion.score)
    a_lines = mapped_a_lines(usual.a_lines * inside, measured.a_lines, airless)
    if b_lines.score < max(a_lines.score, 0.5):
        # Gain can make dry lung glow, but white lung shimmers and has no A-lines.
        b_lines = replace(b_lines, coalescence=0.0, white=np.zeros_like(b_lines.white))
    # The line moves with the probe, so it is traced again in the frame that is shown.
    shown = sign_maps(frames[[b_lines.frame] * 2]).pleura * sample.held
    shown = (4 * shown + usual.pleura) / 5
    drawn = mapped_line(frames, shown)
    organs = shows_organs(frames[len(frames) // 2], inside, measured.pleural_line)
    return Signs(
        fan=sample.fan,
        frame=sample.numbers[b_lines.frame],
        pixel_mm=sample.pixel_mm,
        is_lung=not (organs or maps.organ.mean() >= 0.5),
        confidence=line_confidence(frames[b_lines.frame], shown, drawn),
        pleural_line=without_fasciae(drawn),
        a_lines=a_lines,
        b_lines=b_lines,
        consolidation=consolidation,
        effusion=effusion,
        double_lung_point=find_double_lung_point(usual.b_lines, line, a_lines, b_lines),
        sliding=measure_sliding(sample.run, sample.run_seconds, line),
        _features=measured.features(),
    )
