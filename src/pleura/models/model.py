"""A trained model, and the one prediction call that every front end uses."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind, ClinicalValue, Cohort, Entry
from pleura.cohorts.loading import StrPath, load_inputs
from pleura.cohorts.spelling import parse_modality
from pleura.cohorts.subjects import SubjectRule
from pleura.errors import Refusal, ScanError, UsageError
from pleura.evaluation.extraction import Extracted, Extractor
from pleura.evaluation.scan_work import attempt, each_scan
from pleura.learning.predictors import Predictor
from pleura.learning.samples import Probabilities, Samples
from pleura.models.archive import pack
from pleura.models.card import Card
from pleura.models.prediction import Prediction, answered, unanswered
from pleura.outputs import write_files
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner, RunOptions
from pleura.scans.patients import one_patient
from pleura.scans.reader import read
from pleura.scans.scan import Modality, Scan, with_frame_cache
from pleura.uncertainty.decision import Decision
from pleura.uncertainty.modality_rules import misfit
from pleura.uncertainty.out_of_distribution import OutOfDistributionDetector, Standing
from pleura.uncertainty.population import Population

if TYPE_CHECKING:
    from pleura.evaluation.results import Evaluation


@dataclass(frozen=True)
class Grounds:
    scan: Scan
    view: View
    values: NDArray[Any]
    clinical: Mapping[str, ClinicalValue]


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    recipe: Recipe = field(repr=False)
    modality: Modality
    classes: tuple[str, ...]
    clinical: Mapping[str, ClinicalKind]
    """The clinical values that it needs beside a scan."""
    decision: Decision = field(repr=False)
    card: Card = field(repr=False)
    predictor: Predictor = field(repr=False)
    familiarity: OutOfDistributionDetector | None = field(default=None, repr=False)
    population: Population = field(default_factory=Population, repr=False)
    evaluation: "Evaluation | None" = field(default=None, repr=False)
    """The test behind the card. It names files and patients, so it is never saved."""

    def predict(
        self,
        scan: Scan | StrPath,
        clinical: Mapping[str, object] | None = None,
        *,
        mask: StrPath | None = None,
    ) -> Prediction:
        """One scan's answer. A bad scan or value gives a `status`, not an exception.

        `clinical` holds values as a manifest would, such as `{"gestational_age": "32+4"}`.
        """
        return self.examine(scan, clinical, mask=mask)[0]

    def examine(
        self,
        scan: Scan | StrPath,
        clinical: Mapping[str, object] | None = None,
        *,
        mask: StrPath | None = None,
    ) -> tuple[Prediction, Grounds | None]:
        """What `predict` says, and what it went by, if it gave an answer."""
        if self.clinical and clinical is None:
            raise self._needs_clinical("pass clinical={...}, with None for one that is unknown")
        values, problems = read_typed_values({} if clinical is None else clinical, self.clinical)
        name = scan.name if isinstance(scan, Scan) else os.fspath(scan)
        entry = Entry(name=name, path=Path(name), clinical=values, problems=tuple(problems))
        extractor, mask_file = Extractor(self.recipe, self.modality), Path(mask) if mask else None
        opened = (
            scan
            if isinstance(scan, Scan)
            else attempt(lambda _: read(scan, modality=self.modality), entry)
        )
        if isinstance(opened, ScanError):
            return unanswered(entry, opened), None
        entry, kept = replace(entry, subject=opened.patient or ""), with_frame_cache(opened)
        outcome = attempt(
            lambda _: extractor.extract(kept, extractor.read_mask(kept, mask_file)), entry
        )
        if isinstance(outcome, ScanError):
            return unanswered(entry, outcome), None
        extracted, view = outcome
        answer = self._answer(entry, extracted)
        if answer.prediction is None:
            return answer, None
        return answer, Grounds(kept, view, extracted.values, values)

    def pool(self, answers: Sequence[Prediction]) -> Prediction:
        """One patient's answer, from those of their scans that were answered."""
        subject = one_patient(answer.subject for answer in answers)
        entry = Entry(name="", path=Path(), subject=subject or "")
        if subject is None:
            return unanswered(entry, Refusal("", "these scans are of more than one patient"))
        used = [answer for answer in answers if answer.prediction]
        if not used:
            return unanswered(entry, Refusal("", "none of the scans could be used"))
        rows = [[answer.probabilities[name] for name in self.classes] for answer in used]
        notes = [f"from {len(used)} of {len(answers)} scans"] * (len(used) < len(answers))
        pooled = self.decision.of_patient(np.array(rows))
        unusual = all(one.unusual for one in used)
        return self._decide(entry, pooled, notes, unusual, patient=True)

    def predict_each(
        self,
        data: Cohort | StrPath | Iterable[StrPath],
        *,
        modality: str | None = None,
        **run: Unpack[RunOptions],
    ) -> Iterator[Prediction]:
        """An answer for each scan of some files, folders or manifests: in parallel, in order.

        `modality` says what a file is if its header does not. By default it is the model's.
        """
        cohort = (
            data
            if isinstance(data, Cohort)
            else load_inputs(
                data, clinical=self.clinical, rule=SubjectRule(), modality=modality or self.modality
            )
        )
        if any(self.clinical.keys() - entry.clinical.keys() for entry in cohort):
            raise self._needs_clinical("list the scans in a manifest with those columns")
        if not self.clinical.items() <= cohort.clinical.items():
            raise self._needs_clinical("load the cohort with clinical=model.clinical")
        extractor = Extractor(self.recipe, self.modality, parse_modality(modality))
        runner = Runner(**run)
        work = partial(replace(self, evaluation=None)._predict_entry, extractor, runner.cache)
        outcomes = each_scan(work, cohort.entries, runner, "Classifying scans")
        return (
            unanswered(entry, outcome) if isinstance(outcome, ScanError) else outcome
            for entry, outcome in zip(cohort, outcomes, strict=True)
        )

    def to_bytes(self) -> bytes:
        return pack(
            {
                "recipe": self.recipe.name,
                "settings": self.recipe.model_dump(),
                "modality": self.modality,
                "classes": self.classes,
                "clinical": dict(self.clinical),
                "decision": self.decision.model_dump(),
                "card": self.card.model_dump(mode="json"),
                "predictor": self.predictor.model_dump(),
                "familiarity": self.familiarity and self.familiarity.model_dump(),
                "population": self.population.model_dump(),
            }
        )

    def save(self, path: StrPath, *, force: bool = False) -> None:
        write_files({Path(path): self.to_bytes()}, force=force)

    def _predict_entry(self, extractor: Extractor, cached: bool, entry: Entry) -> Prediction:
        return self._answer(entry, extractor.plain(entry, cached))

    def _answer(self, entry: Entry, outcome: Extracted | ScanError) -> Prediction:
        if isinstance(outcome, ScanError):
            return unanswered(entry, outcome)
        refusal, unusual = self._standing(outcome)
        header = outcome.projection, outcome.age_years
        if refusal := self.population.objection(*header, entry.clinical) or refusal:
            return unanswered(entry, Refusal(entry.name, refusal))
        samples = Samples.of_scans([outcome.values], [entry.clinical], self.clinical)
        frames = self.predictor.probabilities(samples)
        deciding = tuple(outcome.numbers[row] for row in self.decision.deciding_frames(frames))
        notes = []
        if len(deciding) < len(frames):
            notes.append(f"decided by slices {', '.join(str(number + 1) for number in deciding)}")
        if filled := self.predictor.filled_in(samples):
            notes.append(f"filled in from the training patients: {', '.join(filled)}")
        answer = self._decide(entry, self.decision.of_scan(frames), notes, unusual)
        return replace(answer, frames=deciding)

    def _standing(self, scan: Extracted) -> Standing:
        if self.familiarity:
            return self.familiarity.standing(scan.look, scan.values)
        return Standing(misfit(scan.look, self.modality) if self.recipe.refuse_unfamiliar else "")

    def _decide(
        self,
        entry: Entry,
        row: Probabilities,
        notes: Sequence[str],
        unusual: bool,
        *,
        patient: bool = False,
    ) -> Prediction:
        (code,) = self.decision.answers(row)
        (possible,) = self.decision.possible(row, patients=patient, unusual=unusual)
        return answered(entry, self.classes, row[0], code, possible, notes, unusual=unusual)

    def _needs_clinical(self, advice: str) -> UsageError:
        return UsageError(
            f"This model needs the clinical values {', '.join(self.clinical)}: {advice}."
        )
