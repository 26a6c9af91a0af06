"""Emptying the outbox into a folder or a PACS, for as long as it takes.

While the destination is down, results wait in the queue. A result that it declines leaves the
queue at once, since it may never be taken and must not keep new scans out. It is never dropped.
"""

import io
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE
from pynetdicom.status import code_to_category

from pleura.apps import durable
from pleura.apps.node.network import hang_up, parse_title
from pleura.apps.node.overlay import report_image
from pleura.apps.node.report import as_enhanced
from pleura.apps.node.spool import Job, Spool
from pleura.apps.service import log
from pleura.errors import UsageError
from pleura.outputs import check_free

CONNECT_SECONDS = 10

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, LONGEST_HOLD_SECONDS = 1, 300, 3600
# A failure that has lasted this long is treated as permanent, whatever its status says.
PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.2

# Statuses of PS3.4 table B.2-1 and PS3.7 annex C. A result's UID follows from its content, so a
# duplicate is the same result. The others are a processing failure and a lack of resources.
_DUPLICATE, _TRANSIENT = 0x0111, (0x0110, 0x0213, *range(0xA700, 0xA800))


class Unreachable(Exception):
    """Nothing can be delivered for now."""


class Rejected(Exception):
    """This result was not taken, though others may be."""


class Unsupported(Rejected):
    """It will not be taken in this form."""


class Folder:
    """A folder that results are written to."""

    def __init__(self, path: Path) -> None:
        check_free([path / "a result"], force=True)
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def send(self, result: Path, *, overdue: bool = False) -> None:
        """Return only when the result is on the disk."""
        try:
            durable.make_folder(self._path)
            # A file of the same name holds the same result.
            if not (self._path / result.name).is_file():
                durable.write(self._path / result.name, result.read_bytes())
        except OSError as error:
            raise Unreachable(error.strerror) from None

    def close(self) -> None:
        """There is no connection to close."""


