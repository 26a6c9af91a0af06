"""Emptying the outbox into a folder or a PACS, for as long as it takes."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.status import code_to_category

from pleura.apps.node import durable
from pleura.apps.node.network import hang_up, parse_title
from pleura.apps.node.spool import Job, Spool
from pleura.apps.service import log
from pleura.errors import UsageError
from pleura.outputs import check_free

CONNECT_SECONDS = 10

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1, 300
_POLL_SECONDS = 0.2


class Unreachable(Exception):
    """Nothing can be delivered for now."""


class Rejected(Exception):
    """This result was not taken, though others may be."""


class Folder:
    """A folder that results are written to."""

    def __init__(self, path: Path) -> None:
        check_free([path / "a result"], force=True)
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def send(self, result: Path) -> None:
        """Return only when the result is on the disk."""
        try:
            durable.make_folder(self._path)
            # One of the same name is the same result.
            if not (self._path / result.name).is_file():
                durable.write(self._path / result.name, result.read_bytes())
        except OSError as error:
            raise Unreachable(error.strerror) from None

    def close(self) -> None:
        """There is no connection to close."""


class Pacs:
    """A PACS that results are sent to by C-STORE."""

    def __init__(self, address: str, own_title: str) -> None:
        parts = re.fullmatch(r"(.+)@\[?([^@\[\]\s]+?)\]?:([0-9]{1,5})", address)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise UsageError(f"--pacs {address!r}: give AE_TITLE@HOST:PORT.")
        self._title = parse_title(parts[1], "--pacs")
        self._host, self._port = parts[2], int(parts[3])
        self._entity = AE(own_title)
        self._entity.connection_timeout = CONNECT_SECONDS
        for kind in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
            syntaxes = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            self._entity.add_requested_context(kind, syntaxes)

    def __str__(self) -> str:
        return f"{self._title} at {self._host} port {self._port}"

    def send(self, result: Path) -> None:
        """Return only when the PACS has taken the result."""
        dataset = dcmread(result)
        try:
            association = self._entity.associate(self._host, self._port, ae_title=self._title)
        except (OSError, UnicodeError):
            raise Unreachable("its address was not found") from None
        if association.is_rejected:
            raise Unreachable(f"it turned {self._entity.ae_title} away; check both AE titles")
        if not association.is_established:
            is_up = bool(association.rejected_contexts)
            raise Unreachable("it takes neither reports nor images" if is_up else "no answer")
        try:
            if all(c.abstract_syntax != dataset.SOPClassUID for c in association.accepted_contexts):
                raise Rejected(f"it does not take {dataset.SOPClassUID.name}")
            status = association.send_c_store(dataset).get("Status")
        finally:
            association.release()
        if status is None:
            raise Rejected("it broke off")
        if code_to_category(status) not in ("Success", "Warning"):
            raise Rejected(f"status 0x{status:04X}")  # Its comment might name the patient.

    def close(self) -> None:
        """Drop any open connection."""
        hang_up(self._entity)


@dataclass
class _Backoff:
    seconds: int = 0
    until: float = float("-inf")

    def lengthen(self, now: float) -> str:
        self.seconds = min(2 * self.seconds or FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        self.until = now + self.seconds
        return f"Trying again in {self.seconds} s."


class Deliverer:
    """Sends the results in the outbox, with exponential backoff after a failure."""

    def __init__(
        self, spool: Spool, destination: Folder | Pacs, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._spool, self._destination, self._clock = spool, destination, clock
        self._outage = _Backoff()
        self._rejections: dict[Job, _Backoff] = defaultdict(_Backoff)
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Deliver in a thread of its own, so that a slow PACS holds up no answer."""

        def run() -> None:
            while not self._stopping.wait(_POLL_SECONDS):
                self.deliver_due()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(1)  # A delivery that is cut off is made again at the next start.
            self._destination.close()

    def deliver_due(self) -> None:
        """Try once to deliver each job whose backoff has passed."""
        if self._clock() < self._outage.until:
            return
        try:
            for job in self._spool.posted():
                if self._clock() >= self._rejections[job].until and not self._stopping.is_set():
                    self._deliver(job)
                    self._outage = _Backoff()
        except (Unreachable, OSError) as error:
            again = self._outage.lengthen(self._clock())
            log.warning("Cannot deliver to %s: %s. %s", self._destination, error, again)

    def _deliver(self, job: Job) -> None:
        results, problem = job.results, ""
        for result in results:
            try:
                self._destination.send(result)
                result.unlink()
            except Unreachable:
                raise
            except Exception as error:  # Only our own messages are sure not to quote the result.
                problem = str(error) if isinstance(error, Rejected) else type(error).__name__
        if job.results:
            again = self._rejections[job].lengthen(self._clock())
            log.warning("%s: not taken by %s: %s. %s", job, self._destination, problem, again)
            return
        job.delete()
        del self._rejections[job]
        log.info("%s: %sdeleted from the spool.", job, "delivered, and " if results else "")
