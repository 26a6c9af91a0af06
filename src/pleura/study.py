"""A whole study: extraction, cross-validation of each recipe, comparisons and the audit."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from importlib import metadata
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from pleura.audits.cautions import cautions
from pleura.audits.data import DataAudit, audit_data, misfit_finding
from pleura.audits.robustness import Robustness, RobustnessTest
from pleura.audits.shortcuts import AuditFinding
from pleura.cohorts.cohort import ClinicalKind, ClinicalValue, Cohort
from pleura.cohorts.spelling import role_of
from pleura.cohorts.targets import Pool, Question, Target
from pleura.errors import CohortError, PleuraError, UsageError
from pleura.evaluation.biomarkers import Biomarker, biomarkers
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import Difference, Run, Significance, paired_differences
from pleura.evaluation.cross_validation import CrossValidation, cross_validate
from pleura.evaluation.diagnostic import Diagnostic
from pleura.evaluation.learning_curve import LearningCurve, is_quick, learning_curve
from pleura.evaluation.metrics import Metrics, Reliability, measure
from pleura.evaluation.splits import (
    LEAKY_SCHEMES,
    NEVER_TESTED,
    Protocol,
    Scheme,
    assign_folds,
    leaky_folds,
)
from pleura.evaluation.subgroups import read_column, subgroups
from pleura.evaluation.verdict import Claim, is_miscalibrated
from pleura.extraction.dataset import Dataset
from pleura.extraction.extractor import Extractor, usual_modality
from pleura.extraction.intake import Intake, bad_files, check_memory, take_in
from pleura.extraction.roster import Roster
from pleura.learning.adapters import OnFeatures
from pleura.learning.discriminant import SelectedLda
from pleura.learning.folds import count_by_class
from pleura.learning.predictors import Estimator
from pleura.learning.samples import Codes
from pleura.learning.schedule import History
from pleura.models.card import DECILES, Card
from pleura.models.classifier import ScanClassifier, SharedFits
from pleura.models.model import Model
from pleura.recipes.recipe import Recipe
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.uncertainty.chest_checks import ChestChecks, ChestDetector
from pleura.uncertainty.decision import EVEN
from pleura.version import __version__

CLINICAL_ONLY = "clinical values only"
USUAL_REFUSALS = 0.05
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "av", "pillow", "pydicom", "onnxruntime")
_UNGUARDED = {"refuse_unfamiliar": False}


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
        return sum(len(fold.scans) for fold in self.validation.folds)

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

    @property
    def learnt_films(self) -> int:
        """How many of the tested films the chest encoder was trained on."""
        tested = np.concatenate([fold.scans for fold in self.validation.folds])
        return int(ChestChecks(*self.validation.data.descriptors[tested].T).learnt.sum())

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
        scans = np.concatenate([data.owners[np.isin(data.owners, fold.scans)] for fold in folds])
        labels = self.roster.labels[scans]
        right, counted = np.hstack(curves) == labels, self.questions[0].levels["frame"].by_class
        by_class = [right[:, labels == code].mean(axis=1) for code in counted]
        balanced = np.mean(by_class, axis=0)
        return {"accuracy": right.mean(axis=1).tolist(), "balanced_accuracy": balanced.tolist()}

    @cached_property
    def biomarkers(self) -> list[Biomarker]:
        """How each feature differs between the classes."""
        if self.is_saved:
            return []
        labels = self.roster.labels[~self.roster.external]
        return biomarkers(self.training, labels, self.roster.classes, self.recipe.feature_names())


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
            if result.recipe.detector_type() is ChestDetector and (learnt := result.learnt_films):
                told.append(
                    f"Pleura's chest encoder was trained on {learnt} of the test films, with their "
                    f"labels, so {result.title} was not tested on unseen patients and its metrics "
                    "are too high. Use other films, or --set chest=none."
                )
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


def run_study(
    cohort: Cohort,
    test: Cohort | None,
    recipes: Mapping[str, Recipe],
    protocol: Protocol,
    runner: Runner,
    *,
    stated: Modality | None = None,
    skip_bad: bool = False,
    pool: Pool | None = None,
    estimator: object = None,
) -> Study:
    """Test every recipe on the same folds.

    The modality is the headers', else the `stated` one, a recipe's own, or the pictures'.
    """
    if test and dict(test.clinical) != dict(cohort.clinical):
        raise CohortError(f"Load {test.name} with clinical=cohort.clinical, as the training data.")
    # Wrong settings, missing extras and too few patients are told before the long work.
    listed = Roster.of_listing(cohort, test, protocol.positive)
    _check_settings(listed.target, recipes, pool, protocol.seed)
    assign_folds(listed, protocol)
    made_for = [recipe.made_for for recipe in recipes.values()]
    modality = usual_modality(cohort.entries, stated or (made_for[0] if all(made_for) else None))
    extractors = [
        Extractor.settled(one, cohort.entries, modality, stated) for one in recipes.values()
    ]
    one_split = protocol.scheme in (Scheme.HOLDOUT, Scheme.EXTERNAL)
    for extractor in extractors:
        check_memory(len(cohort), extractor.recipe, 1 if one_split else runner.workers)
    intake = take_in(cohort, test, extractors, modality, runner, skip_bad, protocol.positive)
    try:
        folds = assign_folds(intake.roster, protocol)
    except CohortError as error:
        if not intake.skipped:
            raise
        raise bad_files(intake.skipped, f"{error}\nThese scans were left out:") from error

    roster, results, baselines = intake.roster, [], {}
    for title, extractor, data in zip(recipes, extractors, intake.datasets, strict=True):
        classifier = ScanClassifier(
            recipe=extractor.recipe,
            target=roster.target,
            modality=modality,
            clinical=cohort.clinical,
            pool=pool or _usual_pool(roster, extractor.recipe),
            seed=protocol.seed,
            estimator=_adapted(estimator, roster.target, protocol.seed),
        )
        test_of = RobustnessTest(extractor, roster, folds, protocol.stress)
        results.append(cross_validated(title, classifier, data, roster, protocol, runner, test_of))
        if cohort.clinical:
            recipe = extractor.recipe.model_copy(update=_UNGUARDED)
            alone = replace(classifier, recipe=recipe, estimator=SelectedLda(0))
            honest = replace(protocol, scheme=protocol.honest_scheme)
            values = data.without_pictures()
            baselines[title] = cross_validated(CLINICAL_ONLY, alone, values, roster, honest, runner)
    pairs = [*combinations(results, 2), *zip(results, baselines.values(), strict=False)]
    differences = [one for pair in pairs for one in differences_between(*pair)]
    baseline = next(iter(baselines.values()), None)
    study = Study(protocol, intake, folds, results, baseline, differences)
    if protocol.learning_curve:  # A network must be fitted before its checkpoints are discarded.
        _ = study.learning_curves
    return study


def software_versions() -> dict[str, str]:
    """Of Pleura, Python and the libraries that a result depends on."""
    import cv2

    ours = {"pleura": __version__, "python": platform.python_version(), "opencv": cv2.__version__}
    return ours | {name: metadata.version(name) for name in _LIBRARIES}


def _check_settings(
    target: Target, recipes: Mapping[str, Recipe], pool: Pool | None, seed: int
) -> None:
    question = target.questions()[0]
    one_sided = any(one.threshold != EVEN or one.sensitivity for one in recipes.values())
    if pool not in (None, *target.pools):
        raise UsageError(f"For this target, --pool is one of: {', '.join(target.pools)}.")
    if one_sided and question.positive is None:
        raise UsageError("A threshold or a sensitivity needs two classes, or findings.")
    if question.well is None and (one_sided or pool == "max"):
        advice = "Name the disease with --positive." if len(question.classes) == 2 else ""
        raise UsageError(
            f"It is not plain which of {', '.join(question.classes)} means no disease, and "
            f"{'the threshold' if one_sided else '--pool max'} depends on that. "
            f"{advice or 'Call that class normal, with --merge normal=NAME.'}"
        )
    for recipe in recipes.values():
        if recipe.modality:
            recipe.estimator(seed)


def _adapted(estimator: Any, target: Target, seed: int) -> Estimator | None:
    """A user's scikit-learn estimator, with `seed` wherever it has none of its own."""
    if estimator is None:
        return None
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise UsageError("estimator= takes a scikit-learn estimator, such as LogisticRegression().")
    given = estimator.get_params()
    seeds = {key: seed for key in given if key.endswith("random_state") and given[key] is None}
    return OnFeatures(clone(estimator).set_params(**seeds), getattr(target, "scale", None))


