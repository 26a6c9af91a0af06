"""PCA, X-means, and a decision tree tuned in inner patient-level folds."""

from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pleura.learning.classifier import Classifier
from pleura.learning.folds import inner_splits
from pleura.learning.predictors import fit_codings
from pleura.learning.samples import Codes, Samples
from pleura.learning.tree import Projection, TreePredictor, tree_columns
from pleura.learning.xmeans import XMeans

# Simplest first, which wins a tie.
DEPTHS = (2, 3, 4, 6, 8)
LEAF_SIZES = (20, 8, 3)
CRITERIA = ("gini", "entropy")
# A smaller cluster's centre would be close to one patient's own row.
MIN_CLUSTER_SIZE = 5


class ClusteredTree(Classifier):
    """A decision tree over the features' principal components and their cluster."""

    predictor_: TreePredictor

    def __init__(
        self,
        components: int = 10,
        *,
        max_clusters: int = 8,
        random_state: int = 0,
    ) -> None:
        self.components = components
        self.max_clusters = max_clusters
        self.random_state = random_state

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        """Learn from these rows. Any inner split keeps `groups` whole."""
        self.classes_, codes = np.unique(labels, return_inverse=True)
        codings, projection = fit_codings(samples, groups), self._project(samples.values)
        design = tree_columns(samples, codings, projection)
        self.best_params_ = self._tune(design, codes, groups)
        tree = self._tree(self.best_params_).fit(design, codes).tree_
        # One more film of each class in every leaf, so that a small leaf is never certain.
        counts = tree.value[:, 0] * tree.n_node_samples[:, None] + 1
        self.predictor_ = TreePredictor(
            clinical=codings,
            projection=projection,
            column=tree.feature.copy(),
            limit=tree.threshold.copy(),
            yes=tree.children_left.copy(),
            no=tree.children_right.copy(),
            shares=counts / counts.sum(axis=1, keepdims=True),
        )
        return self

    def _project(self, values: NDArray[np.float32]) -> Projection:
        scaler = StandardScaler()
        standard = scaler.fit_transform(values.astype(np.float64))
        pca = PCA(min(self.components, *standard.shape), svd_solver="full")
        clusters = XMeans(
            self.max_clusters, min_cluster_size=MIN_CLUSTER_SIZE, random_state=self.random_state
        ).fit(pca.fit_transform(standard))
        return Projection(
            centre=scaler.mean_,
            loadings=(pca.components_ / scaler.scale_).T,
            cluster_centres=clusters.cluster_centers_,
        )

    def _tune(self, design: NDArray[np.float32], codes: Codes, groups: Codes) -> dict[str, Any]:
        """The settings with the best balanced accuracy on inner held-out patients."""
        names = ("max_depth", "min_samples_leaf", "criterion")
        grid = [
            dict(zip(names, values, strict=True))
            for values in product(DEPTHS, LEAF_SIZES, CRITERIA)
        ]
        weights, merit = 1 / np.bincount(codes)[codes], np.zeros(len(grid))
        for train, held in inner_splits(codes, groups, self.random_state):
            for index, settings in enumerate(grid):
                tree = self._tree(settings).fit(design[train], codes[train])
                merit[index] += (tree.predict(design[held]) == codes[held]) @ weights[held]
        return grid[int(merit.round(9).argmax())]

    def _tree(self, settings: dict[str, Any]) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(
            class_weight="balanced", random_state=self.random_state, **settings
        )
