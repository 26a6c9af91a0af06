"""Timing two ways of doing one job in the same run."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """One row of the benchmark table."""

    job: str
    peer: str
    ours: float
    theirs: float
    target: float | None
    """The least `theirs / ours` that Pleura aims for."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_times(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's best time after a warm-up. Jobs take turns, so that noise hits them alike."""
    for job in jobs:
        job()
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best