def _usual_pool(roster: Roster, recipe: Recipe) -> Pool:
    """The worst scan decides where disease can lie in one series or one zone alone."""
    target, training = roster.target, ~roster.external
    kinds = np.unique(np.column_stack([roster.patients, roster.labels])[training], axis=0)
    mixed = np.bincount(kinds[:, 0]) > 1
    several = np.bincount(roster.patients[training]) > 1
    focal = recipe.deciding_share() < 1 or mixed.sum() > several.sum() / 10
    worst = target.kind == "classes" and target.questions()[0].well is not None and focal
    return "max" if worst else target.pools[0]


def cross_validated(
    title: str,
    classifier: ScanClassifier,
    data: Dataset,
    roster: Roster,
    protocol: Protocol,
    runner: Runner,
    robustness: RobustnessTest | None = None,
) -> RecipeResult:
    """A classifier's result in each repeat of the protocol."""
    kfold, shared, runs = protocol.honest_scheme == Scheme.KFOLD, SharedFits(), []
    leaky = _leaky(classifier, data, protocol, runner) if protocol.scheme in LEAKY_SCHEMES else {}
    for repeat in range(protocol.repeats):
        seed = (protocol.seed + repeat) % 2**32
        folds = assign_folds(roster, replace(protocol, seed=seed))
        validation = cross_validate(
            replace(classifier, seed=seed),
            data,
            folds,
            runner,
            shared=(SharedFits() if repeat else shared) if kfold else None,
            description="Testing folds" if robustness else "Testing clinical values",
            also=None if repeat else robustness,
        )
        runs.append((validation, seed))
    questions = [
        replace(one, leaky=leaky[one.question.name]["scan"]) if leaky else one
        for one in question_results(classifier, runs)
    ]
    summary = robustness.summary(title) if robustness else None
    return RecipeResult(title, classifier, runs[0][0], questions, summary, roster, runner, shared)


