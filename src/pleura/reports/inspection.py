"""What was read from a file, in fields and in words."""

from typing import Any

from pleura.cohorts.cohort import Entry
from pleura.scans.reader import read
from pleura.scans.scan import Modality


def inspect_entry(entry: Entry, stated: Modality | None) -> dict[str, Any]:
    """Raises `ScanError`. Decodes the first and last frames, as a good header proves little."""
    scan = read(entry.location, modality=stated)
    scan.frames({0, scan.frame_count - 1})
    return {
        "path": entry.name,
        "modality": scan.stored_modality,
        "frames": scan.frame_count,
        "rows": scan.stored_shape[0],
        "columns": scan.stored_shape[1],
        "read_as": scan.modality,
        "shown_rows": scan.shape[0],
        "shown_columns": scan.shape[1],
        "frame_rate": scan.frame_rate,
        "pixel_spacing_mm": scan.pixel_spacing_mm,
        "patient": scan.patient,
        "warning": scan.unfit or None,
    }


def in_words(facts: dict[str, Any]) -> str:
    if "error" in facts:
        return f"{facts['path']}: error: {facts['error']}"
    stored, shown = (
        f"{facts[f'{kind}columns']} x {facts[f'{kind}rows']}" for kind in ("", "shown_")
    )
    parts = [
        facts["modality"] or facts["read_as"] or "modality not stated",
        f"{facts['frames']} frame{'s' * (facts['frames'] > 1)}",
        stored if stored == shown else f"{stored} shown as {shown}",
        facts["frame_rate"] and f"{facts['frame_rate']:.3g} frames a second",
        facts["pixel_spacing_mm"] and f"{facts['pixel_spacing_mm'][0]:.3g} mm a pixel",
        facts["patient"],
        facts["warning"],
    ]
    return f"{facts['path']}: {', '.join(filter(None, parts))}"
