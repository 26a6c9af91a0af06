"""The final fit, on every training patient, with the evaluation written into its card."""

from dataclasses import asdict
from datetime import date

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.evaluation.method import describe_test, software_versions
from pleura.evaluation.results import Evaluation
from pleura.evaluation.roster import count_by_class
from pleura.evaluation.study import Study
from pleura.models.card import Card, ClassCount, Figure
from pleura.models.model import Model


def fit_model(study: Study, evaluation: Evaluation) -> Model:
    """The study has one recipe. An external test set stays out of the fit."""
    (measured,), roster = study.measurements.values(), study.roster
    rows = np.flatnonzero(~roster.external[measured.scans])
    scans = measured.scans[rows]
    estimator = measured.recipe.estimator(study.protocol.seed)
    with threadpool_limits(1):
        estimator.fit(measured.samples[rows], roster.labels[scans], roster.units[scans])
    card = _card(evaluation)
    return Model(
        measured.recipe, roster.classes, study.clinical, card, estimator.predictor_, evaluation
    )


def _card(evaluation: Evaluation) -> Card:
    roster, (result,) = evaluation.roster, evaluation.results
    labels = roster.labels[~roster.external]
    patients = count_by_class(labels, roster.patients[~roster.external], len(roster.classes))
    return Card(
        created=date.today().isoformat(),
        versions=software_versions(),
        training={
            name: ClassCount(patients=patients[code], scans=np.count_nonzero(labels == code))
            for code, name in enumerate(roster.classes)
        },
        testing=describe_test(evaluation),
        figures={
            level: {name: Figure(**asdict(figure)) for name, figure in metrics.overall.items()}
            for level, metrics in result.levels.items()
        },
        cautions=tuple(evaluation.cautions),
    )
