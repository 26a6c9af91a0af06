"""What a report shows of a fitted tree."""

from collections.abc import Sequence

import numpy as np

from pleura.learning.exhibits import Branch, Scatter, Tree
from pleura.learning.samples import Samples
from pleura.learning.tree import LEAF, TreePredictor


def cluster_plot(tree: TreePredictor, samples: Samples) -> Scatter:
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
