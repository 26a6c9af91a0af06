"""The routes of the labelling page."""

import asyncio
import hashlib
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from pleura.apps.label.hints import Hints
from pleura.apps.label.sheet import Cells, ConflictError, Sheet
from pleura.apps.label.task import KEYS, Pair, Task
from pleura.apps.web.app import page_app
from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access
from pleura.cohorts.cohort import Entry
from pleura.errors import PleuraError, ScanError
from pleura.extraction.extractor import attempt
from pleura.imaging.frame_choice import equal_intervals
from pleura.imaging.resizing import grey_within
from pleura.reports.encoding import picture_url
from pleura.scans.reader import read
from pleura.scans.scan import Modality

MOST_FRAMES, CLIP_SIDE, STILL_SIDE, USUAL_RATE = 300, 640, 1600, 15
_DECODED_BYTES, _DECODERS, _BODY_BYTES = 128 * 2**20, 2, 50_000


class Change(BaseModel):
    """New text for some cells of a row, and what the page last saw in them."""

    cells: Cells
    seen: Cells


def pictures(entry: Entry, modality: Modality | None) -> dict[str, Any]:
    """A scan's frames as JPEG. A long scan is sampled at equal intervals."""
    scan = read(entry.content, modality=modality)
    numbers, frames = equal_intervals(scan.frame_count, MOST_FRAMES), []
    side = min(max(scan.shape), CLIP_SIDE if len(numbers) > 1 else STILL_SIDE)
    step = max(1, _DECODED_BYTES // (4 * scan.shape[0] * scan.shape[1]))
    for start in range(0, len(numbers), step):
        decoded = scan.frames(numbers[start : start + step])
        frames += [picture_url(grey_within(frame, side), "jpeg") for frame in decoded]
    moving = len(numbers) > 1 and scan.modality != Modality.CT
    rate = (scan.frame_rate or USUAL_RATE) * len(numbers) / scan.frame_count if moving else None
    facts = {"count": scan.frame_count, "shape": scan.shape, "rate": rate}
    return {"frames": frames, "numbers": numbers, **facts}


def _described(task: Task, pairs: Sequence[Pair]) -> dict[str, Any]:
    names = task.columns if task.kind == "findings" else task.choices
    keys = task.choices if task.kind == "score" else KEYS
    return {
        "kind": task.kind,
        "options": list(zip(keys, names, strict=False)),
        "columns": task.answers,
        "rater": task.rater,
        "blind": task.blind,
        "settled": task.settled if task.settling else None,
        "agreement": task.agreement(pairs) if task.settling else [],
    }


def create_app(
    sheet: Sheet,
    task: Task,
    shown: Mapping[int, str] | None,
    hints: Hints,
    access: Access,
    limits: Limits,
) -> FastAPI:
    """The ASGI application. The page identifies a scan by its index in `hints.entries`.

    `shown` has the indices to show, in order, each with any labels that are doubted.
    """
    app = page_app(Path(__file__).with_name("static") / "label.html", access, openapi_url=None)
    entries, decoding = hints.entries, threading.Semaphore(_DECODERS)
    # Keys stop a tab that outlived its server from saving to another scan or task.
    named = (ascii((sheet.path.resolve(), task, entry.name)).encode() for entry in entries)
    keys = [hashlib.sha256(name).hexdigest()[:16] for name in named]
    # A second rater gets a shuffled order, since the order of paths often reveals the class.
    usual = sorted(range(len(entries)), key=keys.__getitem__ if task.blind else None)
    order = shown or dict.fromkeys(usual, "")

    def entry_at(place: int, key: str) -> Entry:
        if not 0 <= place < len(entries) or key != keys[place]:
            raise HTTPException(404, "The list of scans has changed. Reload this page.")
        return entries[place]

    @app.exception_handler(PleuraError)
    async def failed(request: Request, error: PleuraError) -> Response:
        status = 409 if isinstance(error, ConflictError) else 503
        return JSONResponse({"detail": str(error)}, status)

    @app.get("/v1/session")
    def session() -> Response:
        compared = [*task.second, *task.original] if task.settling else []
        rows = sheet.read([*task.editable, *compared])
        pairs = task.pairs(rows) if task.settling else {}
        scans = [
            {
                "id": place,
                "key": keys[place],
                "name": f"Scan {number}" if task.blind else entry.name,
                "cells": {column: row[column] for column in task.editable},
                "answer": task.answer(row, task.answers),
                "raters": pair,
                "doubt": order[place],
            }
            for number, place in enumerate(order, 1)
            if (row := rows.get((entry := entries[place]).name))
            and (((pair := pairs.get(entry.name)) and pair[0] != pair[1]) or not task.settling)
        ]
        return JSONResponse({"task": _described(task, list(pairs.values())), "scans": scans})

    @app.get("/v1/scans/{place}")
    def scan(place: int, key: str) -> Response:
        with decoding:
            found = attempt(pictures, entry_at(place, key), hints.modality)
        return JSONResponse({"problem": found.reason} if isinstance(found, ScanError) else found)

    def save(entry: Entry, change: Change) -> None:
        cells = dict(change.cells)
        if task.settling and cells.get(task.settled):
            row = sheet.read([*task.answers, *task.original]).get(entry.name, {})
            if row and not any(row[column] for column in task.original):
                cells |= zip(task.original, map(row.__getitem__, task.answers), strict=True)
        sheet.change(entry.name, cells, change.seen)

    @app.post("/v1/scans/{place}")
    async def answer(place: int, key: str, request: Request) -> Response:
        entry = entry_at(place, key)
        if int(request.headers.get("content-length", _BODY_BYTES + 1)) > _BODY_BYTES:
            raise HTTPException(413, f"State a Content-Length of at most {_BODY_BYTES:,} bytes.")
        try:
            async with asyncio.timeout(limits.patience_seconds):
                change = Change.model_validate_json(await request.body())
            task.check(change.cells)
        except TimeoutError as error:
            raise HTTPException(408, "The request stalled.") from error
        except ValueError as error:
            raise HTTPException(422, str(error)) from error
        await run_in_threadpool(save, entry, change)
        return JSONResponse({"saved": True})

    @app.get("/v1/duplicates")
    async def duplicates() -> Response:
        return JSONResponse({"sets": hints.duplicates})

    return app
