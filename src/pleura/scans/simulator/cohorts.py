"""Planning a synthetic cohort, and writing its clips and manifest."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Self

import av
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.errors import UsageError
from pleura.outputs import write_files
from pleura.scans.simulator import clips as drawing
from pleura.scans.simulator.clips import DEFAULT_FRAMES, DEFAULT_SIZE, FRAME_RATE
from pleura.scans.simulator.findings import Findings, Patient, draw_findings, draw_patient
from pleura.scans.simulator.geometry import SITES, Condition, Zone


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
    """How many patients and clips a cohort has, and how large the clips are."""

    groups: tuple[Group, ...]
    frames: int = DEFAULT_FRAMES
    size: tuple[int, int] = DEFAULT_SIZE
    """Rows and columns."""

    def __post_init__(self) -> None:
        drawing.check_settings(frames=self.frames, size=self.size)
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
    drawing.check_settings(seed=seed, frames=shape.frames, size=shape.size)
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
                    findings=drawing.in_view(draw_findings(patient, zone, random), patient),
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


# Video keeps black at 16 and white at 235.
_VIDEO_LEVELS = np.round(np.linspace(16, 235, 256)).astype(np.uint8)
_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "21", "threads": "1"}


def write_cohort(folder: str | Path, shape: CohortShape, *, seed: int = 0) -> Path:
    """Writes every clip and then the manifest, whose path it returns."""
    plans = plan_cohort(shape, seed=seed)
    for plan in plans:
        write_clip(plan, folder)
    return write_manifest(plans, folder)


def write_clip(plan: ClipPlan, folder: str | Path) -> Path:
    """Writes one H.264 clip. Safe to call from several threads."""
    pixels, _ = drawing.render(
        plan.patient, plan.zone, plan.findings, plan.seed, plan.frames, plan.size
    )
    write_files({(path := Path(folder) / plan.file_name): _encode(pixels)}, force=True)
    return path


def write_manifest(plans: Sequence[ClipPlan], folder: str | Path) -> Path:
    """Writes `manifest.csv` for these clips, and returns its path."""
    if not plans:
        raise UsageError("a manifest needs at least one clip")
    rows = [_manifest_row(plan) for plan in plans]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_files({(path := Path(folder) / "manifest.csv"): text.getvalue().encode()}, force=True)
    return path


def _manifest_row(plan: ClipPlan) -> dict[str, object]:
    patient, findings = plan.patient, plan.findings
    return {
        "path": plan.file_name,
        "label": patient.condition,
        "subject": plan.subject,
        "source": patient.scanner.site.name,
        "zone": plan.zone,
        "probe": patient.scanner.probe,
        "gestational_age": "{}+{}".format(*divmod(patient.gestation_days, 7)),
        "corrected_age": "{}w{}d".format(*divmod(patient.gestation_days + patient.day_of_life, 7)),
        "day_of_life": patient.day_of_life,
        "a_lines": findings.a_lines,
        "b_lines": findings.b_lines,
        "consolidation": int(findings.consolidation),
        "sliding": int(findings.sliding),
    }


def _encode(pixels: NDArray[np.uint8]) -> bytes:
    _, rows, columns = pixels.shape
    planes = np.full((rows * 3 // 2, columns), 128, np.uint8)
    video = io.BytesIO()
    with av.open(video, "w", format="mp4") as container:
        container.metadata["comment"] = "Synthetic scan made by Pleura; not of a real patient"
        stream = container.add_stream("libx264", rate=FRAME_RATE, options=dict(_ENCODER_OPTIONS))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = columns, rows, "yuv420p"
        for picture in pixels:
            planes[:rows] = _VIDEO_LEVELS.take(picture)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    return video.getvalue()
