"""Diagnostic accuracy as a clinical paper reports it, for one class against the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri
from sklearn.metrics import average_precision_score, roc_curve

from pleura.evaluation.bootstrap import Draws, Estimate, mean_draws, two_by_two_draws
from pleura.evaluation.metrics import Metrics
from pleura.learning.samples import Floats

AIMS = (0.8, 0.9, 0.95)
CLIP = 1e-6
"""Probabilities are kept this far from 0 and 1 before their logit is taken."""
_AS_INFINITE = 1e9


@dataclass(frozen=True)
class OperatingPoint:
    """The answers that a threshold gives: positive where the probability is over it."""

    aim: str
    threshold: float | None
    """None for the model's own answers."""
    draws: dict[str, Draws]

    def estimates(self, prevalence: float | None = None) -> dict[str, Estimate]:
        """Sensitivity, specificity, predictive values and likelihood ratios."""
        found = {name: draws.estimate for name, draws in self.draws.items()}
        sensitivity, specificity = self.draws["sensitivity"], self.draws["specificity"]
        pairs = list(zip(sensitivity.parts, specificity.parts, strict=True))
        positive = Draws(*(tpr / np.maximum(1 - tnr, 1e-18) for tpr, tnr in pairs))
        value, upper, lower = ((1 - tpr) / np.maximum(tnr, 1e-18) for tpr, tnr in pairs)
        negative = Draws(value, lower, upper)
        ratios = {"ppv": ("lr_positive", positive), "npv": ("lr_negative", negative)}
        for predictive, (name, draws) in ratios.items():
            if predictive not in found:  # That answer was never given.
                continue
            ends = np.array([(one := draws.estimate).value, one.low, one.high])
            found[name] = Estimate(*np.where(ends < _AS_INFINITE, ends, np.inf).tolist())
            if prevalence:
                ill = ends * prevalence / (ends * prevalence + 1 - prevalence)
                right = ill if predictive == "ppv" else 1 - ill[[0, 2, 1]]
                found[f"{predictive}_at_prevalence"] = Estimate(*right.tolist())
        return found


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """The diagnostic accuracy for one class. Rows are not weighted by class."""

    metrics: Metrics
    code: int

    @classmethod
    def each(cls, metrics: Metrics) -> list["Diagnostic"]:
        """One for the positive class, or else for each class that has enough patients."""
        positive = metrics.question.positive
        return [cls(metrics, code) for code in metrics.by_class if positive in (None, code)]

    @property
    def name(self) -> str:
        """The class or finding."""
        return self.metrics.question.classes[self.code]

    @property
    def cases(self) -> NDArray[np.bool_]:
        """Whether each row is truly of the class."""
        return self.metrics.scores.labels == self.code

    @property
    def probabilities(self) -> Floats:
        """Each row's probability of the class."""
        return self.metrics.scores.probabilities[:, self.code]

    @cached_property
    def operating_points(self) -> list[OperatingPoint]:
        """The model's own answers, then the best threshold for each sensitivity and specificity."""
        fpr, tpr, least = roc_curve(self.cases, self.probabilities, drop_intermediate=False)
        # Halfway to the next probability down, so that "over the threshold" includes `least`.
        cuts = (least.clip(max=1) + np.append(least[1:], -least[-1] - 1e-9)) / 2
        thresholds = {}
        for aim in AIMS:
            lowest_fpr = fpr[np.argmax(tpr >= aim - 1e-9)]
            thresholds[f"sensitivity {aim:.2f}"] = cuts[fpr <= lowest_fpr][-1]
        for aim in AIMS:
            highest_tpr = tpr[1 - fpr >= aim - 1e-9][-1]
            thresholds[f"specificity {aim:.2f}"] = cuts[np.argmax(tpr >= highest_tpr)]
        scores = self.metrics.scores
        calls = [scores.predicted == self.code]
        calls += [self.probabilities > threshold for threshold in thresholds.values()]
        own, *others = two_by_two_draws(self.cases, calls, scores.units, seed=self.metrics.seed)
        return [OperatingPoint("as tested", None, own)] + [
            OperatingPoint(aim, float(threshold), draws)
            for (aim, threshold), draws in zip(thresholds.items(), others, strict=True)
        ]

    @cached_property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, as a sum of steps."""
        return float(average_precision_score(self.cases, self.probabilities))

    @cached_property
    def calibration(self) -> dict[str, Estimate]:
        """Brier score, calibration intercept and, if the classes overlap, calibration slope."""
        errors, units = (self.probabilities - self.cases) ** 2, self.metrics.scores.units
        logits = logit(self.probabilities.clip(CLIP, 1 - CLIP))
        ones, inside, outside = np.ones(len(logits)), logits[self.cases], logits[~self.cases]
        found = {
            "brier": mean_draws(errors, units, seed=self.metrics.seed).estimate,
            "calibration_intercept": self._last_coefficient(ones[:, None], logits),
        }
        if inside.min() < outside.max() and outside.min() < inside.max():
            found["calibration_slope"] = self._last_coefficient(np.column_stack([ones, logits]), 0)
        return found

    def at_prevalence(self, probabilities: Floats, prevalence: float) -> Floats:
        """Probabilities moved by the calibration intercept, then from this prevalence to that."""
        shift = self.calibration["calibration_intercept"].value - logit(self.cases.mean())
        return expit(logit(probabilities) + shift + logit(prevalence))

    def net_benefit(self, thresholds: Floats) -> Floats:
        """The net benefit of decision curve analysis, at each threshold probability."""
        tp, fp = (
            len(side) - np.searchsorted(np.sort(side), thresholds, side="right")
            for side in (self.probabilities[self.cases], self.probabilities[~self.cases])
        )
        return (tp - fp * thresholds / (1 - thresholds)) / len(self.cases)

    def _last_coefficient(self, columns: Floats, offset: Floats | float) -> Estimate:
        """A logistic regression's last coefficient, with a cluster-robust confidence interval."""
        cases, units = self.cases, self.metrics.scores.units

        def loss(weights: Floats) -> tuple[float, Floats]:
            logits = columns @ weights + offset
            value = np.logaddexp(0, logits).sum() - logits[cases].sum()
            return value, (expit(logits) - cases) @ columns

        def hessian(weights: Floats) -> Floats:
            fitted = expit(columns @ weights + offset)
            return (columns.T * fitted * (1 - fitted)) @ columns

        start = np.zeros(columns.shape[1])
        weights = minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-8).x
        residuals = cases - expit(columns @ weights + offset)
        leverages = columns @ np.linalg.pinv(hessian(weights))[-1]
        influences = np.bincount(units, residuals * leverages)
        value, margin = float(weights[-1]), float(ndtri(0.975) * np.linalg.norm(influences))
        return Estimate(value, value - margin, value + margin)
