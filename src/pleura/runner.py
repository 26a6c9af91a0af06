"""Running one function over many items: in parallel, in order, with a progress bar."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, TypedDict, TypeVar

from threadpoolctl import threadpool_limits

from pleura.cache import CHECKPOINTS, cache_folder
from pleura.errors import UsageError

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Enough queued work to ride out one slow clip, without holding every result in memory.
QUEUED_A_WORKER = 8
_WAKE_SECONDS = 0.2

_current: ContextVar["Runner"] = ContextVar("runner")


class RunOptions(TypedDict, total=False):
    """The keywords that the Python API passes to a `Runner`."""

    jobs: int | None
    cache: bool
    progress: bool
    cluster: str | None


def _outcome(future: Future[Outcome]) -> Outcome:
    """On Windows, Ctrl-C cannot interrupt a wait that has no timeout, and a fold can take hours."""
    while not future.done():
        wait([future], _WAKE_SECONDS)
    return future.result()


def core_count() -> int:
    """The cores that this process may use, which on a shared server are not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Runner:
    """How work is run. None of this changes a result."""

    jobs: int | None = None
    """Threads; all cores if None or -1. The decoders and kernels release the GIL."""
    cache: bool = True
    progress: bool = True
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers run the work given to `spread`."""
    _display: "Progress | None" = None
    _stopped: Event = field(default_factory=Event)
    _checkpoints: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise UsageError(f"--jobs must be 1 or more, or -1 for all cores, not {self.jobs}.")

    @staticmethod
    def current() -> "Runner":
        """The runner whose `map` is calling this thread, or else a silent one with no cache."""
        return _current.get(None) or Runner(cache=False, progress=False)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the `current` runner in the caller's own thread."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @property
    def workers(self) -> int:
        """The number of threads."""
        return self.jobs if self.jobs and self.jobs > 0 else core_count()

    def map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item], description: str
    ) -> Generator[Outcome, None, None]:
        """Yield `function(item)` for each item, in order."""
        queued: deque[Future[Outcome]] = deque()
        # One BLAS thread a worker: more would fight over the cores, and reorder sums.
        with threadpool_limits(1), self._displayed(len(items)) as shown:
            inner = replace(shown, _stopped=Event())
            pool = ThreadPoolExecutor(self.workers, initializer=_current.set, initargs=(inner,))
            with shown.bar(description, len(items), stays=True) as advance:
                try:
                    for item in items:
                        queued.append(pool.submit(function, item))
                        queued[-1].add_done_callback(lambda done: done.cancelled() or advance())
                        if len(queued) >= self.workers * QUEUED_A_WORKER:
                            yield _outcome(queued.popleft())
                    while queued:
                        yield _outcome(queued.popleft())
                finally:
                    inner._stopped.set()
                    pool.shutdown(cancel_futures=True)

    def spread(
        self,
        function: Callable[[Item], Outcome],
        items: Sequence[Item],
        description: str,
        shared: Path | None = None,
    ) -> Generator[Outcome, None, None]:
        """`map`, on the cluster if there is one. See `map_on_cluster`."""
        if not self.cluster:
            yield from self.map(function, items, description)
            return
        from pleura.cluster import map_on_cluster

        with (
            closing(map_on_cluster(self.cluster, function, items, shared)) as outcomes,
            self.bar(description, len(items), stays=True) as advance,
        ):
            for outcome in outcomes:
                advance()
                yield outcome

    def stop_if_abandoned(self) -> None:
        """Long work calls this often, so that Ctrl-C does not wait for it to end."""
        if self._stopped.is_set():
            raise CancelledError

    def checkpoint(self, key: str) -> Path | None:
        """A file for unfinished work, which outlives an interruption. None without a cache."""
        with suppress(OSError):
            if self.cache:
                # In a folder of their own, which is private even if the cache's is not.
                folder = cache_folder() / CHECKPOINTS
                folder.mkdir(mode=0o700, exist_ok=True)
                self._checkpoints.add(path := folder / f"{key}.checkpoint")
                return path
        return None

    def discard_checkpoints(self) -> None:
        """Delete this run's checkpoints. Until it ends, those of finished folds are needed too."""
        while self._checkpoints:
            with suppress(OSError):  # On Windows, a virus scanner may have it open.
                self._checkpoints.pop().unlink()

    @contextmanager
    def bar(
        self, description: str, total: int, *, done: int = 0, stays: bool = False
    ) -> Iterator[Callable[[], None]]:
        """Show a progress bar, and give the function that moves it one step."""
        with self._displayed(total) as shown:
            display = shown._display
            if display is None or total < 2:
                yield lambda: None
                return
            task = display.add_task(description, total=total, completed=done)
            yield lambda: display.advance(task)
            if not stays:
                display.remove_task(task)

    @contextmanager
    def _displayed(self, total: int) -> Iterator["Runner"]:
        """This runner, with the display that its bars and its workers' bars share."""
        if self._display or not self.progress or total < 2:
            yield self
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description:<24}", markup=False),
            progress.BarColumn(bar_width=30),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            redirect_stdout=False,
        ) as display:
            yield replace(self, _display=display)
