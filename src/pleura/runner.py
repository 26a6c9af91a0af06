"""Running one function over many items: in parallel, in order, with a progress bar."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypedDict, TypeVar

from threadpoolctl import threadpool_limits

from pleura.errors import UsageError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Enough queued work to ride out one slow clip, without holding every result in memory.
QUEUED_A_WORKER = 8


class RunOptions(TypedDict, total=False):
    """The keywords that the Python API passes to a `Runner`."""

    jobs: int | None
    cache: bool
    progress: bool


@dataclass(frozen=True, kw_only=True)
class Runner:
    """How work is run. None of this changes a result."""

    jobs: int | None = None
    """Threads; all cores if None or -1. The decoders and kernels release the GIL."""
    cache: bool = True
    progress: bool = True

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1 and self.jobs != -1:
            raise UsageError(f"--jobs must be 1 or more, or -1 for all cores, not {self.jobs}.")

    @property
    def workers(self) -> int:
        return self.jobs if self.jobs and self.jobs > 0 else os.cpu_count() or 1

    def map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item], description: str
    ) -> Generator[Outcome, None, None]:
        """Yield `function(item)` for each item, in order."""
        pool = ThreadPoolExecutor(self.workers)
        queued: deque[Future[Outcome]] = deque()
        # One BLAS thread a worker: more would fight over the cores, and reorder sums.
        with threadpool_limits(1), self.bar(description, len(items)) as advance:
            try:
                for item in items:
                    queued.append(pool.submit(function, item))
                    queued[-1].add_done_callback(lambda done: done.cancelled() or advance())
                    if len(queued) >= self.workers * QUEUED_A_WORKER:
                        yield queued.popleft().result()
                while queued:
                    yield queued.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    @contextmanager
    def bar(self, description: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
        """Gives the function that moves the bar one step."""
        if not self.progress or total < 2:
            yield lambda: None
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
        ) as bar:
            task = bar.add_task(description, total=total, completed=done)
            yield lambda: bar.advance(task)
