"""What a study found: each recipe's results, their subgroups, the audit and the cautions."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.audits.cautions import about_chest_encoder, cautions
from pleura.audits.data import DataAudit, audit_data, misfit_finding
from pleura.audits.robustness import Robustness
from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import ClinicalKind, ClinicalValue
from pleura.cohorts.spelling import role_of
from pleura.cohorts.targets import Question, Target
from pleura.errors import PleuraError
from pleura.evaluation.biomarkers import Biomarker, biomarkers
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import Difference, Run
from pleura.evaluation.cross_validation import CrossValidation
from pleura.evaluation.diagnostic import Diagnostic
from pleura.evaluation.learning_curve import LearningCurve, is_quick, learning_curve
from pleura.evaluation.metrics import Metrics, Reliability
from pleura.evaluation.splits import (
    NEVER_TESTED,
    Protocol,
    Scheme,
)
from pleura.evaluation.subgroups import read_column, subgroups
from pleura.evaluation.verdict import Claim, is_miscalibrated
from pleura.extraction.dataset import Dataset
from pleura.extraction.intake import Intake
from pleura.extraction.near_duplicates import even_sample
from pleura.extraction.roster import Roster
from pleura.learning.folds import count_by_class
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.models.card import DECILES, Card
from pleura.models.classifier import ScanClassifier, SharedFits
from pleura.models.model import Model
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.uncertainty.chest_checks import ChestDetector
from pleura.uncertainty.decision import EVEN
from pleura.version import __version__

USUAL_REFUSALS = 0.05
# Biomarkers are tested on about this many values, which SciPy holds many times over, but on no
# fewer patients than this.
MOST_COMPARED, LEAST_COMPARED = 3_000_000, 500
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "av", "pillow", "pydicom", "onnxruntime")


@dataclass(frozen=True)
class QuestionResult:
    """How one method answered one question."""

    question: Question
    levels: dict[str, Metrics]
    """By "frame", "scan" and "subject", in the first run."""
    reliability: Reliability
    thresholds: list[float]
    """The one that each fold used."""
    runs: list[Run]
    leaky: Metrics | None = None
    """By frame, with the patient's other frames in training."""

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """By scan: of the positive class, or else of each class. A score has none."""
        return Diagnostic.each(self.levels["scan"])

    @property
    def distinct_levels(self) -> dict[str, Metrics]:
        """Without a level that only repeats the scans, as frames do for films."""
        answers = self.levels["scan"].scores.predicted
        return {
            level: metrics
            for level, metrics in self.levels.items()
            if level == "scan" or not np.array_equal(metrics.scores.predicted, answers)
        }


@dataclass(frozen=True)
class RecipeResult:
    """One method's cross-validation."""

    title: str
    classifier: ScanClassifier
    """Not fitted, unless it is a saved model's."""
    validation: CrossValidation
    questions: list[QuestionResult]
    robustness: Robustness | None
    roster: Roster
    runner: Runner
    shared: SharedFits

    @property
    def recipe(self) -> Recipe:
        """The recipe, settled on the study's modality."""
        return self.classifier.recipe

    @property
    def tested_scans(self) -> int:
        """Their count, over all folds."""
        return len(self.validation.tested)

    @property
    def is_saved(self) -> bool:
        """Whether it began from a saved model, whose features were not chosen here."""
        return self.classifier.predictor is not None

    def by_question(self, record: Callable[[QuestionResult], Mapping[str, Any]]) -> dict[str, Any]:
        """A record for each question, laid out as in metrics.json."""
        return self.classifier.target.nest(
            {one.question.name: record(one) for one in self.questions}
        )

    def is_miscalibrated(self, one: QuestionResult) -> bool:
        """Whether a question's probabilities or conformal sets were not as good as promised."""
        patients = len(np.unique(one.levels["scan"].scores.units))
        missed = is_miscalibrated(one.reliability, self.recipe.error_rate, patients)
        return self.recipe.calibrate and missed

    @property
    def histories(self) -> list[History]:
        """A network's losses, fold by fold."""
        return [fold.history for fold in self.validation.folds if fold.history]

    @cached_property
    def training(self) -> Dataset:
        """All but an external test set."""
        return self.validation.data[np.flatnonzero(~self.roster.external)]

    @cached_property
    def final(self) -> ScanClassifier:
        """Fitted to every training patient, to be saved and described but never scored."""
        with threadpool_limits(1), self.runner.as_current():
            return self.classifier.fit(self.training, shared=self.shared)

    @cached_property
    def evidence(self) -> dict[str, float]:
        """How much each source counted, as a mean over the folds, the most first."""
        shares = [fold.shares for fold in self.validation.folds]
        sources = {source for fold in shares for source in fold}
        means = {one: float(np.mean([fold.get(one, 0) for fold in shares])) for one in sources}
        ranked = sorted(means, key=lambda source: (-means[source], source))
        return {self.recipe.feature_family(source): means[source] for source in ranked}

    @cached_property
    def chosen(self) -> dict[str, int]:
        """In how many folds each image feature was kept, the most first."""
        names = self.recipe.feature_names()
        return {names[feature]: count for feature, count in self.validation.chosen.most_common()}

    @cached_property
    def count_curve(self) -> dict[str, list[float]]:
        """Accuracy by frame with 1, 2, ... image features, for an estimator that ranks them."""
        folds, data = self.validation.folds, self.validation.data
        if not (curves := [fold.by_count for fold in folds if fold.by_count is not None]):
            return {}
        of_frame = self.validation.fold_of_scan[data.owners]
        scans = np.concatenate([data.owners[of_frame == place] for place in range(len(folds))])
        labels = self.roster.labels[scans]
        right, counted = np.hstack(curves) == labels, self.questions[0].levels["frame"].by_class
        by_class = [right[:, labels == code].mean(axis=1) for code in counted]
        balanced = np.mean(by_class, axis=0)
        return {"accuracy": right.mean(axis=1).tolist(), "balanced_accuracy": balanced.tolist()}

    @cached_property
    def biomarker_scans(self) -> Codes:
        """Places in `training`: all, or in a large table a sample of patients, even by class."""
        patients, labels = self.training.labels.patients, self.roster.labels[~self.roster.external]
        distinct, first, sizes = np.unique(patients, return_index=True, return_counts=True)
        keys = [f"{code:012}" for code in self.roster.contents[~self.roster.external][first]]
        most = MOST_COMPARED / max(len(self.recipe.feature_names()), 1) / sizes.mean()
        kept = even_sample(labels[first].tolist(), keys, max(round(most), LEAST_COMPARED))
        return np.flatnonzero(np.isin(patients, distinct[kept]))

    @cached_property
    def biomarkers(self) -> list[Biomarker]:
        """How each feature differs between the classes."""
        if self.is_saved:
            return []
        scans, names = self.biomarker_scans, self.recipe.feature_names()
        labels = self.roster.labels[~self.roster.external][scans]
        return biomarkers(self.training[scans], labels, self.roster.classes, names)


