"""The wrong answers that a reader should look at."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.extraction import Extractor
from pleura.evaluation.results import RecipeResult
from pleura.evaluation.roster import Roster
from pleura.imaging.resizing import grey_within
from pleura.reports.discretion import discreet
from pleura.reports.encoding import picture_url

MISTAKES_SHOWN = 8
# Too small for burned-in text to be read.
THUMBNAIL_SIDE = 96


@dataclass(frozen=True)
class Mistake:
    entry: Entry
    predicted: str
    confidence: float
    true_chance: float
    picture: str


def worst_mistakes(roster: Roster, result: RecipeResult) -> list[Mistake]:
    """The wrong answers that gave the true class the least probability."""
    scores = result.levels["scan"].scores
    wrong = np.flatnonzero(scores.predicted != scores.labels)
    worst = wrong[np.argsort(scores.probabilities[wrong, scores.labels[wrong]], kind="stable")]
    mistakes = []
    for row in worst[:MISTAKES_SHOWN]:
        entry, answer = roster.entries[scores.scans[row]], scores.predicted[row]
        confidence, true_chance = scores.probabilities[row, [answer, scores.labels[row]]]
        picture = _thumbnail(result.measured.extractor, entry)
        mistakes.append(
            Mistake(discreet(entry), roster.classes[answer], confidence, true_chance, picture)
        )
    return mistakes


def _thumbnail(extractor: Extractor, entry: Entry) -> str:
    """The middle frame, prepared as a still. To view a whole clip would measure it all again."""
    with suppress(ScanError):  # The file may have moved since it was measured.
        scan = extractor.open(entry)
        middle = scan.frames([scan.frame_count // 2])
        still = replace(scan, frame_count=1, decode=lambda _: middle)
        view = extractor.view(still, extractor.read_mask(scan, entry.mask))
        return picture_url(grey_within(view.frames[0], THUMBNAIL_SIDE))
    return ""
