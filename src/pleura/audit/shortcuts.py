"""Shortcut probes: things that tell the class although they are not the disease."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.audit.glance import Glance, even_sample
from pleura.evaluation.protocol import MIN_PATIENTS_A_CLASS
from pleura.evaluation.roster import Roster, text_codes
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes, Floats
from pleura.scans.scan import Modality


@dataclass(frozen=True)
class AuditFinding:
    kind: str
    text: str
    """Names no file and no patient, since it goes in the model card."""
    undermines: bool = False
    figures: Mapping[str, float] = field(default_factory=dict)
    scans: tuple[int, ...] = ()
    """The roster's rows that it concerns."""


# How well something other than the lungs tells the class of patients who were held out.
#
# Each guesser is a matrix that says how much every scan's label counts towards every other's. None
# depends on the labels, so fitting again on hundreds of shuffled labels is one product.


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


MOST_TRIED = 1000
TELLING_AUC = 0.7
TELLING_AUC_OF_ONE_CLASS = 0.85
# Strict, since six shortcuts are tried.
SIGNIFICANT = 0.005
_SURROUNDINGS = {
    Modality.XRAY: "The picture outside the lungs",
    Modality.ULTRASOUND: "The picture outside the fan",
}


@dataclass(frozen=True)
class Shortcut:
    kind: str
    title: str
    guesser: Guesser
    measure: Callable[[Codes], Floats]
    """A row of values for each of the roster's rows that it is given."""
    rows: Codes
    """Those that have such values."""


def picture_shortcuts(roster: Roster, modality: Modality) -> Iterator[Shortcut]:
    if not (glances := roster.glances):
        return
    rows = np.flatnonzero(~roster.external)

    def each(value: Callable[[Glance], object]) -> Callable[[Codes], Floats]:
        return lambda rows: np.array([value(glances[row]) for row in rows], float)

    size = each(lambda glance: (glance.rows, glance.columns))
    yield Shortcut("image_size", "Image size", by_nearness, size, rows)
    aspect = each(lambda glance: [round(glance.columns / glance.rows, 2)])
    yield Shortcut("aspect_ratio", "Aspect ratio", by_nearness, aspect, rows)
    types = kinds([glance.file_type for glance in glances])
    yield Shortcut("file_type", "File type", by_kind, types, rows)
    if any(glance.frame_count > 1 for glance in glances):
        timing = each(lambda glance: (glance.frame_count, round(glance.frame_rate)))
        yield Shortcut("frames", "The count and rate of frames", by_nearness, timing, rows)
    surveyed = rows[[glances[row].surroundings is not None for row in rows.tolist()]]
    title = _SURROUNDINGS.get(modality, "The picture outside the body")
    outside = each(lambda glance: glance.surroundings)
    yield Shortcut("outside_lungs", title, by_pattern, outside, surveyed)


def kinds(names: Sequence[str]) -> Callable[[Codes], Floats]:
    codes = text_codes(names).astype(float)
    return lambda rows: codes[rows, None]


def trial_of(roster: Roster, rows: Codes, seed: int) -> tuple[Codes, Trial] | None:
    """A sample of the rows, from the classes that have enough patients, if two have."""
    digests = [f"{code:012}" for code in roster.contents[rows].tolist()]
    rows = rows[even_sample(roster.labels[rows].tolist(), digests, MOST_TRIED)]
    counts = count_by_class(roster.labels[rows], roster.units[rows], len(roster.classes))
    rows = rows[counts[roster.labels[rows]] >= MIN_PATIENTS_A_CLASS]
    present, labels = np.unique(roster.labels[rows], return_inverse=True)
    return (rows, Trial(labels, roster.units[rows], seed)) if len(present) > 1 else None


