"""A trained model, and the one prediction call that every front end uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind, Entry
from pleura.cohorts.loading import Inputs, StrPath, load_inputs
from pleura.cohorts.spelling import parse_modality
from pleura.cohorts.subjects import SubjectRule
from pleura.errors import Message, Refusal, ScanError, UsageError
from pleura.extraction.dataset import Dataset
from pleura.extraction.extractor import Extracted, Extractor, attempt, each_scan
from pleura.models.card import Card
from pleura.models.classifier import ScanClassifier
from pleura.models.model_file import read_model, write_model
from pleura.models.prediction import Prediction
from pleura.outputs import write_files
from pleura.recipes.recipe import Recipe, View
from pleura.runner import Runner, RunOptions
from pleura.scans.patients import one_patient
from pleura.scans.reader import ScanLike, read
from pleura.scans.scan import Modality, Scan, with_frame_cache


@dataclass(frozen=True)
class Grounds:
    """What an answer went by, for explaining it."""

    scan: Scan
    view: View
    data: Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted `ScanClassifier` with its card."""

    classifier: ScanClassifier
    card: Card
    evaluation: Any = field(default=None)
    """The study behind the card. It names files and patients, so it is never saved."""
    name: str = "unnamed"
    """What reports call it: its file's name, once it has been loaded from one."""

    def __repr__(self) -> str:
        return f"Model({self.recipe.name}, {self.modality}: {', '.join(self.classes) or 'a score'})"

    @property
    def recipe(self) -> Recipe:
        """The method, with its settings."""
        return self.classifier.recipe

    @property
    def modality(self) -> Modality:
        """The kind of scan that it takes."""
        return self.classifier.modality

    @property
    def classes(self) -> tuple[str, ...]:
        """What it gives probabilities for."""
        return self.classifier.target.names

    @property
    def clinical(self) -> Mapping[str, ClinicalKind]:
        """The clinical values that it needs beside a scan."""
        return self.classifier.clinical

    def predict(
        self,
        scan: ScanLike,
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
        scan: ScanLike,
        clinical: Mapping[str, object] | None = None,
        *,
        mask: StrPath | None = None,
    ) -> tuple[Prediction, Grounds | None]:
        """What `predict` says, and what it went by, if it gave an answer."""
        if self.clinical and clinical is None:
            raise self._needs_clinical("pass clinical={...}, with None for one that is unknown")
        values, problems = read_typed_values({} if clinical is None else clinical, self.clinical)
        entry = replace(Entry.of(scan), clinical=values, problems=tuple(problems))
        opened = attempt(
            lambda _: with_frame_cache(read(entry.scan or scan, modality=self.modality)), entry
        )
        if isinstance(opened, ScanError):
            return Prediction.unanswered(entry, opened), None
        entry = replace(entry, subject=opened.patient or "")
        extractor, mask_file = Extractor(self.recipe, self.modality), Path(mask) if mask else None
        outcome = attempt(lambda _: extractor.extract(opened, mask_file), entry)
        if isinstance(outcome, ScanError):
            return Prediction.unanswered(entry, outcome), None
        answer, data = self.answer(entry, outcome[0])
        return answer, None if answer.prediction is None else Grounds(opened, outcome[1], data)

    def predict_each(
        self,
        data: Inputs,
        *,
        modality: str | None = None,
        **run: Unpack[RunOptions],
    ) -> Iterator[Prediction]:
        """An answer for each scan of some files, folders or manifests: in parallel, in order.

        `modality` says what a file is if its header does not. By default it is the model's.
        """
        expected, rule = modality or self.modality, SubjectRule()
        cohort = load_inputs(data, clinical=self.clinical, rule=rule, modality=expected)
        if any(self.clinical.keys() - entry.clinical.keys() for entry in cohort):
            raise self._needs_clinical("list the scans in a manifest with those columns")
        if not self.clinical.items() <= cohort.clinical.items():
            raise self._needs_clinical("load the cohort with clinical=model.clinical")
        extractor = Extractor(self.recipe, self.modality, parse_modality(modality))
        runner = Runner(**run)
        work = partial(self.portable()._predict_entry, extractor, runner.cache)
        outcomes = each_scan(work, cohort.entries, runner, "Classifying scans")
        return (
            Prediction.unanswered(entry, outcome) if isinstance(outcome, ScanError) else outcome
            for entry, outcome in zip(cohort, outcomes, strict=True)
        )

    def pool(self, answers: Sequence[Prediction]) -> Prediction:
        """One patient's answer, from those of their scans that were answered."""
        subject = one_patient(answer.subject for answer in answers)
        entry = Entry(name="", path=Path(), subject=subject or "")
        used = [answer for answer in answers if answer.prediction is not None]
        if subject is None or not used:
            several = Message("several_patients", "these scans are of more than one patient")
            unusable = Message("none_usable", "none of the scans could be used")
            return Prediction.unanswered(
                entry, Refusal("", several if subject is None else unusable)
            )
        target, unusual = self.classifier.target, all(answer.unusual for answer in used)
        # The worst scan, or a part of the sum, may be among those that got no answer.
        doubtful = unusual or (len(used) < len(answers) and self.classifier.pool != "mean")
        by_question = zip(*(target.probabilities_of(answer) for answer in used), strict=True)
        decided = [
            decision.decide(
                decision.pooled(np.array(rows), np.zeros(1, int)), doubtful, np.array([len(used)])
            )
            for decision, rows in zip(self.classifier.decisions, by_question, strict=True)
        ]
        counts = {"used": len(used), "given": len(answers)}
        note = Message("some_scans", "from {used} of {given} scans", **counts)
        notes = [note] if len(used) < len(answers) else []
        return Prediction.of(entry, target, decided, notes=notes, unusual=unusual)

    def pool_by_patient(self, answers: Iterable[Prediction]) -> list[Prediction]:
        """An answer for each patient, in the order of their first scans, whose paths it joins.

        A scan with no patient id stays by itself.
        """
        patients: dict[object, list[Prediction]] = {}
        for place, answer in enumerate(answers):
            patients.setdefault(answer.subject or place, []).append(answer)
        return [
            replace(self.pool(own), path=";".join(one.path for one in own))
            if own[0].subject
            else own[0]
            for own in patients.values()
        ]

    def portable(self) -> "Model":
        """Without what only training needs, to be sent to a worker."""
        return Model(replace(self.classifier, estimator=None), self.card)

    def to_bytes(self) -> bytes:
        """The content of its model file."""
        return write_model(self.classifier, self.card)

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write a `.pleura` file. One that is there already is replaced only with `force`."""
        write_files({Path(path): self.to_bytes()}, force=force)

    def _predict_entry(self, extractor: Extractor, cached: bool, entry: Entry) -> Prediction:
        return self.answer(entry, extractor.plain(entry, cached))[0]

    def answer(self, entry: Entry, extracted: Extracted) -> tuple[Prediction, Dataset]:
        """The answer for a scan that has been measured, and the scan as the classifier took it."""
        classifier, data = self.classifier, Dataset.of([extracted], [entry.clinical], self.clinical)
        outcomes = classifier.predict(data)
        if refusal := outcomes.refusals[0]:
            return Prediction.unanswered(entry, Refusal(entry.name, refusal)), data
        pairs = zip(classifier.decisions, outcomes.frames, strict=True)
        rows = {row for decision, frames in pairs for row in decision.deciding_frames(frames)}
        deciding, notes = tuple(extracted.numbers[row] for row in sorted(rows)), []
        if len(deciding) < len(extracted.numbers):
            slices = ", ".join(str(number + 1) for number in deciding)
            notes.append(Message("decided_by", "decided by slices {slices}", slices=slices))
        if filled := ", ".join(classifier.fitted_predictor.filled_in(data.samples)):
            template = "filled in from the training patients: {names}"
            notes.append(Message("filled_in", template, names=filled))
        unusual = bool(outcomes.unusual[0])
        answer = Prediction.of(
            entry, classifier.target, outcomes.answers, notes=notes, unusual=unusual
        )
        return replace(answer, frames=deciding), data

    def _needs_clinical(self, advice: str) -> UsageError:
        return UsageError(
            f"This model needs the clinical values {', '.join(self.clinical)}: {advice}."
        )


def built_in_models() -> dict[str, Path]:
    """The files of the models that ship with Pleura, by name."""
    return {file.stem: file for file in Path(__file__).with_name("built_in").glob("*.pleura")}


def load_model(path: StrPath) -> Model:
    """Open a `.pleura` file, or a built-in model by its name. This runs no code from it."""
    return Model(*read_model(built_in_models().get(str(path), Path(path))), name=Path(path).stem)
