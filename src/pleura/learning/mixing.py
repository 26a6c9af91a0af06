"""Choosing how much each source of evidence counts, in inner folds of patients."""

from itertools import product

import numpy as np
from scipy.special import log_softmax, softmax

from pleura.learning.folds import held_out_weights, inner_splits
from pleura.learning.ridge import Matrix, held_out_scores
from pleura.learning.samples import Codes

# The heaviest leave little but the gap between the class means, which is all that a few patients
# can show of a weak signal.
PENALTIES = (0.06, 0.25, 1.0, 4.0, 16.0, 64.0)
# Of the logits, from next to no signal to next to no mistakes.
SPREADS = np.geomspace(1 / 32, 8, 17)
# Choosing takes time with the cube of this.
MOST_SCANS = 1_200
# Scores that differ by less are rounding.
_LEAST_SPREAD = 1e-3


def choose_mix(
    design: Matrix, sources: Codes, labels: Codes, groups: Codes, seed: int
) -> tuple[Matrix, float]:
    """Each source's share of the whole, and the penalty. `design` has a row a scan.

    Every set of sources is tried with every penalty. The result is their mean by held-out
    likelihood, since among a few patients the single best is mostly luck.
    """
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(len(labels))[:MOST_SCANS])
    design, labels, groups = design[rows], labels[rows], groups[rows]
    splits = list(inner_splits(labels, groups, seed))
    parts = (design[:, sources == source] for source in range(sources.max() + 1))
    kernels = np.stack([part @ part.T for part in parts])
    subsets = np.array(list(product((0, 1), repeat=len(kernels)))[1:], np.float32)
    empty = ~kernels.any(axis=(1, 2))
    if not empty.all():  # Such as a clinical column that is the same for everyone.
        subsets = subsets[~subsets[:, empty].any(axis=1)]
    mixes = subsets / subsets.sum(axis=1, keepdims=True)
    weights = held_out_weights(labels, groups)
    losses = np.zeros((len(mixes), len(PENALTIES)))
    for row, mix in enumerate(mixes):
        kernel = np.tensordot(mix, kernels, 1)
        for column, penalty in enumerate(PENALTIES):
            scores = held_out_scores(kernel, labels, splits, penalty)
            losses[row, column] = _sharpened(scores, labels, weights)[1].min()
    belief = _belief(losses, groups)
    return belief.sum(axis=1) @ mixes, float(np.exp(belief.sum(axis=0) @ np.log(PENALTIES)))


def choose_sharpness(scores: Matrix, labels: Codes, weights: Matrix, groups: Codes) -> float:
    """The factor that turns held-out scores into logits: likewise a mean by likelihood."""
    factors, losses = _sharpened(scores, labels, weights)
    return float(_belief(losses, groups) @ factors)


def _sharpened(scores: Matrix, labels: Codes, weights: Matrix) -> tuple[Matrix, Matrix]:
    """Factors to try on the scores, and the loss with each."""
    factors = SPREADS / max(float(scores.std()), _LEAST_SPREAD)
    logs = log_softmax(factors[:, None, None] * scores, axis=2)
    return factors, np.average(-logs[:, np.arange(len(labels)), labels], axis=1, weights=weights)


def _belief(losses: Matrix, groups: Codes) -> Matrix:
    """How likely each choice is, with each patient as one piece of evidence."""
    return softmax(-losses * len(np.unique(groups)))
