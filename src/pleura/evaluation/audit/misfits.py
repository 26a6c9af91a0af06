"""Scans in the data that do not look like its modality."""

import numpy as np

from pleura.audit.shortcuts import AuditFinding
from pleura.imaging.descriptor import Descriptor
from pleura.scans.scan import Modality
from pleura.uncertainty.modality_rules import faults
from pleura.uncertainty.out_of_distribution import RULE_BROKEN_BY


def misfit_finding(looks: Descriptor, modality: Modality) -> AuditFinding:
    """Enough of them teach a model to answer for such pictures too."""
    rows = np.flatnonzero(np.any(list(faults(looks, modality).values()), axis=0))
    many = len(rows) > max(1, RULE_BROKEN_BY * len(looks))
    text = f"Scans that do not look like {modality}: {len(rows)} of {len(looks)}."
    if many:
        text += " A model that learns from so many will not refuse their like. Check the modality."
    return AuditFinding("wrong_pictures", text, many, {"scans": len(rows)}, tuple(rows.tolist()))