def question_results(
    classifier: ScanClassifier, runs: Sequence[tuple[CrossValidation, int]]
) -> list[QuestionResult]:
    """For each question that some scan has a label for. Each run comes with its seed."""
    measured = [measure(validation, classifier.target, seed) for validation, seed in runs]
    results = []
    for place, question in enumerate(classifier.target.questions()):
        if levels := measured[0].get(question.name):
            decisions = [fold.decisions[place] for fold in runs[0][0].folds]
            equal_priors = classifier.recipe.equal_priors and not decisions[0].at_prevalence
            repeats = [
                Run.of(metrics[question.name]["scan"], validation.fold_of_scan)
                for metrics, (validation, _) in zip(measured, runs, strict=True)
            ]
            reliability = levels["scan"].reliability(equal_priors=equal_priors)
            thresholds = [decision.threshold for decision in decisions]
            results.append(QuestionResult(question, levels, reliability, thresholds, repeats))
    return results


def _leaky(
    classifier: ScanClassifier, data: Dataset, protocol: Protocol, runner: Runner
) -> dict[str, dict[str, Metrics]]:
    frames = data.by_frame()
    folds = leaky_folds(classifier.target.strata(frames.labels.truth), protocol)
    recipe = classifier.recipe.model_copy(update={"calibrate": False, **_UNGUARDED})
    plain = replace(classifier, recipe=recipe)
    validation = cross_validate(plain, frames, folds, runner, description="Splitting by image")
    # The confidence intervals still draw whole patients.
    units = frames.labels._replace(units=data.labels.units[data.owners])
    by_patient = replace(validation, data=replace(frames, labels=units))
    return measure(by_patient, classifier.target, protocol.seed)


def differences_between(first: RecipeResult, second: RecipeResult) -> list[Difference]:
    """For each question, `first` minus `second` on the same scans."""
    return [
        Difference(
            first.title,
            second.title,
            ours.question.name,
            ours.question.headline,
            paired_differences(ours.levels, theirs.levels),
            Significance.of(ours.runs, theirs.runs) if len(ours.runs) > 1 else None,
        )
        for ours, theirs in zip(first.questions, second.questions, strict=True)
    ]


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
