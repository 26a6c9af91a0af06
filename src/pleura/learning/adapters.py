"""Any classifier as a learner of findings or of a score, and scikit-learn's under Pleura's."""

from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.impute import SimpleImputer

from pleura.errors import UsageError
from pleura.learning.classifier import Classifier
from pleura.learning.kernel_ridge import FindingsRidge, MultipleKernelRidge, ScoreRidge
from pleura.learning.predictors import (
    CombinedPredictor,
    Contributions,
    Estimator,
    TabularPredictor,
    design_matrix,
    fit_codings,
    softmax,
)
from pleura.learning.samples import Codes, Floats, Probabilities, Samples

# A classifier learns a score as this many grades at most, each with enough patients.
MOST_GRADES = 6


def for_findings(estimator: Estimator) -> Any:
    """An estimator whose labels have a column for each finding: 1, 0, or NaN for unknown."""
    if isinstance(estimator, MultipleKernelRidge):
        return FindingsRidge(**estimator.get_params())
    return BinaryRelevance(estimator)


def for_score(estimator: Estimator) -> Any:
    """An estimator whose labels are one column from 0 to 1. It predicts 1 - score and score."""
    if isinstance(estimator, MultipleKernelRidge):
        return ScoreRidge(**estimator.get_params())
    regresses = isinstance(estimator, OnFeatures) and is_regressor(estimator.estimator)
    return estimator if regresses else ExpectedGrade(estimator)


class BinaryRelevance(Classifier):
    """A copy of `estimator` for each finding, fitted to the scans where that finding is known."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, samples: Samples, labels: Floats, groups: Codes) -> Self:
        """A finding that these scans all have, or all lack, is left at even odds."""
        parts = []
        for column in labels.T:
            rows = np.flatnonzero(~np.isnan(column))
            known = samples[rows], column[rows].astype(np.intp), groups[rows]
            learnable = len(np.unique(column[rows])) > 1
            parts.append(clone(self.estimator).fit(*known).predictor_ if learnable else None)
        self.classes_ = np.arange(2 * len(parts))
        self.predictor_ = CombinedPredictor(parts=tuple(parts))
        return self


class ExpectedGrade(Classifier):
    """Classifies a score's grades, and predicts their mean weighted by probability."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, samples: Samples, labels: Floats, groups: Codes) -> Self:
        """A score with many values is cut at its quantiles."""
        values, most = labels[:, 0], np.clip(len(np.unique(groups)) // 6, 2, MOST_GRADES)
        distinct, grades = np.unique(values, return_inverse=True)
        if len(distinct) > most:
            edges = np.quantile(values, np.arange(1, most) / most, method="lower")
            edges = np.minimum(edges, distinct[-2])
            grades = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        part = clone(self.estimator).fit(samples, grades, groups).predictor_
        means = np.bincount(grades, values) / np.bincount(grades)
        self.classes_ = np.arange(2)
        self.predictor_ = CombinedPredictor(parts=(part,), grades=tuple(means.tolist()))
        return self


class OnFeatures(Classifier):
    """A user's scikit-learn estimator, on the clinical values and the recipe's features.

    Gaps are filled with the training mean. A regressor sees a score on its own `scale`.
    """

    def __init__(self, estimator: Any, scale: tuple[float, float] | None = None) -> None:
        self.estimator = estimator
        self.scale = scale

    def fit(self, samples: Samples, labels: Any, groups: Codes) -> Self:
        """A search, such as `GridSearchCV`, that has a splitter by group gets the patients."""
        if samples.pictures is not None:
            raise UsageError("An estimator needs a recipe with features. A network's has none.")
        codings, estimator = fit_codings(samples, groups), clone(self.estimator)
        design = design_matrix(samples, codings, np.arange(samples.values.shape[1]))
        imputer = SimpleImputer(keep_empty_features=True).fit(design)
        if is_regressor(estimator):
            if self.scale is None:
                raise UsageError("A regressor predicts a score. Load the cohort with score=...")
            labels = np.interp(labels[:, 0], (0, 1), self.scale)
        splitter = getattr(estimator, "cv", None)
        takes = (
            "groups" in signature(estimator.fit).parameters or "Group" in type(splitter).__name__
        )
        estimator.fit(imputer.transform(design), labels, **({"groups": groups} if takes else {}))
        self.classes_ = getattr(estimator, "classes_", np.arange(2))
        parts = {"imputer": imputer, "estimator": estimator, "scale": self.scale}
        self.predictor_ = _LivePredictor(clinical=codings, **parts)
        return self


class _LivePredictor(TabularPredictor):
    """It holds a Python object, so it can be tested but not saved."""

    imputer: Any
    estimator: Any
    scale: Any

    def probabilities(self, samples: Samples) -> Probabilities:
        design = design_matrix(samples, self.clinical, np.arange(samples.values.shape[1]))
        design, estimator = self.imputer.transform(design), self.estimator
        if is_regressor(estimator):
            share = (estimator.predict(design).ravel() - self.scale[0]) / np.ptp(self.scale)
            return np.column_stack([1 - share, share])
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(design)
        if hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(design)
            return softmax(scores if scores.ndim == 2 else np.column_stack([0 * scores, scores]))
        return (estimator.predict(design)[:, None] == estimator.classes_).astype(float)

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        raise UsageError("Pleura cannot explain a scikit-learn estimator's answers.")
