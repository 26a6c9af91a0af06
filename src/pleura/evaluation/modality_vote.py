"""Which modality some scans are of, where a recipe suits several."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.extraction import Extractor
from pleura.imaging.descriptor import image_descriptor
from pleura.imaging.frame_choice import equal_intervals
from pleura.recipes.recipe import Recipe
from pleura.scans.reader import read
from pleura.scans.scan import Modality
from pleura.uncertainty.modality_rules import looks_like

VOTERS = 15


def vote(entries: Sequence[Entry]) -> Modality:
    """By a few scans' headers, or else their pictures. Ultrasound if nothing tells."""
    votes: Counter[Modality] = Counter()
    for place in equal_intervals(len(entries), VOTERS):
        with suppress(ScanError):
            scan = read(entries[place].location)
            found = scan.modality or looks_like(image_descriptor(scan))
            if found and found != Modality.OTHER:
                votes[found] += 1
    return max(sorted(votes), key=votes.__getitem__, default=Modality.ULTRASOUND)


def open_extractor(recipe: Recipe, entries: Sequence[Entry], stated: Modality | None) -> Extractor:
    """For looking at scans without a model. A recipe made for one modality takes them all."""
    if recipe.modality:
        return Extractor(recipe, None, stated)
    modality = recipe.made_for or stated or vote(entries)
    return Extractor(recipe.settled(modality), modality, stated)
