"""Which scans to label next, and which labels to look at again. `features` has a row a scan."""

import numpy as np
from numpy.typing import NDArray

from pleura.learning.folds import class_weights, count_by_class, patient_folds
from pleura.learning.ridge import Matrix, Ridge
from pleura.learning.samples import Codes

FOLDS, PENALTY = 10, 1.0
# Of outputs that are fitted to 0 and 1, and of a score's whole scale.
DOUBTED_MARGIN, DOUBTED_ERROR = 0.4, 0.5
# So that time and memory do not grow with the square of the scans.
MOST_COVERED = 2_000


def informative_order(features: Matrix, labelled: NDArray[np.bool_]) -> Codes:
    """The unlabelled rows, by greedy facility location on cosine similarity.

    Each is the one that most raises all rows' similarity to their nearest labelled row.
    """
    unit = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
    covered = np.random.default_rng(0).permutation(len(unit))[:MOST_COVERED]
    similarity = unit[covered] @ unit.T
    nearest = similarity[:, labelled].max(axis=1, initial=-1)

    def gain(rows: NDArray[np.bool_] | slice) -> Matrix:
        return (similarity[rows] - nearest[rows, None]).clip(0).sum(axis=0, dtype=float)

    gains, order = np.where(labelled, -np.inf, gain(slice(None))), []
    for _ in range(np.count_nonzero(~labelled)):
        order.append(best := gains.argmax())
        nearer = similarity[:, best] > nearest
        gains -= gain(nearer)
        nearest[nearer] = similarity[nearer, best]
        gains += gain(nearer)
        gains[best] = -np.inf
    return np.array(order, np.intp)


def label_doubts(features: Matrix, labels: Codes, patients: Codes, *, graded: bool) -> Matrix:
    """Above 0 for each label that a ridge regression on other patients contradicts, and how much.

    `labels` are classes or, if `graded`, the grades of a score.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    folds, own = patient_folds(codes, patients, FOLDS, 0), np.eye(len(classes), dtype=bool)[codes]
    if len(classes) < 2 or not folds.any():
        return np.zeros(len(labels))
    targets = (labels[:, None] - classes[0]) / np.ptp(classes) if graded else own
    targets = targets - (0.5 if graded else 1 / len(classes))
    ridge, predicted = Ridge.of(features), np.zeros_like(targets)
    for fold in np.unique(folds):
        rows, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        # Classes count equally, or a rare one would be doubted for being rare.
        weights = class_weights(codes[rows])
        predicted[held] = ridge.predict(held, rows, targets[rows], weights, PENALTY)
    if graded:
        return abs(predicted - targets)[:, 0] - DOUBTED_ERROR
    margin = np.where(own, -np.inf, predicted).max(axis=1) - predicted[own]
    # A class of one patient is never learnt while that patient is held out.
    return np.where(count_by_class(codes, patients)[codes] > 1, margin - DOUBTED_MARGIN, 0)
