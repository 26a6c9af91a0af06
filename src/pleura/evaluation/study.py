"""From a cohort to arrays that are ready to fit, with every bad file named first."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.cohorts.subjects import WAYS_TO_NAME_PATIENTS
from pleura.errors import CohortError, ScanError, listing
from pleura.evaluation.cache import Extracted
from pleura.evaluation.extraction import decoding_failures, extract_each, open_each
from pleura.evaluation.metrics import positive_class
from pleura.evaluation.protocol import Protocol
from pleura.evaluation.roster import Roster
from pleura.evaluation.splits import assign_folds
from pleura.learning.samples import Codes, Samples
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner

Failure = tuple[Entry, ScanError]


@dataclass(frozen=True)
class Measurements:
    """One recipe's rows, and the roster's scan that each comes from."""

    recipe: Recipe
    samples: Samples
    scans: Codes


@dataclass(frozen=True)
class Study:
    protocol: Protocol
    roster: Roster
    folds: Codes
    positive: int | None
    clinical: Mapping[str, ClinicalKind]
    measurements: dict[str, Measurements]
    """By the recipe's title."""
    skipped: list[Failure]


def prepare_study(
    cohort: Cohort,
    test: Cohort | None,
    recipes: Mapping[str, Recipe],
    protocol: Protocol,
    runner: Runner,
    *,
    skip_bad: bool = False,
) -> Study:
    _check_usable(cohort, test)
    entries = [*cohort, *(test or ())]
    digests: dict[int, str] = {}
    failures: dict[int, ScanError] = {}
    for index, outcome in enumerate(open_each(entries, runner)):
        if isinstance(outcome, ScanError):
            failures[index] = outcome
        else:
            digests[index] = outcome

    def plan() -> tuple[Roster, Codes, int | None]:
        if not any(index < len(cohort) for index in digests):
            raise _bad_files([(entries[index], error) for index, error in failures.items()])
        kept, external = [entries[i] for i in digests], [i >= len(cohort) for i in digests]
        roster = Roster.build(kept, list(digests.values()), external)
        return (
            roster,
            assign_folds(roster, protocol),
            positive_class(roster.classes, protocol.positive),
        )

    def stop_unless_skipping(recipe: Recipe, unchecked: Sequence[int]) -> None:
        if failures and not skip_bad:
            known = [(entries[index], error) for index, error in failures.items()]
            more = decoding_failures(recipe, [entries[index] for index in unchecked], runner)
            raise _bad_files(known + more)

    stop_unless_skipping(next(iter(recipes.values())), list(digests))
    planned, opened = plan(), len(digests)  # Too few patients are told before the long work.

    extracted: dict[str, dict[int, Extracted]] = {title: {} for title in recipes}
    for title, recipe in recipes.items():
        indices = list(digests)
        with closing(extract_each(recipe, [entries[i] for i in indices], runner)) as outcomes:
            for index, result in zip(indices, outcomes, strict=True):
                if isinstance(result, Extracted):
                    extracted[title][index] = result
                    continue
                failures[index] = result
                del digests[index]
                if not skip_bad:
                    break
        stop_unless_skipping(recipe, [i for i in digests if i not in extracted[title]])

    roster, folds, positive = planned if len(digests) == opened else plan()
    measurements = {}
    for title, recipe in recipes.items():
        values = [extracted[title][index].values for index in digests]
        samples = Samples.of_scans(values, [e.clinical for e in roster.entries], cohort.clinical)
        scans = np.repeat(np.arange(len(values)), [len(scan) for scan in values])
        measurements[title] = Measurements(recipe, samples, scans)
    skipped = [(entries[index], failures[index]) for index in sorted(failures)]
    return Study(protocol, roster, folds, positive, cohort.clinical, measurements, skipped)


def _check_usable(cohort: Cohort, test: Cohort | None) -> None:
    for data in filter(None, (cohort, test)):
        if not all(entry.subject for entry in data):
            raise CohortError(f"{data.name} has no patient ids.\n{WAYS_TO_NAME_PATIENTS}")
    if test and dict(test.clinical) != dict(cohort.clinical):
        raise CohortError(f"Load {test.name} with clinical=cohort.clinical, as the training data.")


def _bad_files(failures: Sequence[Failure]) -> CohortError:
    ordered = sorted(failures, key=lambda failure: (failure[0].row or 0, failure[0].name))
    return CohortError(
        listing(
            "These scans cannot be used. Mend or remove them, or leave them out with --skip-bad:",
            [f"{entry.place}: {error.reason}" for entry, error in ordered],
        )
    )
