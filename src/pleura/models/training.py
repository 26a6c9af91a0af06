"""The final fit, on every training patient, with the evaluation written into its card."""

from dataclasses import asdict
from datetime import date

import numpy as np

from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.results import Evaluation
from pleura.evaluation.roster import count_by_class
from pleura.models.card import Card, ClassCount, Figure
from pleura.models.model import Model


def fit_model(evaluation: Evaluation) -> Model:
    """The evaluation is of one recipe. An external test set stays out of the fit."""
    study, (result,) = evaluation.study, evaluation.results
    return Model(
        recipe=result.recipe,
        modality=study.modality,
        classes=study.roster.classes,
        clinical=study.clinical,
        decision=study.decision(result.recipe),
        card=_card(evaluation),
        predictor=result.measured.final_estimator.predictor_,
        evaluation=evaluation,
    )


def _card(evaluation: Evaluation) -> Card:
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
    )
