"""Chi-square selection and linear discriminant analysis, with clinical columns always kept."""

from typing import Literal, Self

import numpy as np
from sklearn.base import clone

from pleura.learning.chi_square import chi_square_scores
from pleura.learning.classifier import Classifier
from pleura.learning.clinical_coding import design_matrix, fit_codings
from pleura.learning.discriminant import NestedDiscriminant, Priors
from pleura.learning.folds import inner_splits
from pleura.learning.linear import LinearPredictor
from pleura.learning.samples import Codes, Samples


class SelectedLda(Classifier):
    """Keeps the best `features` columns. "auto" picks 1 to `max_features` in inner folds."""

    predictor_: LinearPredictor

    def __init__(
        self,
        features: int | Literal["auto"] = 15,
        *,
        max_features: int = 50,
        bins: int = 10,
        priors: Priors = "equal",
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.max_features = max_features
        self.bins = bins
        self.priors = priors
        self.random_state = random_state

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        count = (
            self._best_count(samples, codes, groups) if self.features == "auto" else self.features
        )
        scores = chi_square_scores(samples.values, codes, self.bins)
        # Rounded, so that features which tie are not ordered by the last digit of a sum.
        self.ranked_ = np.argsort(-scores.round(9), kind="stable")[: max(count, self.max_features)]
        self.chosen_ = self.ranked_[:count]

        codings = fit_codings(samples, groups)
        design = design_matrix(samples, codings, self.ranked_)
        self.discriminant_ = NestedDiscriminant.fit(design, codes, self.priors)
        columns = design.shape[1] - len(self.ranked_) + len(self.chosen_)
        weights, bias = self.discriminant_.linear_form(columns)
        self.predictor_ = LinearPredictor(
            clinical=codings,
            features=self.chosen_,
            centre=self.discriminant_.centre[:columns],
            weights=weights,
            bias=bias,
        )
        return self

    def predict_by_count(self, samples: Samples) -> Codes:
        design = design_matrix(samples, self.predictor_.clinical, self.ranked_)
        clinical_columns = design.shape[1] - len(self.ranked_)
        return self.classes_[self.discriminant_.predict_by_prefix(design)[clinical_columns:]]

    def _best_count(self, samples: Samples, codes: Codes, groups: Codes) -> int:
        """The smallest count with the best balanced accuracy on inner held-out patients."""
        frame_weights = 1 / np.bincount(codes)[codes]
        merit = np.zeros(min(self.max_features, samples.values.shape[1]))
        for train, held in inner_splits(codes, groups, self.random_state):
            inner = clone(self).set_params(features=1)
            inner.fit(samples[train], codes[train], groups[train])
            merit += (inner.predict_by_count(samples[held]) == codes[held]) @ frame_weights[held]
        return int(merit.round(9).argmax()) + 1
