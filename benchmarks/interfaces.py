"""Whole jobs through Python and the command, on one core and without the cache."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pleura
from benchmarks.clips_peer import clip_features
from benchmarks.timing import Comparison, best_times
from pleura.scans.simulator import CohortShape, write_cohort

PEER = "OpenCV and the public texture libraries, features only"


def compare() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shape = CohortShape.even(["normal", "ttn", "rds"], 4, 2, frames=60, size=(400, 480))
        manifest = write_cohort(folder / "scans", shape, seed=11)
        clips = sorted(manifest.parent.rglob("*.mp4"))
        model = pleura.train(manifest, "dtcwt-lda", cache=False, progress=False)
        model.save(folder / "m.pleura")

        times = best_times(partial(model.predict, clips[0]), partial(clip_features, clips[0]))
        yield Comparison("Python: `model.predict`, 1 clip", PEER, *times, 2)

        def command(*arguments: object) -> partial[None]:
            return partial(python, "-m", "pleura", *arguments, "--jobs=1", "--no-cache", "--force")

        peer = partial(python, "-m", "benchmarks.clips_peer")
        one = command("predict", folder / "m.pleura", clips[0])
        yield Comparison(
            "`pleura predict`, 1 clip", PEER, *best_times(one, partial(peer, clips[0])), 2
        )
        recipe = (manifest, "--recipe=dtcwt-lda", "-o")
        commands = {
            "predict": command("predict", folder / "m.pleura", manifest),
            "features": command("features", *recipe, folder / "f.csv"),
            "evaluate": command("evaluate", *recipe, folder / "out"),
            "train": command("train", *recipe, folder / "again.pleura"),
        }
        *ours, theirs = best_times(*commands.values(), partial(peer, *clips), rounds=1)
        for name, time in zip(commands, ours, strict=True):
            yield Comparison(f"`pleura {name}`, {len(clips)} clips", PEER, time, theirs, 2)


def python(*arguments: object) -> None:
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, cwd=Path(__file__).parents[1])
