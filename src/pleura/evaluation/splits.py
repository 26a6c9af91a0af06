"""The choices that define a test, and which scans are tested in which fold."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from pleura.cohorts.targets import MAX_CLASSES
from pleura.errors import CohortError, UsageError, listing
from pleura.evaluation.subgroups import check_columns
from pleura.extraction.near_duplicates import balanced_sample
from pleura.extraction.roster import Roster, text_codes
from pleura.learning.folds import count_by_class, patient_folds
from pleura.learning.samples import Codes

MIN_PATIENTS_A_CLASS = 3
"""Independent tested patients that a class needs before it gets metrics."""
MAX_IMAGES_LEFT_OUT = 5_000
"""Leave-one-image-out fits once a frame, so its time grows with the square of the data."""


class Scheme(StrEnum):
    """A way to split patients into training and test."""

    KFOLD = "kfold"
    PATIENT = "leave-one-patient-out"
    SOURCE = "leave-one-source-out"
    HOLDOUT = "holdout"
    IMAGE = "leave-one-image-out"
    IMAGE_KFOLD = "image-kfold"
    EXTERNAL = "external"
    SAVED = "saved-model"
    """A model is tested as it is, and nothing is fitted."""


LEAKY_SCHEMES = {Scheme.IMAGE: Scheme.PATIENT, Scheme.IMAGE_KFOLD: Scheme.KFOLD}
"""These put a patient on both sides. Each is only ever shown beside its counterpart by patient."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The choices that define a test, apart from the data and the recipe."""

    scheme: Scheme = Scheme.KFOLD
    folds: int = 5
    holdout: float = 0.25
    """The share of each class's patients that `Scheme.HOLDOUT` tests."""
    seed: int = 0
    repeats: int = 1
    positive: str | None = None
    """Of two classes, the one that sensitivity is about."""
    stress: int = 48
    """Test scans that are tried again shrunk, recompressed, brightened and cropped."""
    by: tuple[str, ...] = ()
    """Columns of the manifest whose subgroups get metrics of their own."""
    prevalence: float | None = None
    """The share of cases at which predictive values are also given."""
    learning_curve: bool | None = None
    """Whether to fit again to fewer patients. By default, only where that is quick."""

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise UsageError(f"--folds must be 2 or more, not {self.folds}.")
        if not 0 < self.holdout < 1:
            raise UsageError(f"--holdout is a share between 0 and 1, not {self.holdout}.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed must lie between 0 and {2**32 - 1}, not {self.seed}.")
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise UsageError(f"--prevalence is a share between 0 and 1, not {self.prevalence}.")
        if self.stress < 0:
            raise UsageError(f"--stress must be 0 or more, not {self.stress}.")
        if self.repeats < 1:
            raise UsageError(f"--repeats must be 1 or more, not {self.repeats}.")
        if self.repeats > 1 and self.patient_scheme not in (Scheme.KFOLD, Scheme.HOLDOUT):
            raise UsageError("--repeats draws new splits, so it needs --cv kfold or holdout.")

    @property
    def patient_scheme(self) -> Scheme:
        """The scheme, or for a leaky one its counterpart by patient."""
        return LEAKY_SCHEMES.get(self.scheme, self.scheme)

    def in_words(self, roster: Roster, folds: Codes) -> str:
        """How the patients were tested."""
        count = len(tested_folds(folds))
        unit = "patient" if roster.units.max() == roster.patients.max() else "group of patients"
        return {
            Scheme.KFOLD: f"{count}-fold cross-validation by {unit}",
            Scheme.PATIENT: f"leaving out one {unit} at a time",
            Scheme.SOURCE: f"leaving out each of {count} sources in turn",
            Scheme.HOLDOUT: f"one hold-out split by {unit}",
            Scheme.EXTERNAL: "an external test set",
            Scheme.SAVED: "external validation of the saved model",
        }[self.patient_scheme]


def choose_scheme(name: str | None, *, has_test_set: bool) -> Scheme:
    """The scheme that `--cv` names."""
    if has_test_set:
        if name not in (None, Scheme.EXTERNAL):
            raise UsageError("--test replaces cross-validation, so leave out --cv.")
        return Scheme.EXTERNAL
    choices = [scheme for scheme in Scheme if scheme not in (Scheme.EXTERNAL, Scheme.SAVED)]
    for scheme in choices:
        if (name or Scheme.KFOLD).lower().replace("-", "") == scheme.replace("-", ""):
            return scheme
    raise UsageError(f"There is no --cv scheme {name!r}. Choose from: {', '.join(choices)}.")


NEVER_TESTED = -1


