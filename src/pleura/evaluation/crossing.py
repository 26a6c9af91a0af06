"""Refitting an estimator in each fold, and predicting the rows that it did not see."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from pleura.evaluation.splits import tested_folds, training_rows
from pleura.learning.predictors import Estimator, LearnsInEpochs, RanksFeatures
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.learning.schedule import History
from pleura.runner import Runner


@dataclass(frozen=True)
class HeldOut:
    rows: Codes
    probabilities: Probabilities
    chosen: Counter[int]
    """In how many folds each feature was kept."""
    by_count: Codes | None
    """Predicted labels with 1, 2, ... features, shaped (counts, rows)."""
    histories: list[History]


def cross_predict(
    estimator: Estimator,
    samples: Samples,
    labels: Codes,
    units: Codes,
    folds: Codes,
    runner: Runner,
    description: str = "Testing folds",
    examine: Callable[[int, Estimator, Codes], None] | None = None,
) -> HeldOut:
    """`labels`, `units` and `folds` have a row for each sample. The result's rows rise.

    `examine` is given each fold, its fitted estimator and its training rows, in the fold's thread.
    """
    classes = labels.max() + 1

    def run(fold: int) -> HeldOut:
        held = np.flatnonzero(folds == fold)
        train = training_rows(units, held)
        fitted: Estimator = clone(estimator).fit(samples[train], labels[train], units[train])
        if examine:
            examine(fold, fitted, train)
        tested = samples[held]
        # A class that this fold never saw gets no probability.
        probabilities = np.zeros((len(held), classes))
        probabilities[:, fitted.classes_] = fitted.predict_proba(tested)
        histories = [fitted.history_] if isinstance(fitted, LearnsInEpochs) else []
        if not isinstance(fitted, RanksFeatures):
            return HeldOut(held, probabilities, Counter(), None, histories)
        chosen = Counter(fitted.chosen_.tolist())
        return HeldOut(held, probabilities, chosen, fitted.predict_by_count(tested), histories)

    parts = list(runner.map(run, tested_folds(folds), description))
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows)
    curves = [part.by_count for part in parts if part.by_count is not None]
    return HeldOut(
        rows[order],
        np.concatenate([part.probabilities for part in parts])[order],
        Counter(feature for part in parts for feature in part.chosen),
        np.concatenate(curves, axis=1)[:, order] if curves else None,
        [history for part in parts for history in part.histories],
    )
