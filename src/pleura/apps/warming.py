"""Getting a model ready, for a front end that stays up."""

from contextlib import suppress
from importlib import import_module

import cv2
import numpy as np

from pleura.errors import ScanError
from pleura.features.signs import measure_signs
from pleura.models.model import Model
from pleura.scans.scan import Modality, Scan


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
