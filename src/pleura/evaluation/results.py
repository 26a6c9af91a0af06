"""What an evaluation found."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleura.audit.shortcuts import AuditFinding
from pleura.evaluation.audit.data import DataAudit
from pleura.evaluation.audit.misfits import misfit_finding
from pleura.evaluation.audit.stress import Stress
from pleura.evaluation.biomarkers import Biomarker, biomarkers
from pleura.evaluation.cautions import cautions
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.metrics import Estimate, Metrics
from pleura.evaluation.reliability import Reliability, reliability
from pleura.evaluation.repeats import Run, Significance
from pleura.evaluation.study import Study
from pleura.evaluation.trial import Trial
from pleura.learning.schedule import History
from pleura.recipes.recipe import Recipe
from pleura.uncertainty.decision import EVEN

CLINICAL_ONLY = "clinical values only"
USUAL_REFUSALS = 0.05


@dataclass(frozen=True)
class CountCurve:
    """Held-out results by frame with 1, 2, ... image features."""

    accuracy: NDArray[np.float64]
    balanced_accuracy: NDArray[np.float64]


@dataclass(frozen=True)
class RecipeResult:
    title: str
    measured: Measurements
    trial: Trial
    levels: dict[str, Metrics]
    """By "frame", "scan" and "subject"."""
    runs: list[Run]
    """The first is the one in `levels`."""
    chosen: Counter[str]
    """In how many folds each image feature was kept."""
    curve: CountCurve | None
    flattered: Metrics | None
    """By frame, with the patient's other frames in training."""
    stress: Stress | None

    @property
    def histories(self) -> list[History]:
        """A network's losses, fold by fold."""
        return self.trial.held.histories

    @property
    def tested_scans(self) -> int:
        return len(self.levels["scan"].scores.labels)

    @cached_property
    def reliability(self) -> Reliability:
        return reliability(self.levels["scan"].scores, self.recipe)

    @cached_property
    def evidence(self) -> dict[str, float]:
        """How much each source counted, as a mean over the folds, the most first."""
        shares = self.trial.shares
        sources = {source for fold in shares for source in fold}
        means = {one: float(np.mean([fold.get(one, 0) for fold in shares])) for one in sources}
        ranked = sorted(means, key=lambda source: (-means[source], source))
        return {self.recipe.feature_family(source): means[source] for source in ranked}

    @property
    def recipe(self) -> Recipe:
        return self.measured.recipe

    @cached_property
    def biomarkers(self) -> list[Biomarker]:
        return biomarkers(self.measured)


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`, on the same folds."""

    first: str
    second: str
    levels: dict[str, dict[str, Estimate]]
    significance: Significance | None = None


@dataclass(frozen=True)
class Evaluation:
    study: Study
    results: list[RecipeResult]
    baseline: dict[str, Metrics] | None
    """The clinical columns alone, by scan and patient."""
    differences: list[Difference]
    audit: DataAudit

    @cached_property
    def findings(self) -> list[AuditFinding]:
        """The whole audit, with those that undermine the result first."""
        stresses = [result.stress.finding for result in self.results if result.stress]
        misfits = misfit_finding(self.results[0].measured.looks, self.study.modality)
        return sorted(
            [*self.audit.findings, misfits, *stresses], key=lambda one: not one.undermines
        )

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures. They name no file or patient."""
        undermining = [finding.text for finding in self.findings if finding.undermines]
        unfamiliar = [
            f"In use, {result.title} would refuse {len(result.trial.doubts)} of the "
            f"{result.tested_scans} test scans as unlike those it learnt from. "
            "The figures include them."
            for result in self.results
            if len(result.trial.doubts) > USUAL_REFUSALS * result.tested_scans
        ]
        one_sided = [
            f"At its threshold, {result.title} gave every test scan the same answer."
            for result in self.results
            if result.recipe.threshold != EVEN
            and not np.ptp(result.levels["scan"].scores.predicted)
        ]
        return [*undermining, *cautions(self.study), *unfamiliar, *one_sided]
