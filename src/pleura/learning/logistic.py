"""Logistic regression on every feature and clinical column."""

from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from pleura.learning.classifier import Classifier
from pleura.learning.clinical_coding import design_matrix, fit_codings
from pleura.learning.discriminant import Priors
from pleura.learning.linear import LinearPredictor
from pleura.learning.samples import Codes, Samples


class Logistic(Classifier):
    """`penalty` is the L2 weight on standardised columns: scikit-learn's 1 / C."""

    def __init__(self, penalty: float = 1.0, *, priors: Priors = "equal") -> None:
        self.penalty = penalty
        self.priors = priors

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        codings, features = fit_codings(samples, groups), np.arange(samples.values.shape[1])
        design = design_matrix(samples, codings, features)
        scaler = StandardScaler().fit(design)
        weighting = "balanced" if self.priors == "equal" else None
        regression = LogisticRegression(C=1 / self.penalty, class_weight=weighting, max_iter=2000)
        regression.fit(scaler.transform(design), labels)
        weights, bias = (regression.coef_ / scaler.scale_).T, regression.intercept_
        if len(bias) == 1:  # Of two classes, scikit-learn scores the second against a first of 0.
            weights, bias = np.pad(weights, [(0, 0), (1, 0)]), np.pad(bias, (1, 0))
        self.classes_ = regression.classes_
        self.predictor_ = LinearPredictor(
            clinical=codings, features=features, centre=scaler.mean_, weights=weights, bias=bias
        )
        return self
