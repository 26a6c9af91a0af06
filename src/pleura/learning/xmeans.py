"""X-means: k-means that chooses its number of clusters by the Bayesian information criterion."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from pleura.learning.samples import Codes

Points = NDArray[np.float64]

# A spread this far under the data's own counts as none, so that rounding is never split.
_LEAST_RELATIVE_VARIANCE = 1e-12


def bic(points: Points, labels: Codes) -> float:
    """Of spherical clusters with one shared variance; higher is better. Too few points: -inf."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    (count, dimensions), clusters = points.shape, len(sizes)
    if count <= clusters:
        return -np.inf
    squares = ((points - _means(points, labels)[labels]) ** 2).sum()
    least = max(_LEAST_RELATIVE_VARIANCE * points.var(axis=0).mean(), np.finfo(float).tiny)
    variance = max(squares / (dimensions * (count - clusters)), least)
    likelihood = (
        sizes @ np.log(sizes / count)
        - count * dimensions / 2 * np.log(2 * np.pi * variance)
        - dimensions * (count - clusters) / 2
    )
    return float(likelihood - clusters * (dimensions + 1) / 2 * np.log(count))


class XMeans(ClusterMixin, BaseEstimator):
    """Splits one cluster at a time, then joins them again, and keeps the best BIC on the way.

    Stopping at the first split that does not pay would miss clusters in a ring or a grid, where
    no single cut helps. Joining mends a true cluster that an early cut went through.
    """

    def __init__(
        self, max_clusters: int = 12, *, min_cluster_size: int = 2, random_state: Any = None
    ) -> None:
        self.max_clusters = max_clusters
        self.min_cluster_size = min_cluster_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the clusters of `X`. `y` is ignored."""
        points = validate_data(self, X, dtype=np.float64)
        if self.max_clusters < 1:
            raise ValueError(f"max_clusters must be 1 or more, not {self.max_clusters}.")
        # Several threads would add in an order that varies from run to run.
        with threadpool_limits(1, "openmp"):
            candidates = [
                labels
                for labels in self._partitions(points, check_random_state(self.random_state))
                if np.bincount(labels).min() >= self.min_cluster_size or not labels.any()
            ]
        scores = [bic(points, labels) for labels in candidates]
        self.labels_ = candidates[int(np.argmax(scores))]
        self.cluster_centers_ = _means(points, self.labels_)
        self.n_clusters_ = len(self.cluster_centers_)
        return self

    def predict(self, X: ArrayLike) -> Codes:
        """The nearest cluster of each row."""
        check_is_fitted(self)
        points = validate_data(self, X, dtype=np.float64, reset=False)
        return cdist(points, self.cluster_centers_).argmin(axis=1)

    def _partitions(self, points: Points, random: np.random.RandomState) -> Iterator[Codes]:
        labels = np.zeros(len(points), np.intp)
        yield labels
        for _ in range(self.max_clusters - 1):
            splits = [
                _split(points, labels, cluster, random) for cluster in range(labels.max() + 1)
            ]
            if not (possible := [split for split in splits if split is not None]):
                break
            labels = _settled(points, max(possible, key=lambda split: bic(points, split)))
            yield labels
        while labels.max() > 1:
            labels = _settled(points, _joined(points, labels))
            yield labels


def _means(points: Points, labels: Codes) -> Points:
    return np.stack([points[labels == label].mean(axis=0) for label in np.unique(labels)])


def _split(
    points: Points, labels: Codes, cluster: int, random: np.random.RandomState
) -> Codes | None:
    members = np.flatnonzero(labels == cluster)
    if not np.ptp(points[members], axis=0).any():
        return None
    halves = KMeans(2, n_init=2, random_state=random).fit_predict(points[members])
    split = labels.copy()
    split[members[halves == 1]] = labels.max() + 1
    return split


def _joined(points: Points, labels: Codes) -> Codes:
    """The pair whose joining adds least to the squared error."""
    means, sizes = _means(points, labels), np.bincount(labels)
    costs = cdist(means, means, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    kept, gone = np.unravel_index(costs.argmin(), costs.shape)
    return np.where(labels == gone, kept, labels)


def _settled(points: Points, labels: Codes) -> Codes:
    means = _means(points, labels)
    settled = KMeans(len(means), init=means, n_init=1).fit_predict(points)
    return np.unique(settled, return_inverse=True)[1]
