"""How `train` scales, as a command on every core with an empty cache. It needs POSIX.

`python -m benchmarks.training auto:embedding=dinov2` gives the rows of cxr-nih for another recipe.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.timing import ROOT, Comparison

NIH = ROOT.parent / "shared" / "data" / "cxr-nih"
# As many films, and as cheap a measurement, as let the suite end in about six minutes.
FILMS, SIDE, CHEAP = 5_000, 128, "auto:chest=none,lungs=none"
# A child's peak starts at its parent's size, so a small process stands between the two.
_BETWEEN = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:]);"
    "_, status, used = os.wait4(child.pid, 0);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(bool(status))"
)


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_gigabytes: float


def measured(*arguments: object) -> Usage:
    """What a command uses, in a new process with an empty cache."""
    command = [sys.executable, "-m", "pleura", *map(str, arguments), "--force"]
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"PLEURA_CACHE_DIR": cache}
        done = subprocess.run(
            [sys.executable, "-c", _BETWEEN, *command],
            capture_output=True,
            text=True,
            env=environment,
        )
        seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    processor, peak = map(float, done.stdout.split()[-2:])
    return Usage(seconds, processor, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def run(command: str, data: Path, recipe: str) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.pleura" if command == "train" else "features.parquet")
        return measured(command, data, "--recipe", recipe, "-o", output)


def real_films(recipe: str) -> Iterator[Comparison]:
    if not NIH.exists():
        print(f"{NIH.name} is not in ../shared/data, so its rows are left out.", file=sys.stderr)
        return
    features, train = (run(command, NIH, recipe) for command in ("features", "train"))
    job = f"`train` with `{recipe}` on the 3,571 films of cxr-nih, cold cache, every core"
    yield Comparison(job, "`features` on the same", train.seconds, features.seconds, at_most=2)
    yield Comparison("Its peak memory", "The limit", train.peak_gigabytes, 1.2, None, "GB", 1)


def ten_times_the_films() -> Iterator[Comparison]:
    few, many = (run("train", inputs.films(n, SIDE), CHEAP) for n in (FILMS // 10, FILMS))
    job = f"`train` with `{CHEAP}` on {FILMS:,} distinct synthetic films of {SIDE} pixels"
    yield Comparison(job, f"The same on {FILMS // 10:,}", many.seconds, few.seconds, at_most=12)
    limit = "The limit for 35,000 films"
    yield Comparison("Its peak memory", limit, many.peak_gigabytes, 4, None, "GB", 1)


def compare() -> Iterator[Comparison]:
    yield from real_films("auto")
    yield from ten_times_the_films()


if __name__ == "__main__":
    print(*real_films(sys.argv[1] if sys.argv[1:] else "auto"), sep="\n")
