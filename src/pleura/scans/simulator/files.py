"""Synthetic clips as MP4 files, and their manifest."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from pleura.errors import UsageError
from pleura.outputs import write_files
from pleura.scans.simulator.clips import render
from pleura.scans.simulator.motion import FRAME_RATE
from pleura.scans.simulator.plans import ClipPlan, CohortShape, plan_cohort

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
    pixels, _ = render(
        plan.patient, plan.zone, plan.findings, seed=plan.seed, frames=plan.frames, size=plan.size
    )
    return _write_whole(Path(folder) / plan.file_name, _encode(pixels))


def write_manifest(plans: Sequence[ClipPlan], folder: str | Path) -> Path:
    if not plans:
        raise UsageError("a manifest needs at least one clip")
    rows = [_manifest_row(plan) for plan in plans]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return _write_whole(Path(folder) / "manifest.csv", text.getvalue().encode())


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
        "corrected_age": "{}w{}d".format(*divmod(patient.corrected_days, 7)),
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


def _write_whole(path: Path, content: bytes) -> Path:
    write_files({path: content}, force=True)
    return path
