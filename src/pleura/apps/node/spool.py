"""The queue on disk. A job moves on by one rename, so a crash leaves it in one stage or the next.

incoming -> gathering -> working -> outbox. A job leaves the queue for `failed` if not even a report
can be made, and for `undelivered` if the PACS will not take a result. Nothing there is deleted, so
new scans are refused while those two folders together hold as many jobs as the queue may.
"""

import hmac
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pleura.apps import durable
from pleura.errors import PleuraError

SINGLE, SERIES = "scan-", "series-"

REMEMBERED_SECONDS = 30 * 24 * 3600
# Well past the time after which a silent sender is cut off.
ABANDONED_SECONDS = 600
# No path within the spool is longer. Windows allows 260 characters in all, unless told otherwise.
_LONGEST_PATH = 120


@dataclass(frozen=True, order=True)
class Job:
    """A folder that holds one scan's files, and later its results."""

    folder: Path

    def __str__(self) -> str:
        """The start of its name, which identifies it in the log."""
        return self.folder.name[: self.folder.name.find("-") + 9]

    @property
    def is_series(self) -> bool:
        """Whether more slices may belong to it."""
        return self.folder.name.startswith(SERIES)

    @property
    def files(self) -> tuple[Path, ...]:
        """The scan's DICOM files."""
        return tuple(sorted(self.folder.glob("*.dcm")))

    @property
    def attempts(self) -> int:
        """How often answering began and never ended."""
        record = self.folder / "attempts"
        return int(record.read_bytes()) if record.exists() else 0

    def record_attempts(self, count: int) -> None:
        """Store `attempts` durably."""
        durable.write(self.folder / "attempts", b"%d" % count)

    @property
    def is_answered(self) -> bool:
        """Whether its results have been recorded."""
        return (self.folder / "results").is_dir()

    @property
    def results(self) -> list[Path]:
        """Those not yet delivered, with the report before the overlay."""
        return sorted((self.folder / "results").glob("*.dcm"), reverse=True)

    def record_results(self, results: Mapping[str, bytes]) -> None:
        """Store all of the results, or none."""
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for name, content in results.items():
            durable.write(draft / name, content)
        durable.move(draft, self.folder / "results")

    def delete(self) -> None:
        """Remove the scan and its results."""
        with suppress(FileNotFoundError):  # The operator may clear out `undelivered`.
            durable.with_retries(lambda: shutil.rmtree(self.folder))


class QueueFull(Exception):
    """The spool holds as many scans as it may."""


