"""The final fit, on every training patient, with the evaluation written into its card."""

from dataclasses import asdict
from datetime import date

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.evaluation.guarding import fit_guards
from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.results import Evaluation
from pleura.learning.folds import count_by_class
from pleura.models.card import Card, ClassCount, Figure
from pleura.models.model import Model


def fit_model(evaluation: Evaluation, about: str = "") -> Model:
    """The evaluation is of one recipe. An external test set stays out of the fit."""
    study, (result,) = evaluation.study, evaluation.results
    measured = result.measured
    rows, held = measured.training_rows, result.trial.held
    # Where every training patient was tested in turn, those scores are the ones to calibrate on.
    tested = study.scores(held.probabilities, measured.scans[held.rows], result.recipe)
    with threadpool_limits(1), measured.runner.as_current():
        held_out = tested if np.array_equal(held.rows, rows) else None
        guards = fit_guards(study, measured, measured.final_estimator, rows, held_out)
    return Model(
        recipe=result.recipe,
        modality=study.modality,
        classes=study.roster.classes,
        clinical=study.clinical,
        decision=guards.decision,
        familiarity=guards.familiarity,
        population=guards.population,
        card=_card(evaluation, about),
        predictor=measured.final_estimator.predictor_,
        evaluation=evaluation,
    )


def _card(evaluation: Evaluation, about: str) -> Card:
    roster, (result,) = evaluation.study.roster, evaluation.results
    labels = roster.labels[~roster.external]
    patients = count_by_class(labels, roster.patients[~roster.external], len(roster.classes))
    return Card(
        created=date.today().isoformat(),
        versions=software_versions(),
        training={
            name: ClassCount(patients=patients[code], scans=np.count_nonzero(labels == code))
            for code, name in enumerate(roster.classes)
        },
        testing=describe_test(evaluation.study),
        figures={
            level: {name: Figure(**asdict(figure)) for name, figure in metrics.overall.items()}
            for level, metrics in result.levels.items()
        },
        cautions=tuple(evaluation.cautions),
        evidence=result.evidence,
        reliability={
            name: getattr(result.reliability, name)
            for name in ("expected_calibration_error", "coverage", "uncertain")
        }
        | {"refused": len(result.trial.doubts) / result.tested_scans},
        altered=dict(result.stress.finding.figures) if result.stress else {},
        about=about,
    )
