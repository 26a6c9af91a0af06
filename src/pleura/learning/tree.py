"""A fitted decision tree over the features' principal components and their cluster."""

import numpy as np
from numpy.typing import NDArray

from pleura.learning.clinical_coding import ColumnCoding, TabularPredictor, design_matrix
from pleura.learning.predictor import Array, Fitted
from pleura.learning.samples import Codes, Probabilities, Samples

LEAF = -1
MAX_DEPTH = 32


class Projection(Fitted):
    """Standardisation and PCA as one step, and the cluster centres among the components."""

    centre: Array
    loadings: Array
    cluster_centres: Array

    def components(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.einsum("rf,fc->rc", values - self.centre, self.loadings)

    def clusters(self, components: NDArray[np.float64]) -> Codes:
        return ((components[:, None] - self.cluster_centres) ** 2).sum(axis=2).argmin(axis=1)

    def columns(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """The components, then an indicator for each cluster."""
        components = self.components(values)
        indicators = self.clusters(components)[:, None] == np.arange(len(self.cluster_centres))
        return np.column_stack([components, indicators])


class TreePredictor(TabularPredictor):
    """Node i goes to `yes[i]` if column `column[i]` is at most `limit[i]`, else to `no[i]`."""

    projection: Projection
    column: Array
    limit: Array
    yes: Array
    no: Array
    shares: Array
    """Each node's class probabilities."""

    def probabilities(self, samples: Samples) -> Probabilities:
        design = tree_columns(samples, self.clinical, self.projection)
        rows, nodes = np.arange(len(design)), np.zeros(len(design), np.intp)
        for _ in range(MAX_DEPTH):
            inner = self.yes[nodes] != LEAF
            if not inner.any():
                return self.shares[nodes]
            under = design[rows, np.where(inner, self.column[nodes], 0)] <= self.limit[nodes]
            nodes = np.where(inner, np.where(under, self.yes[nodes], self.no[nodes]), nodes)
        raise ValueError("the tree does not end")


def tree_columns(
    samples: Samples, codings: tuple[ColumnCoding, ...], projection: Projection
) -> NDArray[np.float32]:
    """Clinical columns, components and clusters, in scikit-learn's precision."""
    parts = [design_matrix(samples, codings, np.arange(0)), projection.columns(samples.values)]
    return np.column_stack(parts).astype(np.float32)
