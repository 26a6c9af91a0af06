"""Logistic regression on every feature and clinical column."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from pleura.learning.classifier import Classifier
from pleura.learning.discriminant import Priors
from pleura.learning.predictors import LinearPredictor, design_matrix, fit_codings
from pleura.learning.samples import Codes, Samples


class Logistic(Classifier):
    """`penalty` is the L2 weight on standardised columns."""

    predictor_: LinearPredictor

    def __init__(self, penalty: float = 1.0, *, priors: Priors = "equal") -> None:
        self.penalty = penalty
        self.priors = priors

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        """Learn from these rows. Any inner split keeps `groups` whole."""
        codings, features = fit_codings(samples, groups), np.arange(samples.values.shape[1])
        design = design_matrix(samples, codings, features)
        scaler = StandardScaler().fit(design)
        weighting = "balanced" if self.priors == "equal" else None
        regression = LogisticRegression(class_weight=weighting, max_iter=2000)
        # Heavier rows are a lighter penalty, whichever name scikit-learn gives that (C or alpha).
        regression.fit(scaler.transform(design), labels, np.full(len(labels), 1 / self.penalty))
        weights, bias = unscaled_weights(regression, scaler)
        self.classes_ = regression.classes_
        self.predictor_ = LinearPredictor(
            clinical=codings, features=features, centre=scaler.mean_, weights=weights, bias=bias
        )
        return self


def unscaled_weights(fitted: Any, scaler: StandardScaler) -> tuple[NDArray[Any], NDArray[Any]]:
    """A linear model's weights (columns, classes) and bias, for values that are only centred."""
    weights, bias = (fitted.coef_ / scaler.scale_).T, fitted.intercept_
    if len(bias) == 1:  # Of two classes, scikit-learn scores the second against a first of 0.
        return np.pad(weights, [(0, 0), (1, 0)]), np.pad(bias, (1, 0))
    return weights, bias
