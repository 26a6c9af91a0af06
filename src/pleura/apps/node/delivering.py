"""Emptying the outbox, for as long as it takes."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pleura.apps.log import log
from pleura.apps.node.destinations import Destination, Rejected, Unreachable
from pleura.apps.node.job import Job
from pleura.apps.node.spool import Spool

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1, 300
_LOOK_EVERY_SECONDS = 0.2


@dataclass
class _Backoff:
    seconds: int = 0
    until: float = float("-inf")

    def lengthen(self, now: float) -> str:
        self.seconds = min(2 * self.seconds or FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        self.until = now + self.seconds
        return f"Trying again in {self.seconds} s."


class Courier:
    def __init__(
        self, spool: Spool, destination: Destination, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._spool, self._destination, self._clock = spool, destination, clock
        self._outage = _Backoff()
        self._rejections: dict[Job, _Backoff] = defaultdict(_Backoff)
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """In a thread of its own, so that a slow PACS holds up no answer."""

        def run() -> None:
            while not self._stopping.wait(_LOOK_EVERY_SECONDS):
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
        log.info("%s: %sdeleted from the spool.", job, "delivered, and " * bool(results))
