"""Opening a model file, trusting nothing in it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.loading import StrPath
from pleura.cohorts.ranges import ClinicalRanges
from pleura.errors import ModelFileError
from pleura.learning.predictors import Predictor, QuadraticPredictor
from pleura.learning.samples import Samples
from pleura.models.archive import damaged, unpack
from pleura.models.card import Card
from pleura.models.model import Model
from pleura.recipes.registry import recipe_names, recipe_type
from pleura.recipes.settings import FROM_MODEL_FILE
from pleura.scans.scan import Modality
from pleura.uncertainty.decision import Decision
from pleura.uncertainty.out_of_distribution import OutOfDistributionDetector
from pleura.uncertainty.population import Population


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    recipe: str
    settings: dict[str, Any]
    modality: Modality
    classes: tuple[str, ...]
    decision: Decision
    clinical: dict[str, ClinicalKind]
    card: Card
    predictor: dict[str, Any]
    familiarity: OutOfDistributionDetector | None = None
    population: Population | None = None


def built_in_models() -> dict[str, Path]:
    return {file.stem: file for file in Path(__file__).with_name("built_in").glob("*.pleura")}


def load_model(path: StrPath) -> Model:
    """Open a `.pleura` file, or a built-in model by its name. This runs no code from it."""
    path = built_in_models().get(os.fspath(path), Path(path))
    try:
        document = _Document.model_validate(unpack(path))
        if document.recipe not in recipe_names():
            raise _from_a_newer_pleura(path, f"the recipe {document.recipe!r}")
        kind = recipe_type(document.recipe)
        # A file that does not say was trained on pictures with their own margins left on.
        settings = {"borders": "added"} | document.settings
        recipe = kind.model_validate(settings, context=FROM_MODEL_FILE)
        predictor = kind.predictor_type.model_validate(document.predictor)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise _from_a_newer_pleura(path, f"the field {field!r}") from error
        raise damaged(path, f"{field}: {problem['msg']}") from error
    model = Model(
        recipe=recipe,
        modality=document.modality,
        classes=document.classes,
        clinical=document.clinical,
        decision=document.decision.model_copy(
            update={"usual_slices": getattr(recipe, "slices", None)}
        ),
        card=document.card,
        predictor=predictor,
        familiarity=document.familiarity,
        population=document.population or _inferred_population(predictor),
    )
    if not _parts_fit_together(model):
        raise damaged(path, "its parts do not fit together")
    return model


def _inferred_population(predictor: Predictor) -> Population:
    """For a file that records none. Only `auto` kept the spread of its clinical values."""
    moments = {}
    if isinstance(predictor, QuadraticPredictor):
        starts = np.cumsum([0, *(len(coding.fill) for coding in predictor.clinical)])
        for coding, column in zip(predictor.clinical, starts, strict=False):
            if coding.categories is None and column < len(predictor.centre):
                moments[coding.name] = predictor.centre[column], predictor.reach[column] / 4
    return Population(clinical=ClinicalRanges.from_moments(moments))


def _parts_fit_together(model: Model) -> bool:
    """Try it on a blank row, so that a bad file fails now and not on a patient's scan."""
    recipe, predictor = model.recipe, model.predictor
    if recipe.modality is None and recipe.made_for != model.modality:
        return False
    if (
        isinstance(predictor, QuadraticPredictor)
        and len(predictor.features) != recipe.row_shape()[0]
    ):
        return False
    blank = np.zeros((1, *model.recipe.row_shape()), np.float32)
    try:
        with np.errstate(all="ignore"):
            trial = model.predictor.probabilities(Samples.of_scans([blank], [{}], model.clinical))
            model.decision.answers(model.decision.of_scan(trial))
            if model.familiarity and model.familiarity.outlines:
                model.familiarity.outlines.distances(blank)
    except (ValueError, TypeError, LookupError):
        return False
    distinct = len(set(model.classes))
    return trial.shape == (1, distinct) == (1, len(model.classes)) and bool(
        np.isfinite(trial).all()
    )


def _from_a_newer_pleura(path: Path, what: str) -> ModelFileError:
    return ModelFileError(
        f"{path} uses {what[:100]}, which this Pleura does not know. It is damaged or from a "
        "newer Pleura: upgrade Pleura to open it."
    )
