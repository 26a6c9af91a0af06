"""Seeded synthetic lung ultrasound of newborns, with known truth.

Synthetic scans are for demonstrations and tests. They never back an accuracy claim.
"""

from pleura.scans.simulator.clips import Truth, simulate_clip
from pleura.scans.simulator.cohorts import (
    BALANCED,
    WHOLE,
    CohortShape,
    Group,
    plan_cohort,
    write_clip,
    write_cohort,
    write_manifest,
)
from pleura.scans.simulator.geometry import Condition, Probe, Zone

__all__ = [
    "BALANCED",
    "WHOLE",
    "CohortShape",
    "Condition",
    "Group",
    "Probe",
    "Truth",
    "Zone",
    "plan_cohort",
    "simulate_clip",
    "write_clip",
    "write_cohort",
    "write_manifest",
]
