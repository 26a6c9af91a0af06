"""How `train` scales, as a command on every core with an empty cache. It needs POSIX.

No public set at hand has ten times the films of cxr-nih, so the rest are synthetic: each is one of
its films, bent out of shape and given new grain. They are only timed, and never scored. A `group`
keeps those that come from one real patient on one side of every split.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import pleura
from benchmarks.timing import ROOT, Comparison
from pleura.runner import Runner

NIH = ROOT.parent / "shared" / "data" / "cxr-nih"
SIDE = 320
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


def write_tenfold(folder: Path) -> None:
    films = pleura.load_cohort(NIH).entries
    grid = np.stack(np.meshgrid(*[np.arange(SIDE, dtype=np.float32)] * 2), axis=-1)

    def write(number: int) -> str:
        turn, place = divmod(number, len(films))
        entry, random = films[place], np.random.default_rng(number)
        film = cv2.resize(cv2.imread(entry.path, cv2.IMREAD_GRAYSCALE), (SIDE, SIDE))
        bend = cv2.resize(random.normal(0, 5, (7, 7, 2)), (SIDE, SIDE), None, 0, 0, cv2.INTER_CUBIC)
        places = grid + bend.astype(np.float32)
        bent = cv2.remap(film, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        grainy = bent + 3 * random.standard_normal(bent.shape, np.float32)
        cv2.imwrite(folder / f"{number}.jpg", grainy.clip(0, 255).astype(np.uint8))
        return f"{number}.jpg,{entry.label},synthetic-{turn}-{entry.subject},{entry.subject}"

    rows = Runner(progress=False).map(write, range(10 * len(films)), "")
    (folder / "manifest.csv").write_text("\n".join(["path,label,subject,group", *rows]))


def compare() -> Iterator[Comparison]:
    if not NIH.exists():
        print(f"{NIH.name} is not in ../shared/data, so its rows are left out.", file=sys.stderr)
        return
    for recipe in ("auto:embedding=dinov2", "auto"):
        features, train = (run(command, NIH, recipe) for command in ("features", "train"))
        job = f"`train` with `{recipe}` on the 3,571 films of cxr-nih, cold cache, every core"
        yield Comparison(job, "`features` on the same", train.seconds, features.seconds, at_most=2)
        yield Comparison("Its peak memory", "The limit", train.peak_gigabytes, 1.2, None, "GB", 1)
    with tempfile.TemporaryDirectory() as folder:
        write_tenfold(Path(folder))
        many = run("train", Path(folder), "auto")
    job = "`train` with `auto` on 35,710 distinct synthetic films, bent from those"
    yield Comparison(job, "The same on cxr-nih", many.seconds, train.seconds, at_most=12)
    yield Comparison("Its peak memory", "The limit", many.peak_gigabytes, 4, None, "GB", 1)
