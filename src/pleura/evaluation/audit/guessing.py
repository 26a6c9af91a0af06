"""How well something other than the lungs tells the class of patients who were held out.

Each guesser is a matrix that says how much every scan's label counts towards every other's. None
depends on the labels, so fitting again on hundreds of shuffled labels is one product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.learning.samples import Codes, Floats

Guesser = Callable[[Floats, Floats], Floats]
"""From the held rows and the training rows, a weight for each pair of them."""

FOLDS = 10
SHUFFLES = 499
_SHUFFLES_AT_ONCE = 25
_PLAINLY_CHANCE = 10
_BANDWIDTH = 0.08
_RIDGE = 0.3


def by_kind(held: Floats, known: Floats) -> Floats:
    """Scans of the same kind vote."""
    return (held[:, None, 0] == known[None, :, 0]).astype(float)


def by_nearness(held: Floats, known: Floats) -> Floats:
    """Scans vote by how near they are in rank, so neither units nor outliers matter."""
    squares = np.zeros((len(held), len(known)))
    for asked, column in zip(held.T, known.T, strict=True):
        order = np.sort(column)
        first, second = (
            (order.searchsorted(values) + order.searchsorted(values, "right")) / (2 * len(order))
            for values in (asked, column)
        )
        squares += (first[:, None] - second) ** 2
    return np.exp(-squares / (2 * _BANDWIDTH**2))


def by_pattern(held: Floats, known: Floats) -> Floats:
    """A ridge discriminant on the columns that most scans have. A gap counts as the mean."""
    usual = np.isnan(known).mean(axis=0) < 0.5
    centre, spread = np.nanmean(known[:, usual], axis=0), np.nanstd(known[:, usual], axis=0)
    # The floor keeps a border that is black in every scan from being blown up into a signal.
    held, known = (
        np.nan_to_num((rows[:, usual] - centre) / (spread + 0.01)) for rows in (held, known)
    )
    scatter = known.T @ known / len(known) + _RIDGE * np.eye(len(centre))
    return held @ np.linalg.solve(scatter, known.T)


@dataclass(frozen=True)
class Skill:
    balanced_accuracy: float
    auc_by_class: Floats
    p_value: float
    """How often shuffled labels gave as high an AUC."""

    @property
    def auc(self) -> float:
        return float(self.auc_by_class.mean())


@dataclass(frozen=True)
class Trial:
    """Scans whose labels run from 0 with no gap. Each unit counts once in each of its classes."""

    labels: Codes
    units: Codes
    seed: int

    @cached_property
    def weights(self) -> Floats:
        return 1 / np.bincount(self._cases)[self._cases]

    @cached_property
    def labellings(self) -> NDArray[np.intp]:
        """The true labels, then a row for each shuffle of them among the units."""
        true = np.zeros(self._cases.max() + 1, np.intp)
        true[self._cases] = self.labels
        shuffled = np.random.default_rng(self.seed).permuted(np.tile(true, (SHUFFLES, 1)), axis=1)
        return np.vstack([true, shuffled])[:, self._cases]

    def skill(self, guesser: Guesser, values: Floats) -> Skill:
        votes = [guesser(values[held], values[~held]) for held in self._held]
        truth = self._memberships(self.labellings[:1])
        scores = self._scores(votes, truth)[0]
        best = scores == scores.max(axis=0)
        recalls = (best / best.sum(axis=0) * truth[0]).sum(axis=1) / truth[0].sum(axis=1)
        by_class = _aucs(scores, truth[0], self.weights)
        as_high = tried = 0
        for start in range(1, SHUFFLES + 1, _SHUFFLES_AT_ONCE):
            members = self._memberships(self.labellings[start : start + _SHUFFLES_AT_ONCE])
            aucs = _aucs(self._scores(votes, members), members, self.weights).mean(axis=1)
            as_high += int((aucs >= by_class.mean() - 1e-9).sum())
            tried += len(aucs)
            if as_high >= _PLAINLY_CHANCE:
                break
        return Skill(float(recalls.mean()), by_class, (1 + as_high) / (1 + tried))

    @cached_property
    def _cases(self) -> Codes:
        return np.unique(self.units * (self.labels.max() + 1) + self.labels, return_inverse=True)[1]

    @cached_property
    def _held(self) -> list[NDArray[np.bool_]]:
        """Folds that ignore the labels, or they would favour the true ones over the shuffles."""
        units = np.unique(self.units, return_inverse=True)[1]
        folds = np.random.default_rng(self.seed).permutation(units.max() + 1)[units] % FOLDS
        return [folds == fold for fold in np.unique(folds)]

    def _memberships(self, labellings: NDArray[np.intp]) -> Floats:
        """Each scan's weight, by labelling, class and scan."""
        return (labellings[:, None] == np.arange(self.labels.max() + 1)[:, None]) * self.weights

    def _scores(self, votes: list[Floats], members: Floats) -> Floats:
        """A class's mean vote above the mean over classes, so a common class has no head start."""
        scores = np.zeros(members.shape)
        for held, vote in zip(self._held, votes, strict=True):
            known = members[..., ~held]
            shares = known / known.sum(axis=-1, keepdims=True).clip(1e-9)
            means = (shares.reshape(-1, shares.shape[-1]) @ vote.T).reshape(*known.shape[:2], -1)
            if vote.min() >= 0:
                means /= means.sum(axis=1, keepdims=True).clip(1e-9)
            scores[..., held] = means - means.mean(axis=1, keepdims=True)
        return scores.round(9)


def _aucs(scores: Floats, members: Floats, weights: Floats) -> Floats:
    """Each class against the rest, along the last axis, with weights and half marks for ties."""
    order = np.argsort(scores, axis=-1)
    ranked, inside = (np.take_along_axis(values, order, -1) for values in (scores, members))
    outside = weights[order] - inside
    below = outside.cumsum(axis=-1)
    steps = np.diff(ranked, axis=-1, prepend=-np.inf, append=np.inf) > 0
    before = np.maximum.accumulate(np.where(steps[..., :-1], below - outside, 0), axis=-1)
    through = np.minimum.accumulate(np.where(steps[..., 1:], below, np.inf)[..., ::-1], axis=-1)
    wins = (inside * (before + through[..., ::-1]) / 2).sum(axis=-1)
    return wins / (inside.sum(axis=-1) * outside.sum(axis=-1))
