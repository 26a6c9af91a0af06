"""A classifier and its card as a model file's document, and back. Nothing in a file is trusted."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.ranges import ClinicalRanges
from pleura.cohorts.targets import AnyTarget
from pleura.errors import ModelFileError, PleuraError
from pleura.learning.predictors import CombinedPredictor, Predictor, QuadraticPredictor
from pleura.learning.samples import Samples
from pleura.models.archive import damaged, pack, unpack
from pleura.models.card import Card
from pleura.models.classifier import DECISION_TYPES, ScanClassifier
from pleura.recipes.registry import recipe_package, recipe_type
from pleura.recipes.settings import FROM_MODEL_FILE
from pleura.scans.scan import Modality
from pleura.uncertainty.population import Population


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    recipe: str
    package: str | None = None
    settings: dict[str, Any]
    modality: Modality
    classes: tuple[str, ...]
    target: dict[str, Any]
    decision: dict[str, Any] | list[dict[str, Any]]
    clinical: dict[str, ClinicalKind]
    card: Card
    predictor: dict[str, Any]
    detector: dict[str, Any] | None = Field(None, alias="familiarity")
    population: Population


def write_model(classifier: ScanClassifier, card: Card, context: str | None = None) -> bytes:
    """The bytes of a `.pleura` file. `context` is pydantic's, for the recipe's settings."""
    decisions = [decision.model_dump() for decision in classifier.decisions]
    return pack(
        {
            "recipe": classifier.recipe.name,
            "package": recipe_package(classifier.recipe),
            "settings": classifier.recipe.model_dump(context=context),
            "modality": classifier.modality,
            "classes": classifier.target.names,
            "target": classifier.target.model_dump(exclude={"names"}),
            "clinical": dict(classifier.clinical),
            "decision": decisions if len(decisions) > 1 else decisions[0],
            "card": card.model_dump(mode="json"),
            "predictor": classifier.fitted_predictor.model_dump(),
            "familiarity": classifier.detector and classifier.detector.model_dump(),
            "population": classifier.population.model_dump(),
        }
    )


def read_model(path: Path) -> tuple[ScanClassifier, Card]:
    """What a `.pleura` file of any released format holds, or a `ModelFileError`."""
    version, stored = unpack(path)
    if version == 1:
        with suppress(AttributeError, LookupError, TypeError, ValueError):  # Told below.
            stored = _from_format_1(stored)
    try:
        document = _Document.model_validate(stored)
        classifier = _classifier(document)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            raise damaged(path, f"{field}: {problem['msg']}") from error
        raise ModelFileError(
            f"{path} uses the field {field[:100]!r}, which this Pleura does not know. It is "
            "damaged or from a newer Pleura: upgrade Pleura to open it."
        ) from error
    except PleuraError as error:
        raise ModelFileError(f"{path} cannot be opened. {error}") from error
    if not _parts_fit_together(classifier):
        raise damaged(path, "its parts do not fit together")
    return classifier, document.card


def _classifier(document: _Document) -> ScanClassifier:
    kind, stored = recipe_type(document.recipe, document.package), document.decision
    target: AnyTarget = TypeAdapter(AnyTarget).validate_python(
        document.target | {"names": document.classes}
    )
    each = stored if isinstance(stored, list) else [stored]
    decisions = [DECISION_TYPES[target.kind].model_validate(one) for one in each]
    recipe, detector = (
        kind.model_validate(document.settings, context=FROM_MODEL_FILE),
        document.detector,
    )
    return ScanClassifier(
        recipe=recipe,
        target=target,
        modality=document.modality,
        clinical=document.clinical,
        pool=decisions[0].pool if decisions else "mean",
        predictor=_predictor(document.predictor, kind.predictor_type),
        decisions=decisions,
        detector=None if detector is None else recipe.detector_type().model_validate(detector),
        population=document.population,
    )


def _predictor(stored: dict[str, Any], kind: type[Predictor]) -> Predictor:
    if not isinstance(parts := stored.get("parts"), list):
        return kind.model_validate(stored)
    each = [None if part is None else kind.model_validate(part) for part in parts]
    return CombinedPredictor.model_validate(stored | {"parts": each})


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had one class a scan, kept pictures' own margins, and recorded no population."""
    settings, decision, predictor = (stored[key] for key in ("settings", "decision", "predictor"))
    focal = decision.get("deciding_share", 1) < 1 and decision.get("well") is not None
    moments, column = {}, 0
    for coding in predictor["clinical"] if "reach" in predictor else ():
        if coding["categories"] is None:  # Only `auto` kept the spread of its clinical values.
            moments[coding["name"]] = predictor["centre"][column], predictor["reach"][column] / 4
        column += len(coding["fill"])
    return stored | {
        "settings": {"borders": "added"}
        | ({"chest": None} if stored["recipe"] == "auto" else {})
        | settings,
        "target": {"kind": "classes"} | {key: decision.get(key) for key in ("positive", "well")},
        "decision": decision
        | {"usual_slices": settings.get("slices"), "pool": "max" if focal else "mean"},
        "population": Population(clinical=ClinicalRanges.from_moments(moments)),
    }


def _parts_fit_together(classifier: ScanClassifier) -> bool:
    """Try it on a blank row, so that a bad file fails now and not on a patient's scan."""
    recipe, predictor, names = classifier.recipe, classifier.predictor, classifier.target.names
    if recipe.modality is None and recipe.made_for != classifier.modality:
        return False
    if (
        isinstance(predictor, QuadraticPredictor)
        and (len(predictor.features),) != recipe.row_shape()
    ):
        return False
    blank, questions = np.zeros((1, *recipe.row_shape()), np.float32), classifier.target.questions()
    try:
        with np.errstate(all="ignore"):
            frames = classifier.of_frames(Samples.of_scans([blank], [{}], classifier.clinical))
            for decision, row, question in zip(
                classifier.decisions, frames, questions, strict=True
            ):
                decision.decide(decision.of_scans(row, np.arange(1)))
                if row.shape != (1, question.width) or not np.isfinite(row).all():
                    return False
            if classifier.detector and classifier.detector.reconstruction_error:
                classifier.detector.reconstruction_error.distances(blank)
    except (ValueError, TypeError, LookupError):
        return False
    return len(set(names)) == len(names)
