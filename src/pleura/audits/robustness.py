"""How much a result drops when the test scans are shrunk, recompressed, brightened or cropped."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.evaluation.splits import NEVER_TESTED, stratified_sample
from pleura.extraction.dataset import Dataset
from pleura.extraction.extractor import Extracted, Extractor, attempt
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
    """Classifies augmented versions of `count` test scans, each by its own fold's model."""

    def __init__(self, extractor: Extractor, roster: Roster, folds: Codes, count: int) -> None:
        tested = np.flatnonzero(folds != NEVER_TESTED)
        self._chosen = tested[stratified_sample(roster, tested, count)]
        self._extractor, self._roster = extractor, roster
        self._tried: dict[int, list[tuple[int, bool]]] = {}

    def __call__(self, classifier: ScanClassifier, scans: Codes) -> None:
        """Try those of a fold's test scans that were chosen."""
        for scan in np.intersect1d(scans, self._chosen).tolist():
            Runner.current().stop_if_abandoned()
            self._tried[scan] = list(self._answers(classifier, self._roster.entries[scan]))

    def _answers(self, classifier: ScanClassifier, entry: Entry) -> Iterator[tuple[int, bool]]:
        """The predicted class and whether it was refused, for the scan and each augmentation."""
        opened = attempt(self._extractor.open, entry)
        for augmentation in (None, *AUGMENTATIONS.values()):
            version = entry, opened, augmentation, Runner.current().cache
            unread = isinstance(opened, ScanError)
            found = opened if unread else attempt(self._extractor.version, *version)
            if not isinstance(found, Extracted):
                yield NO_ANSWER, True
                continue
            data = Dataset.of([found], [entry.clinical], classifier.clinical)
            outcomes = classifier.predict(data)
            predicted = np.column_stack([one.predicted for one in outcomes.answers])
            (answer,), _ = classifier.target.as_classes(predicted)
            yield answer, bool(outcomes.refusals[0])

    def summary(self, title: str) -> Robustness | None:
        """The outcome, or None if no scan was tried. A scan with no answer counts as wrong."""
        if not (scans := sorted(self._tried)):
            return None
        answers, refused = np.array([self._tried[scan] for scan in scans]).T
        labels = self._roster.labels[scans]
        right = answers == labels
        untouched, *after = (right * class_weights(labels)).mean(axis=1).round(12).tolist()
        changed = (answers[1:] != answers[0]).mean(axis=1).tolist()
        each = map(Effect, after, changed, refused[1:].mean(axis=1).tolist())
        effects = dict(zip(AUGMENTATIONS, each, strict=True))
        worst = int(np.argmin(after))
        lost, won = (right[0] > right[1 + worst]).sum(), (right[0] < right[1 + worst]).sum()
        significant = lost - won > 2 * (lost + won) ** 0.5  # McNemar's test.
        brittle = significant and untouched - after[worst] >= UNDERMINING_DROP
        text = (
            f"{title} {'is brittle' if brittle else 'had a robustness test'}: balanced "
            f"accuracy on {len(scans)} test scans is {untouched:.2f} unchanged, and at worst "
            f"{after[worst]:.2f}, when they are {list(AUGMENTATIONS)[worst]}."
        )
        metrics = {"untouched": untouched} | dict(zip(AUGMENTATIONS, after, strict=True))
        finding = AuditFinding("altered_scans", text, bool(brittle), metrics)
        return Robustness(len(scans), untouched, effects, finding)
