"""A trained model, and the one prediction call that every front end uses."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind, Cohort, Entry
from pleura.cohorts.loading import StrPath, load_inputs
from pleura.errors import ScanError, UsageError
from pleura.evaluation.cache import Extracted
from pleura.evaluation.extraction import attempt, extract_each, extract_scan
from pleura.learning.predictor import Predictor
from pleura.learning.samples import Samples
from pleura.models.archive import pack
from pleura.models.card import Card
from pleura.models.prediction import Prediction, likeliest, unanswered
from pleura.outputs import write_files
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner, RunOptions
from pleura.scans.reader import read
from pleura.scans.scan import Scan

if TYPE_CHECKING:
    from pleura.evaluation.results import Evaluation


@dataclass(frozen=True, eq=False)
class Model:
    recipe: Recipe
    classes: tuple[str, ...]
    clinical: Mapping[str, ClinicalKind]
    """The clinical values that it needs beside a scan."""
    card: Card = field(repr=False)
    predictor: Predictor = field(repr=False)
    evaluation: "Evaluation | None" = field(default=None, repr=False)
    """The test behind the card. It names files and patients, so it is never saved."""

    def predict(
        self, scan: Scan | StrPath, clinical: Mapping[str, object] | None = None
    ) -> Prediction:
        """One scan's answer. A bad scan or value gives a `status`, not an exception.

        `clinical` holds values as a manifest would, such as `{"gestational_age": "32+4"}`.
        """
        if self.clinical and not clinical:
            raise self._needs_clinical("pass clinical={...}, with None for one that is unknown")
        values, problems = read_typed_values(clinical or {}, self.clinical)
        name = scan.name if isinstance(scan, Scan) else os.fspath(scan)
        entry = Entry(name=name, path=Path(name), clinical=values, problems=tuple(problems))

        def extract(entry: Entry) -> Extracted:
            return extract_scan(self.recipe, scan if isinstance(scan, Scan) else read(entry.path))

        return self._answer(entry, attempt(extract, entry))

    def predict_each(
        self, data: Cohort | StrPath | Iterable[StrPath], **run: Unpack[RunOptions]
    ) -> Iterator[Prediction]:
        """An answer for each scan of some files, folders or manifests: in parallel, in order."""
        cohort = data if isinstance(data, Cohort) else load_inputs(data, clinical=self.clinical)
        if any(self.clinical.keys() - entry.clinical.keys() for entry in cohort):
            raise self._needs_clinical("list the scans in a manifest with those columns")
        if not self.clinical.items() <= cohort.clinical.items():
            raise self._needs_clinical("load the cohort with clinical=model.clinical")
        outcomes = extract_each(self.recipe, cohort.entries, Runner(**run))
        return (self._answer(*pair) for pair in zip(cohort, outcomes, strict=True))

    def to_bytes(self) -> bytes:
        return pack(
            {
                "recipe": self.recipe.name,
                "settings": self.recipe.model_dump(mode="json"),
                "classes": self.classes,
                "clinical": dict(self.clinical),
                "card": self.card.model_dump(mode="json"),
                "predictor": self.predictor.model_dump(),
            }
        )

    def save(self, path: StrPath, *, force: bool = False) -> None:
        write_files({Path(path): self.to_bytes()}, force=force)

    def _answer(self, entry: Entry, outcome: Extracted | ScanError) -> Prediction:
        if isinstance(outcome, ScanError):
            return unanswered(entry, outcome)
        samples = Samples.of_scans([outcome.values], [entry.clinical], self.clinical)
        filled = self.predictor.filled_in(samples)
        reason = f"filled in from the training patients: {', '.join(filled)}" if filled else ""
        return likeliest(
            self.classes, self.predictor.probabilities(samples).mean(axis=0), entry, reason
        )

    def _needs_clinical(self, advice: str) -> UsageError:
        return UsageError(
            f"This model needs the clinical values {', '.join(self.clinical)}: {advice}."
        )
