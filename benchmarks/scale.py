"""`python -m benchmarks.scale [FILMS]` measures time and memory on many films. It needs POSIX."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from distributed import LocalCluster
from PIL import Image

import pleura
from pleura import api, study
from pleura.extraction import intake
from pleura.runner import Runner
from tests.chest_films import synthetic_film

CORE = "auto:embedding=none"
# Short runs before and after the long one. A shared machine drifts, and one might catch a lull.
AROUND = 4


def write_films(folder: Path, count: int) -> None:
    def write(number: int) -> None:
        film = synthetic_film(number, mottled=number % 2, shape=(448, 512))[0]
        Image.fromarray(film).save(folder / f"{number}.jpg", quality=90)

    list(Runner(progress=False).map(write, range(count), ""))


def manifest(folder: Path, count: int) -> Path:
    rows = (f"{n}.jpg,{('normal', 'ill')[n % 2]},synthetic-{n}\n" for n in range(count))
    path = folder / f"{count}.csv"
    path.write_text("path,label,subject\n" + "".join(rows))
    return path


def measured(*arguments: object) -> tuple[float, float, float]:
    """Seconds, seconds of processor, and peak megabytes, of the command in a new process."""
    command = [sys.executable, "-m", "pleura", *map(str, arguments), "--no-cache", "--force"]
    # A child's peak starts at its parent's size, so a small process stands between the two.
    between = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:]);"
        "_, status, used = os.wait4(child.pid, 0);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(bool(status))"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", between, *command], capture_output=True, check=True
    )
    processor, peak = map(float, done.stdout.split()[-2:])
    return time.perf_counter() - start, processor, peak / (1e6 if sys.platform == "darwin" else 1e3)


def show(job: str, count: int, figures: tuple[float, float, float]) -> None:
    print(
        f"| {job} | {count:,} | " + "{:.1f} s | {:.1f} s | {:.0f} MB |".format(*figures), flush=True
    )


def stages_of_evaluate(data: Path) -> Counter[str]:
    seconds: Counter[str] = Counter()

    def timed(owner: object, name: str) -> object:
        function: Callable = getattr(owner, name)

        @wraps(function)
        def timing(*arguments: object, **options: object) -> object:
            start = time.perf_counter()
            outcome = function(*arguments, **options)
            seconds[name] += time.perf_counter() - start
            return outcome

        return patch.object(owner, name, timing)

    with (
        timed(intake, "find_near_duplicates"),
        timed(study, "take_in"),
        timed(study, "cross_validate"),
        timed(api, "evaluate"),
    ):
        api.evaluate(data, CORE, cv="holdout", cache=False, progress=False)
    return seconds


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_films(folder, count)
        model = folder / "m.pleura"
        pleura.train(manifest(folder, 100), CORE, stress=0, cache=False, progress=False).save(model)
        few, many = manifest(folder, count // 10), manifest(folder, count)
        jobs = {
            "predict": ("predict", model, "-o", folder / "p.csv"),
            "features": ("features", "--recipe", CORE, "-o", folder / "f.parquet"),
        }
        for job, command in jobs.items():
            runs = [measured(*command, data) for data in [few] * AROUND + [many] + [few] * AROUND]
            large = runs.pop(AROUND)
            small = tuple(map(fmean, zip(*runs, strict=True)))
            show(f"`{job}`", count // 10, small)
            show(f"`{job}`", count, large)
            ratios = (f"{after / before:.2f}x" for before, after in zip(small, large, strict=True))
            print(f"| | 10x | {' | '.join(ratios)} |")
        local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
            for job, command in jobs.items():
                where = ("--cluster", cluster.scheduler_address)
                figures = measured(*command, manifest(folder, count // 4), *where)
                show(f"`{job}`, two workers; the client's share", count // 4, figures)
        print(f"\nevaluate, {count:,} films, {os.cpu_count()} cores")
        for stage, seconds in stages_of_evaluate(many).items():
            print(f"{stage}: {seconds:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8000)