@dataclass(frozen=True)
class Study:
    """What an evaluation found."""

    protocol: Protocol
    intake: Intake
    folds: Codes
    results: list[RecipeResult]
    baseline: RecipeResult | None
    """The clinical columns alone, at the first recipe's operating point."""
    differences: list[Difference]
    saved: Model | None = None
    """The model that was validated or adapted."""
    readers: Sequence[RecipeResult] = ()
    """The answers of people or of other tools, to compare with."""
    notes: Sequence[str] = ()
    """Sentences for the first screen that are not warnings, such as what adapting changed."""

    @property
    def roster(self) -> Roster:
        """Who is who among the scans that were used."""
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

    def column(self, name: str) -> list[ClinicalValue]:
        """A manifest's column, with a value for each scan that was used. None is not given."""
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
        if self.protocol.honest_scheme == Scheme.KFOLD:
            folds = {
                f"Fold {n + 1}": np.flatnonzero(self.folds == n) for n in np.unique(self.folds)
            }
            found["test fold"] = folds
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
    def audit(self) -> DataAudit:
        """The checks of the data. A shortcut is held against the best recipe's AUC."""
        scans = [result.questions[0].levels["scan"].overall for result in self.results]
        aucs = [one["auc"].value for one in scans if self.target.kind == "classes" and one]
        return audit_data(self.roster, self.intake.modality, max(aucs, default=None))

    @cached_property
    def findings(self) -> list[AuditFinding]:
        """The whole audit, with what undermines the result first."""
        tests = [result.robustness.finding for result in self.results if result.robustness]
        first, modality = self.results[0], self.intake.modality
        wrong = first.recipe.detector_type().misfits(first.validation.data.descriptors, modality)
        misfits = misfit_finding(wrong, modality)
        return sorted([*self.audit.findings, misfits, *tests], key=lambda one: not one.undermines)

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the metrics. They name no file or patient."""
        told = [finding.text for finding in self.findings if finding.undermines]
        told += cautions(self.intake, self.protocol, self.folds)
        for result in self.results:
            refused, first = len(result.validation.refusals), result.questions[0]
            if refused > USUAL_REFUSALS * result.tested_scans:
                told.append(
                    f"In use, {result.title} would refuse {refused} of the {result.tested_scans} "
                    "test scans as unlike those it learnt from. The metrics include them."
                )
            if off := [one for one in result.questions if result.is_miscalibrated(one)]:
                worst = min(off, key=lambda one: one.reliability.coverage)
                error = worst.reliability.expected_calibration_error
                names = ", ".join(one.question.name for one in off if one.question.name)
                told.append(
                    f"On these patients, {result.title} is not calibrated"
                    f"{f' for {names}' if names else ''}: the truth was ruled out for "
                    f"{1 - worst.reliability.coverage:.0%} of scans, where at most "
                    f"{result.recipe.error_rate:.0%} is the aim"
                    f"{'' if error is None else f', and the calibration error is {error:.2f}'}. "
                    "Do not rely on its probabilities or on the status ok."
                )
            if result.recipe.detector_type() is ChestDetector:
                told += about_chest_encoder(self.roster, self.folds, result.title)
            if result.recipe.made_for != self.intake.modality:
                made_for = f"{result.recipe.made_for}, not {self.intake.modality}"
                told.append(f"{result.recipe.name} is for {made_for}.")
            patients = len(np.unique(self.roster.patients[first.levels["scan"].scores.scans]))
            if mixed := patients - len(first.levels["subject"].scores.labels):
                told.append(
                    f"Patients whose scans have different labels: {mixed}. They count by frame and "
                    "by scan, but have no one truth, so are left out of the metrics by patient."
                )
            if result.recipe.threshold != EVEN and not np.ptp(
                first.levels["scan"].scores.predicted
            ):
                told.append(
                    f"At its threshold, {result.title} gave every test scan the same answer."
                )
        return list(dict.fromkeys(told))

    def model(self, about: str = "") -> Model:
        """The first recipe fitted to every training patient, with this study on its card."""
        roster, result = self.roster, self.results[0]
        labels, patients = (one[~roster.external] for one in (roster.labels, roster.patients))
        counts = count_by_class(labels, patients, len(roster.classes)).tolist()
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
            "altered": result.robustness.finding.figures if result.robustness else {},
            "about": about,
            **result.by_question(card_metrics),
        }
        return Model(result.final, Card.model_validate(card), self, result.recipe.name)


def software_versions() -> dict[str, str]:
    """Of Pleura, Python and the libraries that a result depends on."""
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
