"""The models that a server offers."""

from collections.abc import Sequence
from pathlib import Path

from pleura.apps.model_facts import choices_of
from pleura.apps.web.replies import ClinicalField, ServedModel
from pleura.cohorts.spelling import encodable
from pleura.errors import UsageError
from pleura.models.loading import load_model
from pleura.models.model import Model


def load_models(paths: Sequence[str]) -> dict[str, Model]:
    """By name, which is the stem of the file."""
    names = [encodable(Path(path).stem) for path in paths]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two models would both be called {name!r}. Rename one file.")
    return {name: load_model(path) for name, path in zip(names, paths, strict=True)}


def describe(name: str, model: Model) -> ServedModel:
    seen, positive = choices_of(model), model.decision.positive
    return ServedModel(
        name=name,
        recipe=model.recipe.name,
        modality=model.modality,
        classes=list(model.classes),
        positive=None if positive is None else model.classes[positive],
        clinical=[
            ClinicalField(name=field, kind=kind, categories=sorted(seen.get(field, ())))
            for field, kind in model.clinical.items()
        ],
        card=model.card,
    )
