"""Who is in a synthetic cohort and what each clip will show, before any pixel is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

import numpy as np
from numpy.random import Generator

from pleura.errors import UsageError
from pleura.scans.simulator.clips import DEFAULT_FRAMES, DEFAULT_SIZE, check_settings, in_view
from pleura.scans.simulator.findings import Findings, draw_findings
from pleura.scans.simulator.patients import Patient, draw_patient
from pleura.scans.simulator.scanners import SITES
from pleura.scans.simulator.vocabulary import Condition, Zone


@dataclass(frozen=True)
class Group:
    """The patients with one condition, and the clips that they have between them."""

    condition: Condition
    patients: int
    clips: int

    def __post_init__(self) -> None:
        if not 1 <= self.patients <= self.clips:
            raise UsageError(
                f"{self.condition}: needs at least one patient and a clip for each, "
                f"not {self.patients} patients and {self.clips} clips"
            )


@dataclass(frozen=True)
class CohortShape:
    groups: tuple[Group, ...]
    frames: int = DEFAULT_FRAMES
    size: tuple[int, int] = DEFAULT_SIZE
    """Rows and columns."""

    def __post_init__(self) -> None:
        check_settings(frames=self.frames, size=self.size)
        if not self.groups:
            raise UsageError("a synthetic cohort needs at least one condition")
        if any(side % 2 for side in self.size):
            raise UsageError(f"video needs an even number of rows and columns, not {self.size}")

    @classmethod
    def even(
        cls,
        conditions: Iterable[str],
        patients: int,
        clips: int,
        *,
        frames: int = DEFAULT_FRAMES,
        size: tuple[int, int] = DEFAULT_SIZE,
    ) -> Self:
        """`patients` for each condition, and `clips` for each patient."""
        groups = (Group(Condition(name), patients, patients * clips) for name in conditions)
        return cls(tuple(groups), frames, size)


BALANCED = CohortShape.even(Condition, patients=4, clips=6)
"""The neonatal paper's balanced set: 24 patients and 144 clips."""

WHOLE = CohortShape(
    (
        Group(Condition.NORMAL, patients=6, clips=37),
        Group(Condition.CLD, patients=6, clips=36),
        Group(Condition.CONSOLIDATION, patients=7, clips=61),
        Group(Condition.PNEUMOTHORAX, patients=5, clips=21),
        Group(Condition.RDS, patients=7, clips=49),
        Group(Condition.TTN, patients=11, clips=106),
    )
)
"""Its table 2: 42 patients and 310 clips."""


@dataclass(frozen=True, kw_only=True)
class ClipPlan:
    """All that is needed to draw one clip, and to describe it in a manifest."""

    file_name: str
    subject: str
    patient: Patient
    zone: Zone
    findings: Findings
    seed: int
    frames: int
    size: tuple[int, int]


def plan_cohort(shape: CohortShape, *, seed: int = 0) -> list[ClipPlan]:
    """The plans in order of file name. Patients are numbered at random, to hide their labels."""
    check_settings(seed=seed, frames=shape.frames, size=shape.size)
    random = np.random.default_rng(seed)
    visits = [
        (group.condition, group.clips // group.patients + (index < group.clips % group.patients))
        for group in shape.groups
        for index in range(group.patients)
    ]
    numbers = random.permutation(len(visits)) + 1
    plans = []
    # Sites take patients in turn, so that each sees about the same mix of conditions.
    for (condition, clips), number, site in zip(visits, numbers, cycle(SITES)):
        patient = draw_patient(condition, site, random)
        subject = f"synthetic-{number:03}"
        for take, zone in enumerate(_zones(condition, clips, random), start=1):
            plans.append(
                ClipPlan(
                    file_name=f"{subject}-{take:02}-{zone}.mp4",
                    subject=subject,
                    patient=patient,
                    zone=zone,
                    findings=in_view(draw_findings(patient, zone, random), patient),
                    seed=int(random.integers(2**63)),
                    frames=shape.frames,
                    size=shape.size,
                )
            )
    return sorted(plans, key=lambda plan: plan.file_name)


def _zones(condition: Condition, clips: int, random: Generator) -> list[Zone]:
    """Zones in turn, from either side. A pneumothorax with few clips is on that side only."""
    zones = list(Zone)
    if random.random() < 0.5:
        zones = zones[3:] + zones[:3]
    if condition is Condition.PNEUMOTHORAX and clips < len(zones):
        zones = zones[:3]
    return list(islice(cycle(zones), clips))
