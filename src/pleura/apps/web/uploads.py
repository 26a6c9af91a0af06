"""Receiving uploads: the queue of requests, and their multipart forms."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from threading import Event
from typing import BinaryIO
from urllib.parse import unquote

from fastapi import HTTPException, Request, Response
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from pleura.apps.web.limits import RETRY_SOON, Limits
from pleura.scans.finding import KNOWN_SUFFIXES, is_system_file
from pleura.scans.limits import MAX_FOLDER_DEPTH

MALFORMED = "The form is malformed or cut short. Send it again as multipart/form-data."
STORED_NAME = re.compile(r"(upload-\d+)(\.[a-z][a-z0-9]*)?")


@dataclass(frozen=True)
class SentFile:
    """An uploaded file, and the form field that it came in."""

    field: str
    name: str
    """The sender's name for it. It is only ever shown."""
    path: Path
    root: Path
    """The folder of its field."""


class Form:
    """A multipart form, parsed as it arrives. Bad bytes raise `ValueError`.

    Files go to `folder`, laid out as their names say, but with a number for each name.
    Starlette's parser would copy each of them twice.
    """

    def __init__(self, content_type: str, folder: Path, fields: tuple[str, ...], limits: Limits):
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data":
            raise HTTPException(415, "Send the scan as multipart/form-data, in the field 'file'.")
        if not options.get(b"boundary"):
            raise ValueError("no boundary")
        self.files: list[SentFile] = []
        self.values: dict[str, str] = {}
        self.complete = False
        self._folder, self._file_fields, self._limits = folder, fields, limits
        self._text, self._field = bytearray(), ""
        self._file: BinaryIO | None = None
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._parser: MultipartParser | None = MultipartParser(
            options[b"boundary"],
            {
                "on_header_field": self._keep,
                "on_header_value": self._keep_header_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._keep,
                "on_part_end": self._end_part,
                "on_end": lambda: setattr(self, "complete", True),
            },
        )
        self._header_name: bytes | None = None
        self._disposition = b""

    def write(self, chunk: bytes) -> None:
        """Parse the next bytes of the body."""
        if self._parser and not self.complete:
            self._parser.write(chunk)

    def close(self) -> None:
        """Drop the parser, whose reference cycle would keep names and values in memory."""
        self._parser = None
        if self._file:
            self._file.close()

    def _keep(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(data[start:end])
            return
        self._text += data[start:end]
        if len(self._text) > self._limits.text_bytes:
            raise HTTPException(
                413,
                f"A name or a value is over {self._limits.text_bytes:,} bytes. "
                "A scan must be sent as a file, with a file name.",
            )

    def _take_text(self) -> bytes:
        text, self._text = bytes(self._text), bytearray()
        return text

    def _keep_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header_name is None:
            self._header_name = self._take_text().lower()
        self._keep(data, start, end)

    def _end_header(self) -> None:
        name, self._header_name, value = self._header_name, None, self._take_text()
        if name == b"content-disposition":
            self._disposition = value

    def _begin_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"name" not in options:
            raise ValueError("a part has no name")
        self._field = _decoded(options[b"name"])
        if b"filename" in options:
            self._begin_file(_decoded(options[b"filename"]))
        elif self._field in self.values:
            raise HTTPException(422, f"The field {self._field!r} is given twice.")
        elif len(self.values) >= self._limits.fields:
            raise HTTPException(413, f"Send at most {self._limits.fields} fields.")

    def _begin_file(self, name: str) -> None:
        if self._field not in self._file_fields:
            raise HTTPException(422, f"Files belong in: {', '.join(self._file_fields)}.")
        if len(self.files) >= self._limits.files:
            raise HTTPException(413, f"Send at most {self._limits.files:,} files at once.")
        root = self._folder / str(self._file_fields.index(self._field))
        path = self._stored_path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.files.append(SentFile(self._field, name, path, root))
        self._file = path.open("xb")

    def _stored_path(self, root: Path, name: str) -> Path:
        parts = [part for part in re.split(r"[/\\]", name) if part.strip(".")] or [""]
        if len(parts) > MAX_FOLDER_DEPTH:
            raise HTTPException(413, f"A file is over {MAX_FOLDER_DEPTH} folders deep.")
        *folders, last = parts
        folder = root.joinpath(*(str(self._numbers[name]) for name in folders))
        if last.upper() == "DICOMDIR" and not (folder / "DICOMDIR").exists():
            return folder / "DICOMDIR"
        suffix = PurePosixPath(last).suffix.lower()
        if suffix not in KNOWN_SUFFIXES:  # It may be a surname, or the end of a UID.
            suffix = f".x{self._numbers[suffix]}x" if suffix.strip(".0123456789") else ""
        hidden = "." if any(map(is_system_file, parts)) else ""
        return folder / f"{hidden}upload-{len(self.files):06}{suffix}"

    def _end_part(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
        else:
            self.values[self._field] = self._take_text().decode(errors="replace")


def _decoded(name: bytes) -> str:
    """Browsers escape quotes and line ends in a name, and nothing else."""
    return re.sub("%22|%0D|%0A", lambda match: unquote(match[0]), name.decode(errors="replace"))


Work = Callable[[Form, Event], Response]
"""It runs in a thread. The event is set once nobody waits for the reply."""


class RequestQueue:
    """Receives uploads within the limits, and hands them to the worker threads."""

    def __init__(self, workers: Executor, limits: Limits) -> None:
        self.limits, self.length, self._workers = limits, 0, workers

    async def handle(self, request: Request, fields: tuple[str, ...], work: Work) -> Response:
        """Receive a form with files in `fields`, run `work` on it, and delete the files."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.length >= self.limits.requests:
            raise HTTPException(503, "The server is busy. Try again in a moment.", RETRY_SOON)
        self.length += 1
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
            self.length -= 1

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
        if fields and not form.files:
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
