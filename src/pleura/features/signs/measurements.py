"""Raw measurements of a scan, made whether or not a pleural line can be seen.

They are the features of `auto`, so saved models depend on each number. Whether to believe one is
decided afterwards, by `read_signs`.
"""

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
from pleura.features.signs.grid import DEPTHS, Sample
from pleura.features.signs.pleural_line import PleuralLine, find_pleural_line
from pleura.features.signs.sliding import Sliding, measure_sliding


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """Everything measured under the likeliest pleural line, however faint it is."""

    sample: Sample
    pleural_line: PleuralLine
    a_lines: ALines
    b_lines: BLines
    consolidation: Consolidation
    sliding: Sliding | None
    echoes: Echoes

    def features(self) -> NDArray[np.float32]:
        """In the order of `SIGN_FEATURES`. Those of motion are NaN where `sliding` is None."""
        still = [measure(self) for _, measure in _FEATURES.values()]
        motion = [
            measure(self, self.sliding) if self.sliding else np.nan
            for _, measure in _MOTION_FEATURES.values()
        ]
        return np.array(still + motion, np.float32)


def measure_sample(sample: Sample) -> Measurements:
    """Measure frames that have already been sampled."""
    usual = sample.spread.mean(axis=0)
    line = find_pleural_line(sample.spread, sample.held)
    consolidation = find_consolidation(usual, sample.held, line)
    return Measurements(
        sample=sample,
        pleural_line=line,
        a_lines=find_a_lines(usual, sample.held, line, consolidation.score),
        b_lines=find_b_lines(sample.spread, sample.held, line),
        consolidation=consolidation,
        sliding=measure_sliding(sample.run, sample.run_seconds, line),
        echoes=measure_echoes(sample.spread, sample.held, line),
    )


_FEATURES: dict[str, tuple[str, Callable[[Measurements], float]]] = {
    "pleural_depth": ("depth of the pleural line", lambda s: s.pleural_line.depth / DEPTHS),
    "pleural_thickness": ("pleural thickness", lambda s: s.pleural_line.thickness / DEPTHS),
    "pleural_irregularity": (
        "irregularity of the pleural line",
        lambda s: s.pleural_line.irregularity,
    ),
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
_MOTION_FEATURES: dict[str, tuple[str, Callable[[Measurements, Sliding], float]]] = {
    "sliding": ("lung sliding", lambda _, motion: motion.score),
    "lung_motion": ("movement at the pleural line", lambda _, motion: motion.lung_change),
    "wall_motion": ("movement in the chest wall", lambda _, motion: motion.wall_change),
    "probe_motion": ("movement of the probe", lambda _, motion: motion.probe_motion),
    "b_line_persistence": ("share of the clip with B-lines", lambda s, _: s.b_lines.persistence),
    "b_line_flicker": ("B-lines moving with the breath", lambda s, _: s.b_lines.flicker),
    "b_line_shimmer": ("thin streaks that come and go", lambda s, _: s.b_lines.shimmer),
}
SIGN_FEATURES: Mapping[str, str] = {
    name: words for name, (words, _) in (*_FEATURES.items(), *_MOTION_FEATURES.items())
}
"""Each feature's name, and what a clinician would call it."""
