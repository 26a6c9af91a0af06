"""`python -m benchmarks.scale [FILMS]` shows how `predict` and `features` scale. It needs POSIX."""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

from distributed import LocalCluster
from PIL import Image

import pleura
from benchmarks.training import measured
from pleura.runner import Runner
from tests.chest_films import synthetic_film

CORE = "auto:chest=none"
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


def show(job: str, count: int, figures: tuple[float, float, float]) -> None:
    print(
        f"| {job} | {count:,} | " + "{:.1f} s | {:.1f} s | {:.2f} GB |".format(*figures), flush=True
    )


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_films(folder, count)
        model = folder / "m.pleura"
        pleura.train(manifest(folder, 100), CORE, stress=0, cache=False, progress=False).save(model)
        few, many = manifest(folder, count // 10), manifest(folder, count)
        jobs = {
            "predict": ("predict", model, "--no-cache", "-o", folder / "p.csv"),
            "features": ("features", "--recipe", CORE, "--no-cache", "-o", folder / "f.parquet"),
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


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8000)
