"""A fitted decision tree over the features' principal components and their cluster."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from pleura.learning.exhibits import Branch, Scatter, Tree
from pleura.learning.predictors import (
    Array,
    ColumnCoding,
    Contributions,
    Fitted,
    TabularPredictor,
    design_matrix,
)
from pleura.learning.samples import Codes, Probabilities, Samples

LEAF = -1


class Projection(Fitted):
    """Standardisation and PCA as one step, and the cluster centres among the components."""

    centre: Array
    loadings: Array
    cluster_centres: Array

    def components(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """Each row's principal components."""
        return np.einsum("rf,fc->rc", values - self.centre, self.loadings)

    def clusters(self, components: NDArray[np.float64]) -> Codes:
        """The nearest cluster of each row of components."""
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

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        """Children come after their parent, so every walk ends."""
        count = len(self.shares) if self.shares.ndim == 2 else -1
        if any(part.shape != (count,) for part in (self.column, self.limit, self.yes, self.no)):
            raise ValueError("the tree's arrays differ in length")
        inner = np.flatnonzero(self.yes != LEAF)
        children = np.stack([self.yes[inner], self.no[inner]])
        columns = sum(len(coding.fill) for coding in self.clinical) + sum(
            self.projection.cluster_centres.shape
        )
        if not (
            children.dtype.kind == self.column.dtype.kind == "i"
            and ((inner < children) & (children < count)).all()
            and ((self.column[inner] >= 0) & (self.column[inner] < columns)).all()
            and (self.shares >= 0).all()
            and np.allclose(self.shares.sum(axis=1), 1)
        ):
            raise ValueError("the tree's nodes do not fit together")
        return self

    def probabilities(self, samples: Samples) -> Probabilities:
        """A row a sample, and a column a class."""
        *_, leaves = self._walk(samples)
        return self.shares[leaves]

    def contributions(self, samples: Samples, answer: int, rival: int) -> Contributions:
        """Each question's gain goes to its column, or to the features behind that."""
        clinical, projection = sum(len(coding.fill) for coding in self.clinical), self.projection
        margins = self.shares[:, answer] - self.shares[:, rival]
        centred = samples.values - projection.centre
        gains = np.zeros(clinical + len(projection.centre))
        # A cluster is a direction among the components, as a component is among the features.
        directions = np.hstack(
            [projection.loadings, projection.loadings @ projection.cluster_centres.T]
        )
        for parents, children in pairwise(self._walk(samples)):
            for row in np.flatnonzero(parents != children):
                column = self.column[parents[row]]
                gain = margins[children[row]] - margins[parents[row]]
                if column < clinical:
                    gains[column] += gain
                    continue
                side = -1 if children[row] == self.yes[parents[row]] else 1
                pushes = np.maximum(side * centred[row] * directions[:, column - clinical], 0)
                gains[clinical:] += gain * pushes / (pushes.sum() or 1)
        return self.by_input(gains / len(samples), np.arange(len(projection.centre)))

    def _walk(self, samples: Samples) -> Iterator[Codes]:
        """Each row's node, from the root down. A row waits at its leaf."""
        design = tree_columns(samples, self.clinical, self.projection)
        rows, nodes = np.arange(len(design)), np.zeros(len(design), np.intp)
        yield nodes
        while (inner := self.yes[nodes] != LEAF).any():
            under = design[rows, np.where(inner, self.column[nodes], 0)] <= self.limit[nodes]
            nodes = np.where(inner, np.where(under, self.yes[nodes], self.no[nodes]), nodes)
            yield nodes


def tree_columns(
    samples: Samples, codings: tuple[ColumnCoding, ...], projection: Projection
) -> NDArray[np.float32]:
    """Clinical columns, components and clusters, in scikit-learn's precision."""
    parts = [design_matrix(samples, codings, np.arange(0)), projection.columns(samples.values)]
    return np.column_stack(parts).astype(np.float32)


def cluster_plot(tree: TreePredictor, samples: Samples) -> Scatter:
    """The samples on the first two components, with their clusters."""
    components = tree.projection.components(samples.values)
    return Scatter(
        title="Clusters on the first two components, against the labels",
        caption="X-means sees no label. Clusters that follow the scanner or the patient's age, "
        "and not the classes, show what varies most in these films.",
        axes=("Component 1", "Component 2"),
        points=components[:, :2],
        clusters=tree.projection.clusters(components),
    )


def drawn_tree(tree: TreePredictor, classes: Sequence[str]) -> Tree:
    """A question whose branches all end in one class is shown as that answer."""
    # An indicator's question is whether it is at most a half: that is, whether it does not hold.
    questions = [
        f"{coding.name} \N{LESS-THAN OR EQUAL TO} {{}}"
        if category is None
        else f"{coding.name} is not {category}"
        for coding in tree.clinical
        for category in ([None] if coding.categories is None else coding.categories)
    ]
    components, clusters = tree.projection.cluster_centres.T.shape
    measures = [f"component {number + 1}" for number in range(components)]
    questions += [f"{name} \N{LESS-THAN OR EQUAL TO} {{}}" for name in measures]
    questions += [f"not in cluster {number + 1}" for number in range(clusters)]

    def branch(node: int) -> tuple[Branch, set[int]]:
        shares = tree.shares[node]
        answers = {int(np.argmax(shares))}
        if tree.yes[node] != LEAF:
            (yes, after_yes), (no, after_no) = branch(tree.yes[node]), branch(tree.no[node])
            answers = after_yes | after_no
            if len(answers) > 1:
                text = questions[tree.column[node]].replace("{}", f"{tree.limit[node]:.3g}")
                return Branch(f"{text}?", yes, no), answers
        return Branch(f"{classes[min(answers)]} ({shares[min(answers)]:.0%})"), answers

    caption = "Fitted to all training patients, so its percentages are not a test."
    return Tree(title="The decision tree", caption=caption, root=branch(0)[0])