def try_shortcut(shortcut: Shortcut, roster: Roster, seed: int) -> AuditFinding:
    kind, title = shortcut.kind, shortcut.title
    if (sampled := trial_of(roster, shortcut.rows, seed)) is None:
        return AuditFinding(kind, f"{title} could not be tried as a shortcut: too few patients.")
    rows, trial = sampled
    values = shortcut.measure(rows)
    if (values == values[0]).all():
        return AuditFinding(kind, f"{title} is the same throughout, so it cannot tell the class.")
    skill = trial.skill(shortcut.guesser, values)
    chance, best = 1 / len(skill.auc_by_class), skill.auc_by_class.max()
    figures = {
        "auc": skill.auc,
        "balanced_accuracy": skill.balanced_accuracy,
        "chance": chance,
        "p_value": skill.p_value,
        "scans": len(rows),
    }
    told = f"AUC {skill.auc:.2f} (chance 0.50), "
    told += f"balanced accuracy {skill.balanced_accuracy:.2f} (chance {chance:.2f})"
    if skill.auc < TELLING_AUC and best < TELLING_AUC_OF_ONE_CLASS:
        return AuditFinding(
            kind, f"{title} alone says little of the class: {told}.", False, figures
        )
    if skill.p_value > SIGNIFICANT:
        text = f"{title} alone gives {told}. With so few patients, that may be luck."
        return AuditFinding(kind, text, False, figures)
    if len(skill.auc_by_class) > 2:
        name = roster.classes[np.unique(roster.labels[rows])[skill.auc_by_class.argmax()]]
        told += f"; for {name}, AUC {best:.2f}"
    text = f"{title} alone predicts the class: {told}. A model may learn that and not the disease."
    return AuditFinding(kind, text, True, figures)


LITTLE_OVERLAP = 0.25
SIGNIFICANT_OVERLAP = 0.02


def source_finding(roster: Roster, seed: int) -> AuditFinding:
    """Holding patients out hides a source that has only one, so the overlap is checked too."""
    names, rows = [entry.source for entry in roster.entries], np.flatnonzero(~roster.external)
    if not any(names):
        return AuditFinding("source", "No 'source' column says where the scans came from.")
    tried = try_shortcut(Shortcut("source", "Source", by_kind, kinds(names), rows), roster, seed)
    apart = _classes_apart(roster, text_codes(names), rows, seed)
    if not apart:
        return tried
    text = " ".join(apart)
    if tried.undermines:
        return replace(tried, text=f"{text} {tried.text}")
    text += " A model may learn the source and not the disease."
    return replace(tried, text=text, undermines=True)


def _classes_apart(roster: Roster, sources: Codes, rows: Codes, seed: int) -> list[str]:
    if len(roster.classes) < 2:
        return []
    overlaps = _overlaps(roster.labels[rows], sources[rows], np.ones(len(rows)))
    told = {
        code: f"The class {roster.classes[code]} shares no source with another class."
        for code in np.flatnonzero(overlaps == 0).tolist()
    }
    if sampled := trial_of(roster, rows, seed):
        rows, trial = sampled
        present = np.unique(sources[rows], return_inverse=True)[1]
        found = np.array([_overlaps(row, present, trial.weights) for row in trial.labellings])
        as_low = (found.min(axis=1)[:, None] <= found[0] + 1e-9).mean(axis=0)
        for code, p_value in zip(np.unique(roster.labels[rows]).tolist(), as_low, strict=True):
            if 0 < overlaps[code] < LITTLE_OVERLAP and p_value <= SIGNIFICANT_OVERLAP:
                told[code] = (
                    f"The sources of the class {roster.classes[code]} overlap with the other "
                    f"classes' by only {overlaps[code]:.0%}."
                )
    return [told[code] for code in sorted(told)]


def _overlaps(labels: Codes, sources: Codes, weights: Floats) -> Floats:
    """For each class, the share that its mix of sources has in common with the rest's."""
    shape = labels.max() + 1, sources.max() + 1
    own = np.bincount(labels * shape[1] + sources, weights, shape[0] * shape[1]).reshape(shape)
    mixes = [table / table.sum(axis=1, keepdims=True) for table in (own, own.sum(axis=0) - own)]
    return np.minimum(*mixes).sum(axis=1)
