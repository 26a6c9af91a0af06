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

from pleura.apps import web
from pleura.apps.label.hints import Hints
from pleura.apps.label.sheet import Cells, ConflictError, Sheet
from pleura.apps.label.task import KEYS, Task
from pleura.apps.web.app import MEDIA_TYPES
from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access, AccessControl, LingeringClose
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
    """A scan's frames as JPEG. Of a long scan, they are spread evenly over it."""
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


def create_app(
    sheet: Sheet,
    task: Task,
    entries: Sequence[Entry],
    shown: Mapping[int, str] | None,
    hints: Hints,
    access: Access,
    limits: Limits,
) -> FastAPI:
    """The ASGI application. The page knows a scan by its place in `entries`.

    `shown` has the places to show, in order, each with any labels that are doubted.
    """
    off = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    app = FastAPI(openapi_url=None, telemetry=off)  # type: ignore[arg-type]
    app.add_middleware(AccessControl, access=access)
    app.add_middleware(LingeringClose)
    decoding = threading.Semaphore(_DECODERS)
    # A tab may outlive its server, and the next one may list other scans or ask another thing.
    named = (ascii((sheet.path.resolve(), task, entry.name)).encode() for entry in entries)
    keys = [hashlib.sha256(name).hexdigest()[:16] for name in named]
    # A file's name, its folder and so its place in the list often tell its class.
    usual = sorted(range(len(entries)), key=keys.__getitem__ if task.blind else None)
    order = shown or dict.fromkeys(usual, "")
    files = {
        file.name: (file.read_bytes(), MEDIA_TYPES[file.suffix])
        for module in (web.__file__, __file__)
        for file in Path(module).with_name("static").iterdir()
        if file.suffix in MEDIA_TYPES
    }

    def entry_at(place: int, key: str) -> Entry:
        if not 0 <= place < len(entries) or key != keys[place]:
            raise HTTPException(404, "The list of scans has changed. Reload this page.")
        return entries[place]

    @app.exception_handler(PleuraError)
    async def failed(request: Request, error: PleuraError) -> Response:
        return JSONResponse(
            {"detail": str(error)}, 409 if isinstance(error, ConflictError) else 503
        )

    @app.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name][0], media_type=files[name][1])

    @app.get("/")
    async def page() -> Response:
        return await static("label.html")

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
        names = task.columns if task.kind == "findings" else task.choices
        pressed = task.choices if task.kind == "score" else KEYS
        asked = {
            "kind": task.kind,
            "options": list(zip(pressed, names, strict=False)),
            "columns": task.answers,
            "rater": task.rater,
            "blind": task.blind,
            "settled": task.settled if task.settling else None,
            "agreement": task.agreement(list(pairs.values())) if task.settling else [],
        }
        return JSONResponse({"task": asked, "scans": scans})

    @app.get("/v1/scans/{place}")
    def scan(place: int, key: str) -> Response:
        with decoding:
            found = attempt(pictures, entry_at(place, key), hints.modality)
        return JSONResponse({"problem": found.reason} if isinstance(found, ScanError) else found)

    def save(entry: Entry, change: Change) -> None:
        cells, seen = dict(change.cells), dict(change.seen)
        if task.settling and cells.get(task.settled):
            row = sheet.read([*task.answers, *task.original]).get(entry.name, {})
            if row and not any(row[column] for column in task.original):
                cells |= zip(task.original, map(row.__getitem__, task.answers), strict=True)
        sheet.change(entry.name, cells, seen)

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
