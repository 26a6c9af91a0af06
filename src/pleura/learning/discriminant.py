"""Chi-square selection and linear discriminant analysis, with clinical columns always kept."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import solve_triangular
from sklearn.base import clone

from pleura.imaging.jit import compiled
from pleura.learning.classifier import Classifier
from pleura.learning.folds import inner_splits
from pleura.learning.predictors import LinearPredictor, design_matrix, fit_codings
from pleura.learning.samples import Codes, Floats, Samples

# So many columns at a time stay in the processor's cache while they are sorted and counted.
_BLOCK = 128


def chi_square_scores(
    values: NDArray[np.float32], labels: Codes, bins: int = 10
) -> NDArray[np.float64]:
    """-ln p for each column of `values` (rows, features): higher depends more on the class.

    Bins hold equal counts. Equal values share a bin, so a constant column scores 0.
    """
    _, codes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    last_of_bin = np.ceil(np.arange(1, bins) * len(values) / bins).astype(int) - 1
    statistic = np.empty(values.shape[1])
    filled_bins = np.empty(values.shape[1], np.intp)
    by_class = np.argsort(codes, kind="stable")
    for start in range(0, values.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        columns = np.ascontiguousarray(values[by_class, block].T, np.float32)
        edges = np.ascontiguousarray(np.sort(columns)[:, last_of_bin])
        _test_independence(columns, edges, class_sizes, statistic[block], filled_bins[block])
    return -_log_survival(statistic, (filled_bins - 1) * (len(class_sizes) - 1))


@compiled
def _test_independence(
    columns: NDArray[np.float32],
    edges: NDArray[np.float32],
    class_sizes: Codes,
    statistic: NDArray[np.float64],
    filled_bins: Codes,
) -> None:
    """Each of `columns` lists its values class by class. A bin ends at its edge, inclusive."""
    total = columns.shape[1]
    below = np.zeros(len(class_sizes), np.intp)
    observed = np.zeros(len(class_sizes), np.intp)
    for feature in range(len(columns)):
        below[:] = 0
        ratio_sum = 0.0
        filled_bins[feature] = 0
        for bin_index in range(edges.shape[1] + 1):
            edge = edges[feature, bin_index] if bin_index < edges.shape[1] else np.float32(np.inf)
            start = in_bin = 0
            for code in range(len(class_sizes)):
                members = columns[feature, start : start + class_sizes[code]]
                count = np.int32(0)
                for index in range(len(members)):
                    count = np.int32(count + np.int32(members[index] <= edge))
                observed[code] = count - below[code]
                below[code] = count
                in_bin += observed[code]
                start += class_sizes[code]
            if in_bin:
                filled_bins[feature] += 1
                for code in range(len(class_sizes)):
                    ratio_sum += observed[code] ** 2 / (in_bin * class_sizes[code])
        statistic[feature] = max(total * (ratio_sum - 1), 0.0)


def _log_survival(statistic: NDArray[np.float64], freedom: Codes) -> NDArray[np.float64]:
    shape, point = freedom / 2, statistic / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = np.log(special.gammaincc(shape, point))
        # Where p underflows, strong features would all tie. The tail's asymptote orders them.
        tail = shape * np.log(point) - point - special.gammaln(shape) - np.log(point - shape + 1)
    return np.where(freedom > 0, np.where(exact > -700, exact, tail), 0.0)


Priors = Literal["equal", "empirical"]

# Added to the covariance of standardised columns, since the three ages are exactly collinear
# and some texture features are copies of others.
RIDGE = 1e-6


@dataclass(frozen=True)
class NestedDiscriminant:
    """The Cholesky factor of a covariance's leading block is the leading block of its factor.

    So whitened column k depends on columns 0 to k alone, and a running sum over the whitened
    columns gives the discriminant of every prefix.
    """

    centre: Floats
    whitening: Floats
    """(columns, columns), upper triangular."""
    class_means: Floats
    """(columns, classes), whitened."""
    log_priors: Floats

    @classmethod
    def fit(cls, design: Floats, codes: Codes, priors: Priors) -> Self:
        """`codes` number the classes from 0, with none absent."""
        sizes = np.bincount(codes)
        centre, spread = design.mean(axis=0), design.std(axis=0)
        # A column that never varied must carry no weight, whatever a new scan holds there.
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=np.ptp(design, axis=0) > 0)
        standard = (design - centre) * scale
        means = np.stack([standard[codes == code].mean(axis=0) for code in range(len(sizes))])
        within = standard - means[codes]
        covariance = within.T @ within / len(design)
        factor = np.linalg.cholesky(covariance + RIDGE * np.eye(len(scale)))
        inverse = solve_triangular(factor, np.eye(len(scale)), lower=True).T
        shares = (
            sizes / sizes.sum() if priors == "empirical" else np.full(len(sizes), 1 / len(sizes))
        )
        return cls(centre, scale[:, None] * inverse, (means @ inverse).T, np.log(shares))

    def linear_form(self, columns: int) -> tuple[Floats, Floats]:
        """Weights (columns, classes) and bias for centred values of the first `columns`."""
        means = self.class_means[:columns]
        weights = self.whitening[:columns, :columns] @ means
        return weights, self.log_priors - 0.5 * (means**2).sum(axis=0)

    def predict_by_prefix(self, design: Floats) -> Codes:
        """Class codes shaped (columns, rows): row k uses columns 0 to k."""
        whitened = (design - self.centre) @ self.whitening
        means = self.class_means[:, None]
        steps = (whitened.T[:, :, None] - 0.5 * means) * means
        return (steps.cumsum(axis=0) + self.log_priors).argmax(axis=2)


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
        """Learn from these rows. Any inner split keeps `groups` whole."""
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
        """Predicted labels, shaped (counts, rows), with 1, 2, ... of the best features."""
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
