"""Whether more patients would help: the same folds again, fitted to fewer patients."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pleura.evaluation.bootstrap import Draws, Estimate
from pleura.evaluation.cross_validation import CrossValidation, Fold, without_safeguards
from pleura.evaluation.metrics import measure
from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS, training_rows
from pleura.learning.samples import Codes
from pleura.models.classifier import ScanClassifier
from pleura.runner import Runner

SHARES = (1 / 3, 2 / 3)
QUICK_SCANS, QUICK_FOLDS = 300, 10


@dataclass(frozen=True)
class LearningCurve:
    """A ranking metric by scan, before calibration. For findings, it is their mean."""

    metric: str
    patients: list[int]
    """The mean number that a fold learnt from."""
    estimates: list[Estimate]
    last_gain: Estimate
    """The paired difference between the last two points."""


def is_quick(validation: CrossValidation) -> bool:
    """Whether the cohort is small, the folds are few and no network is trained."""
    small = len(validation.data) <= QUICK_SCANS and len(validation.folds) <= QUICK_FOLDS
    return small and validation.data.samples.pictures is None


def learning_curve(
    classifier: ScanClassifier, validation: CrossValidation, runner: Runner
) -> LearningCurve | None:
    """None if the patients are too few to leave any out, to fit or to measure."""
    data, seed, folds = validation.data, classifier.seed, validation.folds
    truth, patients, units = data.labels
    plain, strata = without_safeguards(classifier), classifier.target.strata(truth)
    rank = np.random.default_rng(seed).permutation(units.max() + 1)[units]

    def training_subset(share: float, fold: Fold) -> Codes:
        rows, kept = training_rows(units, fold.scans), []
        for stratum in np.unique(strata[rows]):
            own = np.unique(rank[rows[strata[rows] == stratum]])
            kept += own[: max(round(share * len(own)), MIN_PATIENTS_A_CLASS)].tolist()
        return rows[np.isin(rank[rows], kept)]

    def tested(job: tuple[float, Fold]) -> Fold:
        return Fold.of(plain.fit(data[training_subset(*job)]), data, job[1].scans)

    def uncalibrated(fold: Fold) -> Fold:
        decisions, owners = plain.plain_decisions(), data[fold.scans].owners
        pairs = zip(decisions, fold.outcomes.frames, strict=True)
        answers = [one.decide(one.of_scans(frames, owners)) for one, frames in pairs]
        return replace(fold, outcomes=replace(fold.outcomes, answers=answers), decisions=decisions)

    sizes = {
        round(np.mean([len(set(patients[training_subset(share, fold)])) for fold in folds])): share
        for share in (*SHARES, 1)
    }
    if len(sizes) < 2:
        return None
    jobs = list(product(list(sizes.values())[:-1], folds))
    try:
        fits = [*runner.map(tested, jobs, "Fitting to fewer patients"), *map(uncalibrated, folds)]
    except ValueError:  # A user's estimator may need more rows, which must not cost the report.
        return None
    metric, points = "spearman" if classifier.target.kind == "score" else "auc", []
    for start in range(0, len(fits), len(folds)):
        again = CrossValidation(data, fits[start : start + len(folds)])
        scans = [one["scan"] for one in measure(again, classifier.target, seed).values()]
        if not (parts := [one.draws[metric].parts for one in scans if one.draws]):
            return None
        value, lower, upper = (np.mean(part, axis=0) for part in zip(*parts, strict=True))
        points.append(Draws(float(value), lower, upper))
    estimates = [point.estimate for point in points]
    return LearningCurve(metric, list(sizes), estimates, (points[-1] - points[-2]).estimate)