def assign_folds(roster: Roster, protocol: Protocol) -> Codes:
    """A fold number from 0, or `NEVER_TESTED`, for each scan.

    Given a listing, it also checks the protocol's options, so that none fails after the long work.
    """
    if roster.to_test:
        check_columns(roster.to_test, protocol.by)
    if protocol.prevalence and roster.target.kind == "score":
        raise UsageError("--prevalence is for classes or findings. A score has no cases.")
    _check_classes(roster, np.flatnonzero(~roster.external), "The data")
    match protocol.patient_scheme:
        case Scheme.SAVED:
            return np.zeros(len(roster.labels), np.intp)
        case Scheme.KFOLD:
            strata = roster.target.strata(roster.truth)
            folds = patient_folds(strata, roster.units, protocol.folds, protocol.seed)
        case Scheme.PATIENT:
            folds = roster.units
        case Scheme.SOURCE:
            folds = _source_folds(roster)
        case Scheme.HOLDOUT:
            folds = np.where(_holdout_rows(roster, protocol), 0, NEVER_TESTED)
        case _:
            folds = np.where(roster.external, 0, NEVER_TESTED)
    _check_classes(roster, np.flatnonzero(folds != NEVER_TESTED), "The test set")
    for fold in tested_folds(folds):
        held = np.flatnonzero(folds == fold)
        left = roster.labels[training_rows(roster.units, held)]
        if not len(left) or (left == left[0]).all():
            source = f"the source {roster.entries[held[0]].source!r}"
            part = source if protocol.scheme == Scheme.SOURCE else "the patients of one fold"
            raise CohortError(
                f"Without {part}, fewer than two classes are left to learn from. "
                "Use --cv leave-one-patient-out, or add patients."
            )
    return folds


def leaky_folds(strata: Codes, protocol: Protocol) -> Codes:
    """A fold for each frame, regardless of its patient."""
    each = np.arange(len(strata))
    if protocol.scheme == Scheme.IMAGE_KFOLD:
        return patient_folds(strata, each, protocol.folds, protocol.seed)
    if len(each) > MAX_IMAGES_LEFT_OUT:
        raise UsageError(
            f"Leave-one-image-out is limited to {MAX_IMAGES_LEFT_OUT:,} frames, and there are "
            f"{len(each):,}. Use --cv {Scheme.IMAGE_KFOLD}."
        )
    return each


def tested_folds(folds: Codes) -> list[int]:
    """The numbers of the folds."""
    return np.unique(folds[folds != NEVER_TESTED]).tolist()


def training_rows(units: Codes, held: Codes) -> Codes:
    """The rows that share no unit with a held row. This alone decides what a fold learns from."""
    barred = np.zeros(units.max() + 1, bool)
    barred[units[held]] = True
    return np.flatnonzero(~barred[units])


def stratified_sample(roster: Roster, rows: Codes, most: int) -> Codes:
    """At most `most` places in `rows`, shared among the classes. Their order does not matter."""
    keys = [f"{code:012}" for code in roster.contents[rows].tolist()]
    return np.array(balanced_sample(roster.labels[rows].tolist(), keys, most), np.intp)


def _check_classes(roster: Roster, rows: Codes, what: str) -> None:
    classes = roster.classes
    if len(classes) > MAX_CLASSES:
        raise CohortError(
            f"There are {len(classes)} classes; the limit is {MAX_CLASSES}. "
            "Is --label the column of diagnoses?"
        )
    counts = count_by_class(roster.labels[rows], roster.units[rows], len(classes))
    if np.count_nonzero(counts >= MIN_PATIENTS_A_CLASS) < 2:
        heading = (
            f"{what} has too few patients: an evaluation needs two classes with at least "
            f"{MIN_PATIENTS_A_CLASS} patients each."
        )
        if roster.units.max() < roster.patients.max():
            heading += " Patients who share a 'group', an id or a file count as one."
        sizes = [f"{name}: {count}" for name, count in zip(classes, counts, strict=True)]
        raise CohortError(listing(heading, sizes))


def _source_folds(roster: Roster) -> Codes:
    sources = [entry.source for entry in roster.entries]
    if len(set(sources) - {""}) < 2:
        raise CohortError(
            "Leaving one source out needs a 'source' column with two or more sources."
        )
    if missing := [entry.place for entry in roster.entries if not entry.source]:
        raise CohortError(listing("Leaving one source out needs a source for:", missing))
    return text_codes(sources)


def _holdout_rows(roster: Roster, protocol: Protocol) -> np.ndarray:
    """A share of each class, and enough of it for metrics if half the class allows."""
    random = np.random.default_rng(protocol.seed)
    sizes = count_by_class(roster.labels, roster.units, len(roster.classes))
    held = np.zeros(roster.units.max() + 1, bool)
    for label in np.argsort(sizes, kind="stable"):
        size = sizes[label]
        wanted = max(round(protocol.holdout * size), min(MIN_PATIENTS_A_CLASS, size // 2))
        units = random.permutation(np.unique(roster.units[roster.labels == label]))
        lacking = min(wanted, size - 1) - held[units].sum()
        held[units[~held[units]][: max(lacking, 0)]] = True
    return held[roster.units]
