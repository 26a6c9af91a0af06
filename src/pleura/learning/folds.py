"""Stratified folds that keep each patient whole, for outer and inner splits alike."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pleura.learning.samples import Codes

INNER_FOLDS = 5


def count_by_class(labels: Codes, owners: Codes, classes: int | None = None) -> Codes:
    """How many distinct owners, such as patients, each class has."""
    classes = classes or int(labels.max(initial=0)) + 1
    return np.bincount(np.unique(owners * classes + labels) % classes, minlength=classes)


# A class may miss a fold, since folds are pooled before they are scored. The filter is for the
# whole process, because one around the call is not safe among threads.
warnings.filterwarnings("ignore", "The least populated class", module="sklearn")


def inner_splits(labels: Codes, groups: Codes, seed: int) -> Iterator[tuple[Codes, Codes]]:
    """Training and held rows, for choosing a setting. None if there are too few patients."""
    folds = patient_folds(labels, groups, INNER_FOLDS, seed)
    for fold in np.unique(folds) if folds.any() else ():
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def class_weights(labels: Codes) -> NDArray[np.float64]:
    """Weights with mean 1 under which every class counts equally, as in balanced accuracy."""
    sizes = np.bincount(labels)
    return len(labels) / (np.count_nonzero(sizes) * sizes[labels])


def held_out_weights(labels: Codes, groups: Codes, *, equal: bool = True) -> NDArray[np.float64]:
    """For scoring held-out rows, with the classes `equal` or as common as they are.

    A class of one patient is never learnt while it is held out, so it would only add a fixed loss.
    """
    patients = count_by_class(labels, groups)
    counted = patients > 1 if (patients > 1).any() else patients > 0
    return counted[labels] / (np.bincount(labels)[labels] if equal else 1)


def patient_folds(labels: Codes, groups: Codes, folds: int, seed: int) -> Codes:
    """A fold number for each row. There are fewer folds if no class has `folds` patients."""
    # One row a patient and class, so that folds balance patients rather than frames.
    pairs, pair_of_row = np.unique(np.column_stack([groups, labels]), axis=0, return_inverse=True)
    pair_groups, pair_labels = pairs.T
    folds = min(folds, np.bincount(pair_labels).max())
    fold_of_pair = np.zeros(len(pairs), np.intp)
    if folds > 1:
        from sklearn.model_selection import StratifiedGroupKFold  # Predicting loads this file.

        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        for fold, (_, held) in enumerate(splitter.split(pairs, pair_labels, pair_groups)):
            fold_of_pair[held] = fold
    return fold_of_pair[pair_of_row.ravel()]
