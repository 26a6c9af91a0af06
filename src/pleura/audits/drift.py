"""Drift: how a clinic's unlabelled scans, and a model's answers for them, differ from training."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import stats

from pleura.cohorts.cohort import Cohort, Entry
from pleura.errors import ScanError, parts_of
from pleura.extraction.extractor import Extractor, each_scan
from pleura.learning.design import CLIP
from pleura.learning.predictors import QuadraticPredictor
from pleura.learning.samples import Floats
from pleura.models.card import DECILES
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status
from pleura.runner import Runner
from pleura.scans.scan import Modality

ALPHA = 0.01
# A difference is drift only if it is this large too, since many scans make any gap significant.
LEAST_GAP = 0.15
# The out-of-distribution limits are set so that no more of a training site's scans are unusual.
USUALLY_UNUSUAL = 0.05
# The card's probabilities are from the folds' models, whose calibration differs a little.
SLACK = 0.02
FEATURES_NAMED = 5


@dataclass(frozen=True)
class Shift:
    """One quantity, here and in the training site's out-of-fold predictions."""

    name: str
    here: float
    training: float | None
    """None if the card does not say."""
    drifted: bool = False


@dataclass(frozen=True)
class Drift:
    """A model's answers for some scans, beside its card."""

    model: Model
    cohort: Cohort
    answers: list[Prediction]
    standardised: Floats | None
    """The mean of each feature here, in training standard deviations from the training mean."""

    @cached_property
    def read(self) -> list[Prediction]:
        """The answers for the scans that could be read."""
        return [answer for answer in self.answers if answer.status != Status.ERROR]

    @cached_property
    def shares(self) -> list[Shift]:
        """The shares of scans that are refused, unusual and uncertain. Only a rise is drift."""
        card, statuses = self.model.card, Counter(answer.status for answer in self.read)
        refused = (finding.reliability["refused"] for finding in card.findings.values())
        known = card.reliability or {"refused": max(refused, default=0)}
        counts = {
            "refused": (statuses[Status.REFUSED], known.get("refused")),
            "unusual": (sum(answer.unusual for answer in self.read), USUALLY_UNUSUAL),
            "uncertain": (statuses[Status.UNCERTAIN], known.get("uncertain")),
        }
        total, shifts = max(len(self.read), 1), []
        for name, (count, usual) in counts.items():
            rose = usual is not None and count / total > usual + LEAST_GAP / 2
            clear = rose and stats.binom.sf(count - 1, total, usual) < ALPHA
            shifts.append(Shift(name, count / total, usual, bool(clear)))
        return shifts

    @cached_property
    def scores(self) -> list[Shift]:
        """The median of each probability or of the score, with a Kolmogorov-Smirnov test."""
        card, answered = self.model.card, [one for one in self.read if one.prediction is not None]
        known = dict(card.deciles)
        for finding in card.findings.values():
            known |= finding.deciles
        shifts = []
        for name in (self.model.classes or ["score"]) if answered else ():
            values = np.array([one.probabilities.get(name, one.prediction) for one in answered])
            if not (deciles := known.get(name)):
                shifts.append(Shift(name, float(np.median(values)), None))
                continue
            under = (values[:, None] < np.subtract(deciles, SLACK)).mean(axis=0)
            up_to = (values[:, None] <= np.add(deciles, SLACK)).mean(axis=0)
            gap = np.maximum(under - DECILES, DECILES - up_to).max()
            trained = sum(count.patients for count in card.training.values())
            size = max(round(1 / (1 / len(values) + 1 / trained)), 1)
            drifted = gap > LEAST_GAP and stats.kstwo.sf(gap, size) < ALPHA
            shifts.append(Shift(name, float(np.median(values)), deciles[4], bool(drifted)))
        return shifts

    @cached_property
    def features(self) -> dict[str, float]:
        """What differs most about the scans, in words, with its size in standard deviations."""
        if self.standardised is None:
            return {}
        recipe, squares = self.model.recipe, defaultdict(list)
        for name, shift in zip(recipe.feature_names(), self.standardised, strict=True):
            squares[recipe.in_words(name)].append(shift**2)
        noise = 1 / len(self.read)  # The variance of a standardised mean, without any drift.
        sizes = {
            words: float(np.sqrt(max(np.mean(own) - noise, 0))) for words, own in squares.items()
        }
        return dict(Counter(sizes).most_common(FEATURES_NAMED))

    @cached_property
    def refusals(self) -> dict[str, int]:
        """How many scans got no answer, by the code of the reason."""
        unanswered = (one for one in self.answers if one.prediction is None)
        codes = (parts_of(one.reason)[0].code or one.status.value for one in unanswered)
        return dict(Counter(codes).most_common())

    @property
    def drifted(self) -> Sequence[Shift]:
        """The shares and scores that have clearly moved."""
        return [shift for shift in (*self.shares, *self.scores) if shift.drifted]


def measure_drift(model: Model, cohort: Cohort, runner: Runner, stated: Modality | None) -> Drift:
    """Classify every scan, keeping only the running mean of its features."""
    work = partial(_answer, model.portable(), Extractor(model.recipe, model.modality, stated))
    outcomes = each_scan(partial(work, runner.cache), cohort.entries, runner, "Classifying scans")
    answers, total, count = [], np.zeros(len(model.recipe.feature_names())), 0
    for entry, outcome in zip(cohort, outcomes, strict=True):
        if isinstance(outcome, ScanError):
            outcome = Prediction.unanswered(entry, outcome), None
        answers.append(outcome[0])
        if outcome[1] is not None:
            total, count = total + outcome[1], count + 1
    return Drift(model, cohort, answers, total / count if count else None)


def _answer(
    model: Model, extractor: Extractor, cached: bool, entry: Entry
) -> tuple[Prediction, Floats | None]:
    answer, data = model.answer(entry, extractor.plain(entry, cached))
    if not isinstance(predictor := model.classifier.predictor, QuadraticPredictor):
        return answer, None
    spread = np.where(predictor.reach > 0, predictor.reach / CLIP, np.inf)
    standardised = predictor.centred(data.samples).mean(axis=0) / spread
    return answer, standardised[-len(predictor.features) :]
