"""A cohort as arrays that are ready to fit, with its folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.errors import CohortError, UsageError
from pleura.evaluation.class_roles import positive_class, well_class
from pleura.evaluation.extraction import Extractor
from pleura.evaluation.intake import Failure, Intake, bad_files
from pleura.evaluation.measurements import Measurements
from pleura.evaluation.memory import check_memory
from pleura.evaluation.modality_vote import vote
from pleura.evaluation.protocol import Protocol, Scheme
from pleura.evaluation.roster import Roster
from pleura.evaluation.scores import Scores
from pleura.evaluation.splits import assign_folds
from pleura.learning.samples import Codes, Probabilities
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.uncertainty.decision import EVEN, Decision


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
    numbers: Mapping[tuple[Path, int | None], str]

    def number(self, entry: Entry) -> str:
        """The scan's row in the manifest, or its place in the folder, such as `row 12`."""
        return self.numbers[entry.path, entry.row]

    def decision(self, recipe: Recipe | None = None) -> Decision:
        stated = self.protocol.positive is not None and self.positive is not None
        return Decision(
            positive=self.positive,
            well=1 - (self.positive or 0) if stated else well_class(self.roster.classes),
            threshold=recipe.threshold if recipe else EVEN,
            deciding_share=recipe.deciding_share() if recipe else 1,
            usual_slices=getattr(recipe, "slices", None),
        )

    def scores(
        self, probabilities: Probabilities, scans: Codes, recipe: Recipe | None = None
    ) -> Scores:
        """Of rows from these scans, as the estimator gave them."""
        labels, units = self.roster.labels[scans], self.roster.units[scans]
        return Scores(probabilities, labels, units, scans, self.decision(recipe))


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
    """The modality is the headers', else the `stated` one, a recipe's own, or the pictures'."""
    if test and dict(test.clinical) != dict(cohort.clinical):
        raise CohortError(f"Load {test.name} with clinical=cohort.clinical, as the training data.")
    one_sided = any(one.threshold != EVEN or one.sensitivity for one in recipes.values())
    if len(cohort.classes) > 2 and one_sided:
        raise UsageError(f"A threshold needs two classes, and there are {len(cohort.classes)}.")
    for recipe in recipes.values():
        if recipe.modality:
            recipe.estimator(protocol.seed)  # A missing extra is told before any work.
    intake = Intake(cohort, test, runner, skip_bad=skip_bad)
    made_for = [recipe.made_for for recipe in recipes.values()]
    own = made_for[0] if all(made_for) else None
    modality = intake.header_modality() or stated or own or vote(cohort.entries)
    extractors = {
        title: Extractor(recipe.settled(modality), modality, stated)
        for title, recipe in recipes.items()
    }
    one_split = protocol.scheme in (Scheme.HOLDOUT, Scheme.EXTERNAL)
    at_once = 1 if one_split else min(runner.workers, protocol.folds)
    for extractor in extractors.values():
        check_memory(len(intake.usable), extractor.recipe, at_once)
    intake.admit(modality, stated)
    intake.stop_if_bad(next(iter(extractors.values())))
    # Too few patients are told before the long work, and again if it leaves too few.
    roster, folds, positive = _plan(intake, protocol)
    extracted = {title: intake.extract(extractor) for title, extractor in extractors.items()}
    if len(intake.usable) < len(roster.entries):
        roster, folds, positive = _plan(intake, protocol)

    measurements = {}
    for title, extractor in extractors.items():
        taken = [extracted[title][index] for index in intake.usable]
        measurements[title] = Measurements.of(
            extractor, taken, roster, cohort.clinical, protocol.seed, runner
        )
    return Study(
        protocol,
        roster,
        folds,
        positive,
        modality,
        cohort.clinical,
        measurements,
        intake.failures,
        intake.numbers,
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
