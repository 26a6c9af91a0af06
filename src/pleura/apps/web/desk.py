"""A request's way from its first byte to a worker: a place in the queue, a folder, a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from pleura.apps.web.forms import MALFORMED, Form
from pleura.apps.web.limits import RETRY_SOON, Limits

Work = Callable[[Form, Event], Response]
"""It runs in a thread. The event is set once nobody waits for the reply."""


class Desk:
    def __init__(self, workers: Executor, limits: Limits) -> None:
        self.limits, self.in_hand, self._workers = limits, 0, workers

    async def handle(self, request: Request, fields: tuple[str, ...], work: Work) -> Response:
        """`fields` are those that may hold files. The files are gone before the reply is sent."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.in_hand >= self.limits.requests:
            raise HTTPException(503, "The server is busy. Try again in a moment.", RETRY_SOON)
        self.in_hand += 1
        try:
            with TemporaryDirectory(prefix="pleura-upload-", ignore_cleanup_errors=True) as folder:
                form = await self._receive(request, Path(folder), fields)
                return await self._work_on(request, form, work)
        except ClientDisconnect:
            raise HTTPException(400, "The sender has gone.") from None
        except OSError:
            full = "The server cannot store the upload. Its disk may be full."
            raise HTTPException(503, full, RETRY_SOON) from None
        finally:
            self.in_hand -= 1

    async def _receive(self, request: Request, folder: Path, fields: tuple[str, ...]) -> Form:
        clock, deadline = asyncio.get_running_loop().time, self.limits.upload_deadline
        start, received, kind = clock(), 0, request.headers.get("content-type", "")
        try:
            with closing(Form(kind, folder, fields, self.limits)) as form:
                async with asyncio.timeout_at(deadline(start, start, 0)) as timer:
                    async for chunk in request.stream():
                        received += len(chunk)
                        self._check_size(received)
                        form.write(chunk)
                        timer.reschedule(deadline(start, clock(), received))
        except TimeoutError:
            slow = "The upload stalled or was too slow. Send it again."
            raise HTTPException(408, slow, {"Connection": "close"}) from None
        except ValueError:
            raise HTTPException(400, MALFORMED) from None
        if not form.complete:
            raise HTTPException(400, MALFORMED)
        if not form.files:
            raise HTTPException(422, "There is no scan. Send one as a file in the field 'file'.")
        return form

    async def _work_on(self, request: Request, form: Form, work: Work) -> Response:
        abandoned = Event()
        job = self._workers.submit(work, form, abandoned)

        def abandon(_: object) -> None:
            abandoned.set()
            job.cancel()

        # After the body, the only message that can come is that the sender has gone.
        watcher = asyncio.ensure_future(request.receive())
        watcher.add_done_callback(abandon)
        try:
            # Work that has begun keeps its place and its files until it ends.
            await asyncio.wait([outcome := asyncio.wrap_future(job)])
        finally:
            watcher.cancel()
            outcome.cancel()
        if outcome.cancelled():
            raise ClientDisconnect
        return outcome.result()

    def _check_size(self, size: int) -> None:
        if size > self.limits.upload_bytes:
            most = f"{self.limits.upload_bytes / 1e6:,g} MB"
            advice = "Send fewer or shorter scans, or raise --max-upload."
            raise HTTPException(413, f"The upload is over the limit of {most}. {advice}")
