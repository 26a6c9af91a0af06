"""A cohort as arrays that are ready to fit, with its folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.cohorts.cohort import ClinicalKind, Cohort
from pleura.errors import CohortError, UsageError
from pleura.evaluation.class_roles import positive_class, well_class
from pleura.evaluation.extraction import Extractor
from pleura.evaluation.intake import Failure, Intake, bad_files
from pleura.evaluation.protocol import Protocol
from pleura.evaluation.roster import Roster
from pleura.evaluation.splits import assign_folds
from pleura.learning.decision import EVEN, Decision
from pleura.learning.predictor import Estimator
from pleura.learning.samples import Codes, Samples
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.scans.scan import Modality


@dataclass(frozen=True)
class Measurements:
    """One recipe's rows, and the roster's scan that each comes from."""

    extractor: Extractor
    samples: Samples
    scans: Codes
    roster: Roster
    seed: int
    runner: Runner

    @property
    def recipe(self) -> Recipe:
        return self.extractor.recipe

    @cached_property
    def training_rows(self) -> Codes:
        """All but an external test set."""
        return np.flatnonzero(~self.roster.external[self.scans])

    @cached_property
    def final_estimator(self) -> Estimator:
        """Fitted to every training patient, to be saved and described but never scored."""
        rows, roster = self.training_rows, self.roster
        labels, units = roster.labels[self.scans[rows]], roster.units[self.scans[rows]]
        estimator = self.recipe.estimator(self.seed)
        with threadpool_limits(1), self.runner.as_current():
            return estimator.fit(self.samples[rows], labels, units)


@dataclass(frozen=True)
class Study:
    protocol: Protocol
    roster: Roster
    folds: Codes
    positive: int | None
    modality: Modality
    clinical: Mapping[str, ClinicalKind]
    measurements: dict[str, Measurements]
    """By the recipe's title."""
    skipped: list[Failure]

    def decision(self, recipe: Recipe | None = None) -> Decision:
        stated = self.protocol.positive is not None and self.positive is not None
        return Decision(
            positive=self.positive,
            well=1 - (self.positive or 0) if stated else well_class(self.roster.classes),
            threshold=recipe.threshold if recipe else EVEN,
            deciding_share=recipe.deciding_share() if recipe else 1,
        )


def prepare_study(
    cohort: Cohort,
    test: Cohort | None,
    recipes: Mapping[str, Recipe],
    protocol: Protocol,
    runner: Runner,
    *,
    stated: Modality | None = None,
    skip_bad: bool = False,
) -> Study:
    """The modality is the headers', else the `stated` one, else the first recipe's own."""
    if test and dict(test.clinical) != dict(cohort.clinical):
        raise CohortError(f"Load {test.name} with clinical=cohort.clinical, as the training data.")
    if len(cohort.classes) > 2 and any(recipe.threshold != EVEN for recipe in recipes.values()):
        raise UsageError(f"A threshold needs two classes, and there are {len(cohort.classes)}.")
    for recipe in recipes.values():
        recipe.estimator(protocol.seed)  # A missing extra is told before any work.
    intake = Intake(cohort, test, runner, skip_bad=skip_bad)
    modality = intake.header_modality() or stated or next(iter(recipes.values())).modality
    extractors = {title: Extractor(recipe, modality, stated) for title, recipe in recipes.items()}
    intake.admit(modality, stated)
    intake.stop_if_bad(next(iter(extractors.values())))
    # Too few patients are told before the long work, and again if it leaves too few.
    roster, folds, positive = _plan(intake, protocol)
    extracted = {title: intake.extract(extractor) for title, extractor in extractors.items()}
    if len(intake.usable) < len(roster.entries):
        roster, folds, positive = _plan(intake, protocol)

    measurements = {}
    clinical = [entry.clinical for entry in roster.entries]
    for title, extractor in extractors.items():
        values = [extracted[title][index] for index in intake.usable]
        samples = Samples.of_scans(values, clinical, cohort.clinical)
        scans = np.repeat(np.arange(len(values)), [len(scan) for scan in values])
        measurements[title] = Measurements(extractor, samples, scans, roster, protocol.seed, runner)
    return Study(
        protocol, roster, folds, positive, modality, cohort.clinical, measurements, intake.failures
    )


def _plan(intake: Intake, protocol: Protocol) -> tuple[Roster, Codes, int | None]:
    roster = intake.roster()
    try:
        folds = assign_folds(roster, protocol)
    except CohortError as error:
        if not intake.failures:
            raise
        raise bad_files(intake.failures, f"{error}\nThese scans were left out:") from error
    return roster, folds, positive_class(roster.classes, protocol.positive)
