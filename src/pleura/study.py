"""A study: every method's results on the same folds, with subgroups, audit and model card."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from functools import cache, cached_property
from importlib import metadata
from itertools import groupby

import numpy as np

from pleura.audits.cautions import data_cautions, result_cautions
from pleura.audits.data import audit_data, modality_finding
from pleura.audits.robustness import Robustness
from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import ClinicalKind, ClinicalValue
from pleura.cohorts.spelling import role_of
from pleura.cohorts.targets import Target
from pleura.errors import PleuraError
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import Difference
from pleura.evaluation.learning_curve import LearningCurve, is_quick, learning_curve
from pleura.evaluation.results import QuestionResult, RecipeResult
from pleura.evaluation.splits import NEVER_TESTED, Protocol, Scheme, tested_folds
from pleura.evaluation.subgroups import read_column, subgroups
from pleura.evaluation.verdict import Claim
from pleura.extraction.intake import ExtractedCohort
from pleura.extraction.roster import Roster
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes
from pleura.models.card import DECILES, Card
from pleura.models.model import Model
from pleura.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "av", "pillow", "pydicom", "onnxruntime")


@dataclass(frozen=True)
class Study:
    """What an evaluation found."""

    protocol: Protocol
    intake: ExtractedCohort
    folds: Codes
    results: list[RecipeResult]
    differences: list[Difference]
    robustness: Mapping[str, Robustness | None]
    """By a result's title. It is None where the robustness test was turned off."""
    baseline: RecipeResult | None = None
    """The clinical columns alone, at the first recipe's operating point."""
    saved: Model | None = None
    """The model that was validated or adapted."""
    readers: Sequence[RecipeResult] = ()
    """The answers of people or of other tools, to compare with."""
    notes: Sequence[str] = ()
    """Sentences for the first screen that are not warnings, such as what adapting changed."""

    @property
    def roster(self) -> Roster:
        """The labels, patients and groups of the scans that were used."""
        return self.intake.roster

    @property
    def target(self) -> Target:
        """What was predicted."""
        return self.roster.target

    @property
    def is_adaptation(self) -> bool:
        """Whether a saved model was refitted to these patients, and not only tested on them."""
        return self.saved is not None and self.protocol.scheme != Scheme.SAVED

    @cached_property
    def testing(self) -> str:
        """How the metrics were measured, in words."""
        return self.protocol.in_words(self.roster, self.folds)

    @property
    def pairs(self) -> dict[tuple[str, str], list[Difference]]:
        """The differences, grouped by the titles of the two methods that they compare."""
        grouped = groupby(self.differences, lambda one: (one.first, one.second))
        return {titles: list(differences) for titles, differences in grouped}

    def column(self, name: str) -> list[ClinicalValue]:
        """A manifest's column, with a value for each scan that was used, or None if it has none."""
        values: dict[object, ClinicalValue] = {}
        for external, cohort in enumerate((self.intake.cohort, self.intake.test)):
            with suppress(PleuraError):  # Of two cohorts, only one may have the column.
                cells = zip(cohort, read_column(cohort, name)[0], strict=True) if cohort else ()
                values |= {(external, entry.path, entry.row): cell for entry, cell in cells}
        scans = zip(self.roster.external.tolist(), self.roster.entries, strict=True)
        return [values.get((external, entry.path, entry.row)) for external, entry in scans]

    @cached_property
    def subgroups(self) -> dict[str, dict[str, Codes]]:
        """The tested scans by each column of `--by`, and by source, zone, category and fold."""
        tested, by = np.flatnonzero(self.folds != NEVER_TESTED), self.protocol.by
        clinical = self.intake.cohort.clinical.items()
        usual = ["source", "zone", *(n for n, kind in clinical if kind == ClinicalKind.CATEGORY)]
        asked, found = {role_of(name) or name for name in by}, {}
        for name in [*by, *(one for one in usual if one not in asked)]:
            values, fewest = self.column(name), 1 if role_of(name) == "source" else 2
            own = [values[scan] for scan in tested]
            groups = subgroups(own, self.roster.patients[tested], fewest=fewest)
            if len(groups) > 1 or name in by:
                found[name] = {group: tested[places] for group, places in groups.items()}
        if self.protocol.patient_scheme == Scheme.KFOLD:
            found["test fold"] = {
                f"Fold {n + 1}": np.flatnonzero(self.folds == n) for n in tested_folds(self.folds)
            }
        return found

    @cached_property
    def subgroup_metrics(self) -> dict[tuple[str, str, str], dict[str, dict[str, Estimate]]]:
        """By a result's title, a question's name and a column: each subgroup's metrics by scan."""
        return {
            (result.title, one.question.name, column): {
                name: one.levels["scan"].within(scans) for name, scans in groups.items()
            }
            for result in self.results
            for one in result.questions
            for column, groups in self.subgroups.items()
        }

    @cached_property
    def learning_curves(self) -> dict[str, LearningCurve]:
        """By a result's title, where one was asked for or is quick."""
        asked = self.protocol.learning_curve
        curves = {
            one.title: learning_curve(one.classifier, one.validation, one.runner)
            for one in self.results
            if not one.is_saved and (is_quick(one.validation) if asked is None else asked)
        }
        return {title: curve for title, curve in curves.items() if curve}

    @cached_property
    def claims(self) -> list[Claim]:
        """In a validation, each question's metrics beside those on the model's card."""
        if self.saved is None or self.protocol.scheme != Scheme.SAVED:
            return []
        card, result = self.saved.card, self.results[0]
        return [
            Claim(
                one.question.name,
                one.levels["scan"].overall,
                card.findings.get(one.question.name, card).figures.get("scan", {}),
                result.is_miscalibrated(one),
                float(one.levels["scan"].scores.refused.mean()),
            )
            for one in result.questions
        ]

    @cached_property
    def findings(self) -> list[AuditFinding]:
        """The whole audit, worst first. Shortcuts are compared with the best recipe's AUC."""
        first, modality = self.results[0], self.intake.modality
        aucs = [
            metrics["auc"].value
            for result in self.results
            if self.target.kind == "classes"
            and (metrics := result.questions[0].levels["scan"].overall)
        ]
        findings = audit_data(self.roster, modality, max(aucs, default=None))
        wrong = first.recipe.detector_type().misfits(first.validation.data.descriptors, modality)
        findings.append(modality_finding(wrong, modality))
        findings += [test.finding for test in self.robustness.values() if test]
        return sorted(findings, key=lambda finding: not finding.undermines)

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the metrics. They name no file or patient."""
        told = [finding.text for finding in self.findings if finding.undermines]
        told += data_cautions(self.intake, self.protocol, self.folds)
        for result in self.results:
            told += result_cautions(result, self.intake.modality)
        return list(dict.fromkeys(told))

    def model(self, about: str = "") -> Model:
        """The first recipe fitted to every training patient, with this study on its card."""
        roster, result = self.roster, self.results[0]
        labels, patients = (one[~roster.external] for one in (roster.labels, roster.patients))
        counts = count_by_class(labels, patients, len(roster.classes)).tolist()
        robustness = self.robustness.get(result.title)
        card = {
            "created": date.today().isoformat(),
            "versions": software_versions(),
            "training": {
                name: {"patients": counts[code], "scans": np.count_nonzero(labels == code)}
                for code, name in enumerate(roster.classes)
            },
            "testing": self.testing,
            "cautions": self.cautions,
            "evidence": result.evidence,
            "altered": robustness.finding.metrics if robustness else {},
            "about": about,
            **result.by_question(card_metrics),
        }
        return Model(result.final, Card.model_validate(card), self, result.recipe.name)


@cache
def software_versions() -> dict[str, str]:
    """The versions of Pleura, Python and the libraries that a result depends on."""
    import cv2

    ours = {"pleura": __version__, "python": platform.python_version(), "opencv": cv2.__version__}
    return ours | {name: metadata.version(name) for name in _LIBRARIES}


def card_metrics(result: QuestionResult) -> dict[str, object]:
    """What a model card keeps of a question's result."""
    shares = ("expected_calibration_error", "coverage", "uncertain")
    reliability = {name: getattr(result.reliability, name) for name in shares}
    scores, question = result.levels["scan"].scores, result.question
    columns = dict(zip(question.classes, scores.probabilities.T, strict=False))
    columns = {question.name: columns[question.name]} if question.name else columns
    return {
        "deciles": {
            name: np.quantile(values, DECILES).tolist()
            for name, values in (columns or {"score": scores.predicted}).items()
        },
        "figures": {
            level: {name: asdict(estimate) for name, estimate in metrics.overall.items()}
            for level, metrics in result.levels.items()
        },
        "reliability": {name: share for name, share in reliability.items() if share is not None}
        | {"refused": float(result.levels["scan"].scores.refused.mean())},
    }
