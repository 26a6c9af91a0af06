"""What `pleura inspect` shows: each scan's facts, and a contact sheet of what a model sees."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from pleura.cohorts.cohort import Entry
from pleura.cohorts.spelling import encodable
from pleura.errors import ScanError
from pleura.extraction.extractor import attempt
from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.lung_masks import LUNGS, resize_mask
from pleura.imaging.resizing import grey_within
from pleura.recipes.recipe import View
from pleura.reports.encoding import encoded
from pleura.reports.privacy import redacted
from pleura.runner import Runner
from pleura.scans.reader import read
from pleura.scans.scan import Modality

MAX_SCANS = 200
FRAMES_A_SCAN = 5
COLUMNS = 6
TILE, CAPTION, GAP = 224, 28, 6
_OUTLINES = ((255, 160, 0), (80, 180, 255))


def contact_sheet(
    view_of: Callable[[Entry], View], entries: Sequence[Entry], runner: Runner
) -> bytes:
    """A PNG of the first `MAX_SCANS` entries. A scan that is not seen shows its reason."""
    shown = entries[:MAX_SCANS]
    outcomes = runner.map(partial(attempt, partial(_tiles, view_of)), shown, "Drawing scans")
    tiles = []
    for entry, outcome in zip(shown, outcomes, strict=True):
        name = encodable(redacted(entry).name)[-36:]
        if isinstance(outcome, ScanError):
            outcome = [(_reason_tile(outcome.reason), "not used")]
        tiles += [(tile, f"{name}\n{note}") for tile, note in outcome]
    width, height = TILE + GAP, TILE + CAPTION + GAP
    size = (min(COLUMNS, len(tiles)) * width + GAP, -(-len(tiles) // COLUMNS) * height + GAP)
    sheet = Image.new("RGB", size, "white")
    for index, (tile, caption) in enumerate(tiles):
        left, top = GAP + index % COLUMNS * width, GAP + index // COLUMNS * height
        sheet.paste(tile, (left, top + TILE - tile.height))
        ImageDraw.Draw(sheet).text((left, top + TILE + 1), caption, "black", spacing=2)
    return encoded(np.asarray(sheet))


def _tiles(view_of: Callable[[Entry], View], entry: Entry) -> list[tuple[Image.Image, str]]:
    view = view_of(entry)
    tiles = []
    for index in equal_intervals(len(view.numbers), FRAMES_A_SCAN):
        picture = np.dstack([grey_within(view.frames[index], TILE)] * 3)
        if view.lungs is not None:
            mask = resize_mask(view.lungs, *picture.shape[:2])
            for value, colour in zip(LUNGS.values(), _OUTLINES, strict=True):
                lung = (mask == value).view(np.uint8)
                outlines, _ = cv2.findContours(lung, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
                cv2.drawContours(picture, outlines, -1, colour)
        tiles.append((Image.fromarray(picture), f"frame {view.numbers[index] + 1}"))
    return tiles


def _reason_tile(reason: str) -> Image.Image:
    tile = Image.new("RGB", (TILE, TILE), "#fdf4e3")
    ImageDraw.Draw(tile).text((GAP, GAP), textwrap.fill(encodable(reason), 38), "black")
    return tile


def inspect_entry(entry: Entry, stated: Modality | None) -> dict[str, Any]:
    """A scan's size, modality and timing. It raises `ScanError` if an end frame is damaged."""
    scan = read(entry.content, modality=stated)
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
    """A scan's facts as one line."""
    if "error" in facts:
        return f"{facts['path']}: error: {facts['error']}"
    stored = f"{facts['columns']} x {facts['rows']}"
    shown = f"{facts['shown_columns']} x {facts['shown_rows']}"
    parts = [
        facts["modality"] or facts["read_as"] or "modality not stated",
        f"{facts['frames']} frames" if facts["frames"] > 1 else "1 frame",
        stored if stored == shown else f"{stored} shown as {shown}",
        facts["frame_rate"] and f"{facts['frame_rate']:.3g} frames a second",
        facts["pixel_spacing_mm"] and f"{facts['pixel_spacing_mm'][0]:.3g} mm a pixel",
        facts["patient"],
        facts["warning"],
    ]
    return f"{facts['path']}: {', '.join(filter(None, parts))}"
