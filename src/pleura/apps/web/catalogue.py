"""The models that a server offers."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np

from pleura.apps.model_facts import choices_of
from pleura.apps.web.replies import ClinicalField, ServedModel
from pleura.cohorts.spelling import encodable
from pleura.errors import ScanError, UsageError
from pleura.features.signs import measure_signs
from pleura.models.loading import load_model
from pleura.models.model import Model
from pleura.scans.scan import Modality, Scan


def load_models(paths: Sequence[str]) -> dict[str, Model]:
    """By name, which is the stem of the file."""
    names = [encodable(Path(path).stem) for path in paths]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two models would both be called {name!r}. Rename one file.")
    return {name: load_model(path) for name, path in zip(names, paths, strict=True)}


def warm(model: Model) -> None:
    """Load the readers, kernels and graphs now, so that the first patient does not wait."""
    for reader in ("stills", "video", "dicom.reading"):
        import_module(f"pleura.scans.{reader}")
    # Two dark lungs in a bright body, so that a segmenter lets it through to the later steps.
    chest = np.full((256, 256), 0.7, np.float32)
    for across in (80, 176):
        cv2.ellipse(chest, (across, 120), (36, 78), 0, 0, 360, (0.25,), -1)
    moving = model.modality == Modality.ULTRASOUND
    grain = np.random.default_rng(0).uniform(-0.05, 0.05, (16 if moving else 1, *chest.shape))
    scan = Scan.from_array(chest + grain, frame_rate=20)
    model.predict(scan, dict.fromkeys(model.clinical))
    if moving:
        with suppress(ScanError):
            measure_signs(scan)


def describe(name: str, model: Model) -> ServedModel:
    seen = choices_of(model)
    return ServedModel(
        name=name,
        recipe=model.recipe.name,
        modality=model.modality,
        classes=list(model.classes),
        clinical=[
            ClinicalField(name=field, kind=kind, categories=sorted(seen.get(field, ())))
            for field, kind in model.clinical.items()
        ],
        card=model.card,
    )
