"""Scans in the data that do not look like its modality."""

import numpy as np

from pleura.evaluation.audit.findings import Finding
from pleura.imaging.appearance import Look
from pleura.learning.novelty import RULE_BROKEN_BY
from pleura.learning.picture_kind import faults
from pleura.scans.scan import Modality


def misfit_finding(looks: Look, modality: Modality) -> Finding:
    """Enough of them teach a model to answer for such pictures too."""
    rows = np.flatnonzero(np.any(list(faults(looks, modality).values()), axis=0))
    many = len(rows) > max(1, RULE_BROKEN_BY * len(looks))
    text = f"Scans that do not look like {modality}: {len(rows)} of {len(looks)}."
    if many:
        text += " A model that learns from so many will not refuse their like. Check the modality."
    return Finding("wrong_pictures", text, many, {"scans": len(rows)}, tuple(rows.tolist()))
