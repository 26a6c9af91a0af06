"""How much a result drops when the test scans are shrunk, recompressed, brightened or cropped."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pleura.audit.shortcuts import AuditFinding
from pleura.errors import ScanError
from pleura.evaluation.audit.glance import even_sample
from pleura.evaluation.guarding import Guards
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.scores import Scores
from pleura.evaluation.splits import NEVER_TESTED
from pleura.evaluation.study import Study
from pleura.imaging.augmentation import Augmentation
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Codes, Samples
from pleura.runner import Runner

ALTERATIONS = {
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
class Tried:
    """One scan's outcomes, one for each of `ALTERATIONS`."""

    answers: list[int]
    refused: list[bool]


@dataclass(frozen=True)
class Strain:
    balanced_accuracy: float
    changed: float
    """The share of answers that are not those of the untouched scans."""
    refused: float


@dataclass(frozen=True)
class Stress:
    scans: int
    untouched: float
    """The balanced accuracy of these scans as they are."""
    altered: dict[str, Strain]
    finding: AuditFinding


def scans_to_stress(study: Study) -> set[int]:
    tested, roster = np.flatnonzero(study.folds != NEVER_TESTED).tolist(), study.roster
    if not study.protocol.stress:
        return set()
    labels = [roster.entries[scan].label for scan in tested]
    # Any order will do that the order of the rows does not change.
    keys = [f"{roster.contents[scan]:012}" for scan in tested]
    return {tested[place] for place in even_sample(labels, keys, study.protocol.stress)}


def try_altered(
    study: Study, measured: Measurements, fitted: Estimator, guards: Guards, scan: int
) -> Tried:
    """With the fold's own fit, as a model in use would answer."""
    runner, entry, tried = Runner.current(), study.roster.entries[scan], Tried([], [])
    runner.stop_if_abandoned()
    for one in measured.extractor.versions(entry, list(ALTERATIONS.values()), runner.cache):
        if isinstance(one, ScanError):
            answer, refused = NO_ANSWER, True
        else:
            frames = np.zeros((len(one.values), len(study.roster.classes)))
            samples = Samples.of_scans([one.values], [entry.clinical], study.clinical)
            frames[:, fitted.classes_] = fitted.predict_proba(samples)
            answer = guards.decision.answers(guards.decision.of_scan(frames))[0]
            refused = bool(guards.standing(one.look, one.values).refusal)
        tried.answers.append(int(answer))
        tried.refused.append(refused)
    return tried


def summarise_stress(title: str, tried: Mapping[int, Tried], scans: Scores) -> Stress | None:
    """A scan that could not be measured once altered counts as a mistake."""
    if not tried:
        return None
    rows = np.searchsorted(scans.scans, list(tried))
    labels, before = scans.labels[rows], scans.predicted[rows]
    answers = np.array([one.answers for one in tried.values()]).T
    refused = np.mean([one.refused for one in tried.values()], axis=0).tolist()
    untouched = _balanced(labels, before)
    altered = {
        name: Strain(_balanced(labels, after), float((after != before).mean()), share)
        for name, after, share in zip(ALTERATIONS, answers, refused, strict=True)
    }
    worst = min(altered, key=lambda name: altered[name].balanced_accuracy)
    after = altered[worst].balanced_accuracy
    spoilt = _spoilt(labels, before, answers[list(altered).index(worst)])
    undermines = untouched - after >= UNDERMINING_DROP and spoilt
    text = (
        f"{title} {'is brittle' if undermines else 'was tried on altered scans'}: balanced "
        f"accuracy on {len(rows)} test scans is {untouched:.2f} as they are, and at worst "
        f"{after:.2f}, when they are {worst}."
    )
    figures = {"untouched": untouched} | {n: one.balanced_accuracy for n, one in altered.items()}
    return Stress(
        len(rows), untouched, altered, AuditFinding("altered_scans", text, undermines, figures)
    )


def _spoilt(labels: Codes, before: Codes, after: Codes) -> bool:
    """Whether more answers turned wrong than right, by more than luck would have it."""
    lost, won = (
        np.count_nonzero((one == labels) & (other != labels))
        for one, other in ((before, after), (after, before))
    )
    return bool(lost - won > 2 * np.sqrt(lost + won))


def _balanced(labels: Codes, answers: Codes) -> float:
    right = labels == answers
    return float(np.mean([right[labels == code].mean() for code in np.unique(labels)]))
