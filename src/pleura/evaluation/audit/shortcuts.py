"""Things that tell the class although they are not the disease."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pleura.evaluation.audit.findings import Finding
from pleura.evaluation.audit.glance import Glance, even_sample
from pleura.evaluation.audit.guessing import (
    Guesser,
    Trial,
    by_kind,
    by_nearness,
    by_pattern,
)
from pleura.evaluation.protocol import MIN_PATIENTS_A_CLASS
from pleura.evaluation.roster import Roster, text_codes
from pleura.learning.samples import Codes, Floats
from pleura.learning.units import count_by_class
from pleura.scans.scan import Modality

MOST_TRIED = 1000
TELLING_AUC = 0.7
TELLING_AUC_OF_ONE_CLASS = 0.85
# Strict, since six shortcuts are tried.
SIGNIFICANT = 0.005
_SURROUNDINGS = {
    Modality.XRAY: "The picture outside the lungs",
    Modality.ULTRASOUND: "The picture outside the fan",
}


@dataclass(frozen=True)
class Shortcut:
    kind: str
    title: str
    guesser: Guesser
    measure: Callable[[Codes], Floats]
    """A row of values for each of the roster's rows that it is given."""
    rows: Codes
    """Those that have such values."""


def picture_shortcuts(roster: Roster, modality: Modality) -> Iterator[Shortcut]:
    if not (glances := roster.glances):
        return
    rows = np.flatnonzero(~roster.external)

    def each(value: Callable[[Glance], object]) -> Callable[[Codes], Floats]:
        return lambda rows: np.array([value(glances[row]) for row in rows], float)

    size = each(lambda glance: (glance.rows, glance.columns))
    yield Shortcut("image_size", "Image size", by_nearness, size, rows)
    aspect = each(lambda glance: [round(glance.columns / glance.rows, 2)])
    yield Shortcut("aspect_ratio", "Aspect ratio", by_nearness, aspect, rows)
    types = kinds([glance.file_type for glance in glances])
    yield Shortcut("file_type", "File type", by_kind, types, rows)
    if any(glance.frame_count > 1 for glance in glances):
        timing = each(lambda glance: (glance.frame_count, round(glance.frame_rate)))
        yield Shortcut("frames", "The count and rate of frames", by_nearness, timing, rows)
    surveyed = rows[[glances[row].surroundings is not None for row in rows.tolist()]]
    title = _SURROUNDINGS.get(modality, "The picture outside the body")
    outside = each(lambda glance: glance.surroundings)
    yield Shortcut("outside_lungs", title, by_pattern, outside, surveyed)


def kinds(names: Sequence[str]) -> Callable[[Codes], Floats]:
    codes = text_codes(names).astype(float)
    return lambda rows: codes[rows, None]


def trial_of(roster: Roster, rows: Codes, seed: int) -> tuple[Codes, Trial] | None:
    """A sample of the rows, from the classes that have enough patients, if two have."""
    digests = [f"{code:012}" for code in roster.contents[rows].tolist()]
    rows = rows[even_sample(roster.labels[rows].tolist(), digests, MOST_TRIED)]
    counts = count_by_class(roster.labels[rows], roster.units[rows], len(roster.classes))
    rows = rows[counts[roster.labels[rows]] >= MIN_PATIENTS_A_CLASS]
    present, labels = np.unique(roster.labels[rows], return_inverse=True)
    return (rows, Trial(labels, roster.units[rows], seed)) if len(present) > 1 else None


def try_shortcut(shortcut: Shortcut, roster: Roster, seed: int) -> Finding:
    kind, title = shortcut.kind, shortcut.title
    if (sampled := trial_of(roster, shortcut.rows, seed)) is None:
        return Finding(kind, f"{title} could not be tried as a shortcut: too few patients.")
    rows, trial = sampled
    values = shortcut.measure(rows)
    if (values == values[0]).all():
        return Finding(kind, f"{title} is the same throughout, so it cannot tell the class.")
    skill = trial.skill(shortcut.guesser, values)
    chance, best = 1 / len(skill.auc_by_class), skill.auc_by_class.max()
    figures = {
        "auc": skill.auc,
        "balanced_accuracy": skill.balanced_accuracy,
        "chance": chance,
        "p_value": skill.p_value,
        "scans": len(rows),
    }
    told = f"AUC {skill.auc:.2f} (chance 0.50), "
    told += f"balanced accuracy {skill.balanced_accuracy:.2f} (chance {chance:.2f})"
    if skill.auc < TELLING_AUC and best < TELLING_AUC_OF_ONE_CLASS:
        return Finding(kind, f"{title} alone says little of the class: {told}.", False, figures)
    if skill.p_value > SIGNIFICANT:
        text = f"{title} alone gives {told}. With so few patients, that may be luck."
        return Finding(kind, text, False, figures)
    if len(skill.auc_by_class) > 2:
        name = roster.classes[np.unique(roster.labels[rows])[skill.auc_by_class.argmax()]]
        told += f"; for {name}, AUC {best:.2f}"
    text = f"{title} alone predicts the class: {told}. A model may learn that and not the disease."
    return Finding(kind, text, True, figures)