def pacs_tls(authority: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    """A client context that trusts `authority`, or else the system's certificate authorities."""
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError:
        raise UsageError(f"--pacs-ca: {authority} holds no PEM certificate.") from None
    if certificate:
        context.load_cert_chain(certificate, key, password="")
    return context


class Pacs:
    """A PACS that results are sent to by C-STORE."""

    def __init__(self, address: str, own_title: str, tls: ssl.SSLContext | None = None) -> None:
        parts = re.fullmatch(r"(.+)@\[?([^@\[\]\s]+?)\]?:([0-9]{1,5})", address)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise UsageError(f"--pacs {address!r}: give AE_TITLE@HOST:PORT.")
        self._title = parse_title(parts[1], "--pacs")
        self._host, self._port = parts[2], int(parts[3])
        self._entity, self._tls = AE(own_title), tls
        self._entity.connection_timeout = CONNECT_SECONDS
        for kind in (
            uid.ComprehensiveSRStorage,
            uid.EnhancedSRStorage,
            uid.SecondaryCaptureImageStorage,
        ):
            syntaxes = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            self._entity.add_requested_context(kind, syntaxes)

    def __str__(self) -> str:
        return f"{self._title} at {self._host} port {self._port}"

    def send(self, result: Path, *, overdue: bool = False) -> None:
        """Return only when the PACS has taken the result, or a report in another form.

        Other forms are tried if the first is `Unsupported`, or on any failure once `overdue`.
        """
        problems: list[Rejected] = []
        for form in _forms(result):
            try:
                self._store(form)
            except Rejected as problem:
                if not (overdue or isinstance(problem, Unsupported)):
                    raise
                problems.append(problem)
            else:
                if problems:
                    kind = form.SOPClassUID.name
                    log.info("%s was sent as %s (%s).", result.name, kind, problems[0])
                return
        raise problems[0]

    def close(self) -> None:
        """Drop any open connection."""
        hang_up(self._entity)

    def _store(self, dataset: Dataset) -> None:
        tls = (self._tls, self._host) if self._tls else None
        try:
            link = self._entity.associate(
                self._host, self._port, ae_title=self._title, tls_args=tls
            )
        except (OSError, UnicodeError):
            raise Unreachable("its address was not found") from None
        if link.is_rejected:
            raise Unreachable(f"it turned {self._entity.ae_title} away; check both AE titles")
        if not link.is_established and not link.rejected_contexts:
            raise Unreachable(self._connection_problem())
        try:
            if all(c.abstract_syntax != dataset.SOPClassUID for c in link.accepted_contexts):
                raise Unsupported(f"it does not take {dataset.SOPClassUID.name}")
            status = link.send_c_store(dataset).get("Status")
        finally:
            link.release()
        if status is None:
            raise Rejected("it broke off")
        if status != _DUPLICATE and code_to_category(status) not in ("Success", "Warning"):
            kind = Rejected if status in _TRANSIENT else Unsupported
            raise kind(f"status 0x{status:04X}")  # Its comment might name the patient.

    def _connection_problem(self) -> str:
        """Repeat the TLS handshake to learn why it failed, since pynetdicom does not say."""
        if not self._tls:
            return "no answer"
        with (
            suppress(OSError),
            socket.create_connection((self._host, self._port), CONNECT_SECONDS) as link,
        ):
            try:
                self._tls.wrap_socket(link, server_hostname=self._host).close()
            except ssl.SSLCertVerificationError as error:
                return f"its certificate is not trusted ({error.verify_message})"
            except OSError:
                return "its TLS handshake failed"
            return "no answer over TLS; it may need a --certificate that it trusts"
        return "no answer"


def _forms(result: Path) -> Iterator[Dataset]:
    """A result, and then the other forms in which a report can be sent."""
    yield (dataset := dcmread(result))
    if dataset.SOPClassUID == uid.ComprehensiveSRStorage:
        name = result.name.partition("-")[0]
        for convert in (as_enhanced, report_image):
            yield dcmread(io.BytesIO(convert(name, dcmread(result))))


@dataclass
class _Backoff:
    longest: int
    seconds: int = 0
    until: float = float("-inf")

    def lengthen(self, now: float) -> str:
        self.seconds = min(2 * self.seconds or FIRST_WAIT_SECONDS, self.longest)
        self.until = now + self.seconds
        return f"Trying again in {self.seconds} s."


class Deliverer:
    """Sends the results in the outbox, with exponential backoff after a failure."""

    def __init__(
        self, spool: Spool, destination: Folder | Pacs, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._spool, self._destination, self._clock = spool, destination, clock
        self._outage = _Backoff(LONGEST_WAIT_SECONDS)
        self._held = {job: _Backoff(LONGEST_HOLD_SECONDS) for job in spool.held()}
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
        """Try each job in the outbox, and one held job, so that those never delay new results."""
        if self._clock() < self._outage.until:
            return
        due = [job for job, backoff in self._held.items() if backoff.until <= self._clock()]
        try:
            for job in (*self._spool.posted(), *due[:1]):
                if not self._stopping.is_set():
                    self._deliver(job)
                    self._outage = _Backoff(LONGEST_WAIT_SECONDS)
        except (Unreachable, OSError) as error:
            again = self._outage.lengthen(self._clock())
            log.warning("Cannot deliver to %s: %s. %s", self._destination, error, again)

    def _deliver(self, job: Job) -> None:
        results, problem = job.results, ""
        backoff = self._held.get(job) or _Backoff(LONGEST_HOLD_SECONDS)
        for result in results:
            try:
                self._destination.send(result, overdue=backoff.seconds >= PATIENCE_SECONDS / 2)
            except Unreachable:
                raise
            except Exception as error:  # Only our own messages are sure not to quote the result.
                problem = str(error) if isinstance(error, Rejected) else type(error).__name__
            else:
                durable.with_retries(result.unlink)
        if not problem:
            job.delete()
            self._held.pop(job, None)
            log.info("%s: %sdeleted from the spool.", job, "delivered, and " if results else "")
            return
        if not backoff.seconds:  # Once in each run is enough.
            log.error(
                "%s: not taken by %s: %s. It is kept in %s, and will be offered again.",
                *(job, self._destination, problem, self._spool.undelivered),
            )
        backoff.lengthen(self._clock())
        if self._held.pop(job, None) is None:
            job = self._spool.hold(job)
        self._held[job] = backoff  # Last in line.