class Spool:
    """The folders of the stages, locked for one node."""

    def __init__(self, folder: Path, *, quiet_seconds: float, most_scans: int) -> None:
        self.folder, self._quiet_seconds, self._most_scans = folder, quiet_seconds, most_scans
        self._lock = _lock(folder)
        stages = [folder / name for name in ("gathering", "working", "outbox")]
        self._gathering, self._working, self._outbox = stages
        self.incoming, self.failed = folder / "incoming", folder / "failed"
        self.undelivered = folder / "undelivered"
        self._series, self._studies = folder / "series", folder / "studies"
        shutil.rmtree(self.incoming, ignore_errors=True)  # None of it was acknowledged.
        records = (self._series, self._studies)
        for part in (*stages, *records, self.incoming, self.failed, self.undelivered):
            durable.make_folder(part)
        try:
            (probe := folder / ("p" * _LONGEST_PATH)).touch()
        except OSError as error:
            self.close()
            raise PleuraError(
                f"{folder} cannot hold the spool's files: {error.strerror}. "
                "Give --spool a writable folder with a shorter path."
            ) from None
        durable.with_retries(probe.unlink)
        if not (folder / "key").exists():
            durable.write(folder / "key", secrets.token_bytes(32))
        self._key = (folder / "key").read_bytes()
        self._changed = threading.Condition()
        # Quiet is counted from now, since no slice could arrive while the node was down.
        self._due = {job: self._due_time(job) for job in _jobs(self._gathering)}

    def close(self) -> None:
        """Release the lock."""
        self._lock.close()

    def __len__(self) -> int:
        return _count(self._gathering, self._working, self._outbox)

    def name_for(self, *parts: object) -> str:
        """A keyed hash of `parts`, which reveals nothing of them without the spool's key."""
        return hmac.new(self._key, ascii(parts).encode(), "sha256").hexdigest()[:32]

    def keep(self, file: Path, scan: str, instance: str) -> Job:
        """Take a file from `incoming`. When this returns, it may be acknowledged."""
        durable.sync(file)
        job = Job(self._gathering / scan)
        with self._changed:
            if job not in self._due:  # A series that has begun may always finish.
                if len(self) >= self._most_scans:
                    raise QueueFull("the queue is full")
                if _count(self.undelivered, self.failed) >= self._most_scans:
                    raise QueueFull("the spool's undelivered and failed folders are full")
            durable.make_folder(job.folder)
            self._due[job] = self._due_time(job)
            durable.move(file, job.folder / f"{instance}.dcm")
            self._changed.notify()
        return job

    def take(self, wait_seconds: float) -> Job | None:
        """The job that was interrupted, else the one that has been ready longest."""
        if interrupted := _jobs(self._working):
            return interrupted[0]
        with self._changed:
            job = min(self._due, key=self._due.__getitem__, default=None)
            early = self._due[job] - time.monotonic() if job else wait_seconds
            if job is None or early > 0:
                self._changed.wait(min(early, wait_seconds))
                return None
            taken = Job(self._working / job.folder.name)
            durable.with_retries(lambda: job.folder.replace(taken.folder))
            del self._due[job]
        durable.sync(self._working)
        return taken

    def earlier_slices(self, job: Job) -> set[str]:
        """The names of this series' files that earlier reports were about."""
        record = self._series / job.folder.name
        return set(record.read_text("ascii").split()) if record.exists() else set()

    def study_record(self, name: str) -> bytes | None:
        """The last `.json` of this name that was posted among a job's results."""
        record = self._studies / name
        return record.read_bytes() if record.exists() else None

    def post(self, job: Job) -> None:
        """Hand an answered job over for delivery."""
        if job.is_series:
            names = self.earlier_slices(job) | {file.name for file in job.files}
            durable.write(self._series / job.folder.name, "\n".join(sorted(names)).encode())
        for record in list(job.folder.glob("results/*.json")):
            durable.move(record, self._studies / record.name)
        _move_to(job, self._outbox)

    def set_aside(self, job: Job) -> None:
        """Move a job to `failed`."""
        _move_to(job, self.failed)

    def posted(self) -> list[Job]:
        """The jobs that wait for delivery."""
        return _jobs(self._outbox)

    def hold(self, job: Job) -> Job:
        """Move a job's remaining results out of the queue, and delete its scan."""
        for file in job.files:
            durable.with_retries(file.unlink)
        durable.move(job.folder, self.undelivered / job.folder.name)
        return Job(self.undelivered / job.folder.name)

    def held(self) -> list[Job]:
        """The jobs whose results were not taken."""
        return _jobs(self.undelivered)

    def sweep(self) -> None:
        """Delete what broken transfers left, and forget old series and studies."""
        lifetimes = dict.fromkeys([self._series, self._studies], REMEMBERED_SECONDS)
        for stage, seconds in (lifetimes | {self.incoming: ABANDONED_SECONDS}).items():
            for file in stage.iterdir():
                with suppress(OSError):
                    if time.time() - file.stat().st_mtime > seconds:
                        file.unlink()

    def _due_time(self, job: Job) -> float:
        return time.monotonic() + (self._quiet_seconds if job.is_series else 0)


def _jobs(stage: Path) -> list[Job]:
    return [Job(folder) for folder in sorted(stage.iterdir()) if folder.is_dir()]


def _count(*stages: Path) -> int:
    return sum(entry.is_dir() for stage in stages for entry in os.scandir(stage))


def _move_to(job: Job, stage: Path) -> None:
    """Move a job under a unique name, since the same scan may be sent again meanwhile."""
    durable.move(job.folder, stage / f"{job.folder.name}-{secrets.token_hex(4)}")


def _lock(folder: Path) -> sqlite3.Connection:
    """Lock the spool. SQLite's lock works on every system, and ends with the process."""
    lock = folder / "pleura-node.lock"
    try:
        durable.make_folder(folder)
        if not lock.exists() and any(folder.iterdir()):
            raise PleuraError(f"{folder} holds other files. Give --spool a folder of its own.")
        folder.chmod(0o700)
        connection = sqlite3.connect(lock, timeout=0)
        connection.execute("BEGIN EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise PleuraError(f"Another node is using {folder}. Give another --spool.") from None
        raise PleuraError(f"{folder} cannot be used as the spool: {error}.") from None
    return connection
