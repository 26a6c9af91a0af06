"""What a reader must know before trusting a study's figures."""

from collections.abc import Iterator

import numpy as np

from pleura.errors import Abstention
from pleura.evaluation.protocol import MIN_PATIENTS_A_CLASS, Scheme
from pleura.evaluation.splits import NEVER_TESTED, tested_folds, training_rows
from pleura.evaluation.study import Study
from pleura.learning.folds import count_by_class


def cautions(study: Study) -> list[str]:
    return [
        *_about_the_data(study),
        *_about_ties(study),
        *_about_classes(study),
        *_about_patients(study),
    ]


def _about_the_data(study: Study) -> Iterator[str]:
    entries = study.roster.entries
    if any(entry.source.lower().startswith("synthetic") for entry in entries):
        yield "These scans are synthetic. The figures say nothing about real patients."
    refused = sum(isinstance(error, Abstention) for _, error in study.skipped)
    if refused:
        yield (
            f"{refused} of {len(entries) + refused} scans were refused, as they would be in use. "
            "The figures are for the rest, which may be the easier ones."
        )
    if len(study.skipped) > refused:
        yield f"Scans left out because they could not be used: {len(study.skipped) - refused}."
    for measured in study.measurements.values():
        if measured.recipe.made_for != study.modality:
            yield f"{measured.recipe.name} is for {measured.recipe.made_for}, not {study.modality}."
    for name in study.clinical:
        if missing := sum(entry.clinical[name] is None for entry in entries):
            yield (
                f"{name} is missing for {missing} of {len(entries)} scans, and was filled in from "
                "each fold's training patients."
            )


def _about_classes(study: Study) -> Iterator[str]:
    roster, tested = study.roster, study.folds != NEVER_TESTED
    counts = count_by_class(roster.labels[tested], roster.units[tested], len(roster.classes))
    unseen: set[int] = set()
    for fold in tested_folds(study.folds):
        held = np.flatnonzero(study.folds == fold)
        learnt = roster.labels[training_rows(roster.units, held)]
        unseen |= set(np.setdiff1d(roster.labels[held], learnt).tolist())
    for code, name in enumerate(roster.classes):
        if counts[code] < MIN_PATIENTS_A_CLASS:
            yield (
                f"The class {name} has too few patients to test: {counts[code]}, where "
                f"{MIN_PATIENTS_A_CLASS} independent ones are needed. It gets no figures, and is "
                "left out of the means over classes."
            )
        elif code in unseen:
            where = "one source" if study.protocol.scheme == Scheme.SOURCE else "one fold"
            yield f"All of the class {name} lies in {where}, so it was tested without being learnt."


def _about_patients(study: Study) -> Iterator[str]:
    roster, tested = study.roster, study.folds != NEVER_TESTED
    pairs = np.unique(np.column_stack([roster.patients, roster.labels])[tested], axis=0)
    if mixed := np.count_nonzero(np.bincount(pairs[:, 0]) > 1):
        yield (
            f"Patients whose scans have different labels: {mixed}. They count by frame and by "
            "scan, but have no one truth, so are left out of the figures by patient."
        )


def _about_ties(study: Study) -> Iterator[str]:
    roster = study.roster
    ungrouped = sum(not entry.group for entry in roster.entries)
    if 0 < ungrouped < len(roster.entries):
        yield f"Scans with no group, though others have one: {ungrouped}."
    elif ungrouped and roster.units.max() < roster.patients.max():
        yield (
            "Some patients share a DICOM id, a picture, or an id but for its zeros or punctuation. "
            f"They were kept together, which leaves {roster.units.max() + 1} independent ones."
        )
