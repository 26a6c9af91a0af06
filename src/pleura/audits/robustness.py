"""How much a result drops when the test scans are shrunk, recompressed, brightened or cropped."""

from dataclasses import dataclass

import numpy as np

from pleura.audits.shortcuts import AuditFinding
from pleura.errors import ScanError
from pleura.evaluation.splits import NEVER_TESTED
from pleura.extraction.dataset import Dataset
from pleura.extraction.extractor import Extractor, attempt
from pleura.extraction.near_duplicates import even_sample
from pleura.extraction.roster import Roster
from pleura.imaging.augmentation import Augmentation
from pleura.learning.folds import class_weights
from pleura.learning.samples import Codes
from pleura.models.classifier import ScanClassifier
from pleura.runner import Runner

AUGMENTATIONS = {
    "shrunk to 224 pixels": Augmentation(side=224),
    "saved at JPEG quality 60": Augmentation(quality=60),
    "shrunk and saved at quality 60": Augmentation(side=224, quality=60),
    "brightened (gamma 0.8)": Augmentation(gamma=0.8),
    "darkened (gamma 1.25)": Augmentation(gamma=1.25),
    "cropped by up to a tenth a side": Augmentation(trim=0.1),
}
UNDERMINING_DROP = 0.1
NO_ANSWER = -1


@dataclass(frozen=True)
class Effect:
    """What one augmentation did."""

    balanced_accuracy: float
    changed: float
    """The share of answers that are not those of the untouched scans."""
    refused: float


@dataclass(frozen=True)
class Robustness:
    """The outcome of a robustness test."""

    count: int
    untouched: float
    """The balanced accuracy of these scans as they are."""
    altered: dict[str, Effect]
    finding: AuditFinding


class RobustnessTest:
    """Gives `count` test scans again, augmented, to the classifier of their own fold."""

    def __init__(self, extractor: Extractor, roster: Roster, folds: Codes, count: int) -> None:
        tested = np.flatnonzero(folds != NEVER_TESTED)
        # Any order will do that the order of the rows does not change.
        keys = [f"{code:012}" for code in roster.contents[tested].tolist()]
        self._chosen = tested[even_sample(roster.labels[tested].tolist(), keys, count)]
        self._extractor, self._roster = extractor, roster
        self._tried: dict[int, list[tuple[int, bool]]] = {}

    def __call__(self, classifier: ScanClassifier, scans: Codes) -> None:
        """Try those of a fold's test scans that were chosen."""
        for scan in np.intersect1d(scans, self._chosen).tolist():
            Runner.current().stop_if_abandoned()
            entry = self._roster.entries[scan]
            opened, self._tried[scan] = attempt(self._extractor.open, entry), []
            for augmentation in (None, *AUGMENTATIONS.values()):
                version = entry, opened, augmentation, Runner.current().cache
                found = (
                    opened
                    if isinstance(opened, ScanError)
                    else attempt(self._extractor.version, *version)
                )
                if isinstance(found, ScanError):
                    self._tried[scan].append((NO_ANSWER, True))
                    continue
                outcomes = classifier.predict(
                    Dataset.of([found], [entry.clinical], classifier.clinical)
                )
                predicted = np.column_stack([one.predicted for one in outcomes.answers])
                (answer,), _ = classifier.target.coarse(predicted)
                self._tried[scan].append((answer, bool(outcomes.refusals[0])))

    def summary(self, title: str) -> Robustness | None:
        """A scan that could not be measured once it was altered counts as a mistake."""
        if not (scans := sorted(self._tried)):
            return None
        answers, refused = np.array([self._tried[scan] for scan in scans]).T
        labels = self._roster.labels[scans]
        right = answers == labels
        untouched, *after = (right * class_weights(labels)).mean(axis=1).round(12).tolist()
        changed = (answers[1:] != answers[0]).mean(axis=1).tolist()
        effects = map(Effect, after, changed, refused[1:].mean(axis=1).tolist())
        worst = int(np.argmin(after))
        lost, won = (right[0] > right[1 + worst]).sum(), (right[0] < right[1 + worst]).sum()
        # More answers must have turned wrong than right, by more than luck would have it.
        brittle = (
            untouched - after[worst] >= UNDERMINING_DROP and lost - won > 2 * (lost + won) ** 0.5
        )
        text = (
            f"{title} {'is brittle' if brittle else 'was tried on altered scans'}: balanced "
            f"accuracy on {len(scans)} test scans is {untouched:.2f} as they are, and at worst "
            f"{after[worst]:.2f}, when they are {list(AUGMENTATIONS)[worst]}."
        )
        figures = {"untouched": untouched} | dict(zip(AUGMENTATIONS, after, strict=True))
        finding = AuditFinding("altered_scans", text, bool(brittle), figures)
        return Robustness(
            len(scans), untouched, dict(zip(AUGMENTATIONS, effects, strict=True)), finding
        )
