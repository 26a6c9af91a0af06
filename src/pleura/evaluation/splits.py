"""Which scans are tested in which fold."""

import numpy as np

from pleura.errors import CohortError, listing
from pleura.evaluation.protocol import MAX_CLASSES, MIN_PATIENTS_A_CLASS, Protocol, Scheme
from pleura.evaluation.roster import Roster, text_codes
from pleura.learning.folds import count_by_class, patient_folds
from pleura.learning.samples import Codes

NEVER_TESTED = -1


def assign_folds(roster: Roster, protocol: Protocol) -> Codes:
    """A fold number from 0, or `NEVER_TESTED`, for each scan."""
    _check_classes(roster, np.flatnonzero(~roster.external), "The data")
    match protocol.honest_scheme:
        case Scheme.KFOLD:
            folds = patient_folds(roster.labels, roster.units, protocol.folds, protocol.seed)
        case Scheme.PATIENT:
            folds = roster.units
        case Scheme.SOURCE:
            folds = _source_folds(roster)
        case Scheme.HOLDOUT:
            folds = np.where(_held_out(roster, protocol), 0, NEVER_TESTED)
        case _:
            folds = np.where(roster.external, 0, NEVER_TESTED)
    _check_classes(roster, np.flatnonzero(folds != NEVER_TESTED), "The test set")
    for fold in tested_folds(folds):
        held = np.flatnonzero(folds == fold)
        left = roster.labels[training_rows(roster.units, held)]
        if not len(left) or (left == left[0]).all():
            raise CohortError(
                f"Without {_describe(roster, held, protocol)}, fewer than two classes are left to "
                "learn from. Use --cv leave-one-patient-out, or add patients."
            )
    return folds


def tested_folds(folds: Codes) -> list[int]:
    return np.unique(folds[folds != NEVER_TESTED]).tolist()


def training_rows(units: Codes, held: Codes) -> Codes:
    """The rows that share no unit with a held row. This alone decides what a fold learns from."""
    barred = np.zeros(units.max() + 1, bool)
    barred[units[held]] = True
    return np.flatnonzero(~barred[units])


def _check_classes(roster: Roster, rows: Codes, what: str) -> None:
    classes = roster.classes
    if len(classes) > MAX_CLASSES:
        raise CohortError(
            f"There are {len(classes)} classes; the limit is {MAX_CLASSES}. "
            "Is --label the column of diagnoses?"
        )
    counts = count_by_class(roster.labels[rows], roster.units[rows], len(classes))
    if np.count_nonzero(counts >= MIN_PATIENTS_A_CLASS) < 2:
        grouped = roster.units.max() < roster.patients.max()
        raise CohortError(
            listing(
                f"{what} has too few patients: an honest figure needs two classes with at least "
                f"{MIN_PATIENTS_A_CLASS} patients each."
                + " Patients who share a 'group', a DICOM id or a file count as one."
                * bool(grouped),
                [f"{name}: {count}" for name, count in zip(classes, counts, strict=True)],
            )
        )


def _source_folds(roster: Roster) -> Codes:
    sources = [entry.source for entry in roster.entries]
    if len(set(sources) - {""}) < 2:
        raise CohortError(
            "Leaving one source out needs a 'source' column with two or more sources."
        )
    if missing := [entry.place for entry in roster.entries if not entry.source]:
        raise CohortError(listing("Leaving one source out needs a source for:", missing))
    return text_codes(sources)


def _held_out(roster: Roster, protocol: Protocol) -> np.ndarray:
    """A share of each class, and enough of it for a figure if half the class allows."""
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


def _describe(roster: Roster, held: Codes, protocol: Protocol) -> str:
    if protocol.scheme == Scheme.SOURCE:
        return f"the source {roster.entries[held[0]].source!r}"
    return "the patients of one fold"
