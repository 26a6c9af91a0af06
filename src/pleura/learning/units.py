"""Counting and dealing units: patients, or larger groups. Predicting loads this, so no sklearn."""

import numpy as np

from pleura.learning.samples import Codes

FOLDS = 5


def count_by_class(labels: Codes, owners: Codes, classes: int | None = None) -> Codes:
    """How many distinct owners, such as patients, each class has."""
    classes = classes or int(labels.max(initial=0)) + 1
    return np.bincount(np.unique(owners * classes + labels) % classes, minlength=classes)


def dealt_folds(units: Codes, random: np.random.Generator) -> Codes:
    """A fold number for each row, with each unit whole and no regard to class."""
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    return random.permutation(len(distinct))[unit_of_row] % FOLDS
