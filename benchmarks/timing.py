"""Timing two ways of doing one job in the same run.

Both sides get one thread unless the row says otherwise, and Pleura's feature cache is off. A Python
row is a call in a warm process, from the file's path. An HTTP row uploads the file to
`pleura serve` on loopback, beside the peer's Python call. A command row is a new process on both
sides. A floor stands where no public tool does the job: it is only a part that any tool must do.
"""

import importlib
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADER = "| Job | Peer | Pleura | Peer's | Pleura is | Target |\n" + "| --- " * 6 + "|"
# A job whose warm-up takes longer is not run again: noise and warming are then a small part of it.
LONG_SECONDS = 2.5


@dataclass(frozen=True)
class Comparison:
    """One row of the benchmark table."""

    job: str
    peer: str
    ours: float
    theirs: float
    target: float | None = None
    """The least `theirs / ours` that Pleura aims for."""
    unit: str = "s"
    at_most: float | None = None
    """The most `ours / theirs` that it allows itself, where the peer does less."""

    def __str__(self) -> str:
        better, worse = ("faster", "slower") if self.unit == "s" else ("smaller", "larger")
        gain, target = self.theirs / self.ours, ""
        verdict = f"{_rounded(gain)}x {better}" if gain >= 1 else f"{_rounded(1 / gain)}x {worse}"
        if self.target:
            aim = f"no {worse}" if self.target == 1 else f"{self.target:g}x {better}"
            target = aim if gain >= self.target else f"{aim}, missed"
        elif self.at_most:
            limit = f"no {worse}" if self.at_most == 1 else f"at most {self.at_most:g}x {worse}"
            target = limit if 1 / gain <= self.at_most else f"{limit}, missed"
        figures = (self._shown(self.ours), self._shown(self.theirs))
        return f"| {' | '.join((self.job, self.peer, *figures, verdict, target))} |"

    def _shown(self, value: float) -> str:
        milliseconds = self.unit == "s" and value < 0.9995
        return f"{value * 1000:.3g} ms" if milliseconds else f"{_rounded(value)} {self.unit}"


def _rounded(ratio: float) -> str:
    return f"{ratio:.3g}" if ratio < 100 else f"{ratio:,.0f}"


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_times(*jobs: Callable[[], object], rounds: int = 5, budget: float = 1) -> list[float]:
    """Each job's best time. Jobs take turns, so that noise hits them alike.

    A warm-up and one round are followed by more, until `budget` seconds have gone on rounds.
    """
    best = [seconds(job) for job in jobs]
    deadline = time.perf_counter() + budget
    for _ in range(rounds):
        best = [
            min(so_far, seconds(job)) if so_far < LONG_SECONDS else so_far
            for job, so_far in zip(jobs, best, strict=True)
        ]
        if time.perf_counter() > deadline:
            break
    return best


def for_each(job: Callable[[Path], object], files: list[Path]) -> None:
    for file in files:
        job(file)


def python(*arguments: object, environment: dict[str, str] | None = None) -> str:
    """Run a new process to its end, and return its standard error."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stderr


def command(*arguments: object) -> None:
    python("-m", "pleura", *arguments, "--jobs=1", "--no-cache")


def run_suite(name: str, headline: str | None, headlines: Path, quiet: bool) -> None:
    """Print each row unless `quiet`, and add those whose job matches `headline` to a file."""
    for row in importlib.import_module(f"benchmarks.{name}").compare():
        if not quiet:
            print(row, flush=True)
        if headline and re.search(headline, row.job):
            with headlines.open("a") as file:
                print(row, file=file)
