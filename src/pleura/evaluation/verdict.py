"""Whether a model holds on new patients: its metrics there, beside those on its card."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.metrics import Reliability
from pleura.models.card import Figure

# The non-inferiority margin, for a metric that runs up to 1.
MARGIN = 0.1
MOST_REFUSED = 0.1
# How far the calibration error and the coverage may miss before a reader is warned.
MOST_CALIBRATION_ERROR, COVERAGE_SLACK = 0.15, 0.08


class Verdict(StrEnum):
    """The outcome of an external validation, from best to worst."""

    HOLDS = "holds"
    UNCLEAR = "unclear"
    """The patients are too few to tell, or the card has nothing to compare with."""
    NEEDS_ADAPTING = "needs adapting"
    """It still ranks the scans, but its threshold, probabilities or refusals are off."""
    FAILS = "fails"


@dataclass(frozen=True)
class Claim:
    """One question's metrics by scan, here and on the card."""

    question: str
    here: Mapping[str, Estimate]
    card: Mapping[str, Figure]
    miscalibrated: bool
    refused: float

    @property
    def ranking(self) -> str:
        """The metric that no threshold or calibration changes."""
        return "spearman" if "spearman" in self.here or "spearman" in self.card else "auc"

    @property
    def verdict(self) -> Verdict:
        """The outcome. A metric has fallen if the drop exceeds both confidence intervals."""
        if self.ranking not in self.here:
            return Verdict.UNCLEAR
        ranking, chance = self.here[self.ranking], 0.5 if self.ranking == "auc" else 0
        if self._fell(self.ranking) or ranking.value <= chance:
            return Verdict.FAILS
        at_threshold = any(map(self._fell, ("sensitivity", "specificity", "weighted_kappa")))
        if at_threshold or self.miscalibrated or self.refused > MOST_REFUSED:
            return Verdict.NEEDS_ADAPTING
        claimed = self.card.get(self.ranking)
        shown = claimed and ranking.low > max(min(claimed.value - MARGIN, claimed.low), chance)
        return Verdict.HOLDS if shown else Verdict.UNCLEAR

    def _fell(self, metric: str) -> bool:
        if metric not in self.here or metric not in self.card:
            return False
        here, card = self.here[metric], self.card[metric]
        noise = math.hypot(here.high - here.value, card.value - card.low)
        return card.value - here.value > max(noise, MARGIN / 2)


def is_miscalibrated(reliability: Reliability, error_rate: float, patients: int) -> bool:
    """Whether the probabilities or the conformal sets miss by more than sampling error."""
    error, noise = reliability.expected_calibration_error or 0, 1 / math.sqrt(patients)
    shortfall = 1 - error_rate - reliability.coverage
    slack = max(COVERAGE_SLACK, 2 * noise * math.sqrt(error_rate * (1 - error_rate)))
    return error > max(MOST_CALIBRATION_ERROR, 1.5 * noise) or shortfall > slack
