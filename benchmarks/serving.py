"""`pleura serve` on loopback: a warm request against Python, and memory under a crowd."""

import http.client
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import httpx
from PIL import Image
from threadpoolctl import threadpool_limits

import pleura
from benchmarks.timing import Comparison, best_times
from pleura.scans.simulator import CohortShape, write_cohort
from tests.chest_films import synthetic_film

REQUESTS, CLIENTS, SETTLED_AFTER = 1000, 16, 200
MOST_SLOWDOWN, MOST_GROWTH = 1.3, 1.1


@dataclass(frozen=True)
class Call:
    """A request, encoded ahead so that the client's own work is not timed."""

    model: str
    body: bytes
    content_type: str
    status: int

    @classmethod
    def of(cls, model: str, content: bytes, status: int = 200) -> "Call":
        form = httpx.Request("POST", "/", files={"file": ("scan", content)})
        return cls(model, form.read(), form.headers["Content-Type"], status)

    def send(self, connection: http.client.HTTPConnection) -> dict[str, object]:
        headers = {"Content-Type": self.content_type}
        connection.request("POST", f"/v1/models/{self.model}/predict", self.body, headers)
        reply = connection.getresponse()
        assert reply.status == self.status, (reply.status, reply.read())
        return json.load(reply)


def compare() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scans = {"film": _prepare_film(folder), "clip": _prepare_clip(folder)}
        calls = {name: Call.of(name, scan.read_bytes()) for name, scan in scans.items()}
        with _serving([folder / f"{name}.pleura" for name in scans]) as (process, address):
            for name, scan in scans.items():
                model = pleura.load_model(folder / f"{name}.pleura")
                with closing(http.client.HTTPConnection(address)) as one, threadpool_limits(1):
                    row = model.predict(scan).row(model.classes) | {"path": "scan"}
                    assert row["prediction"] and calls[name].send(one) == row
                    jobs = partial(calls[name].send, one), partial(model.predict, scan)
                    times = best_times(*jobs, rounds=40)
                job = f"`pleura serve`: a warm request, 1 {name}"
                yield Comparison(job, "`model.predict`", *times, 1 / MOST_SLOWDOWN)
            yield _crowd(process, address, calls["film"], calls["clip"], scans["clip"].read_bytes())


def _crowd(process: int, address: str, film: Call, clip: Call, video: bytes) -> Comparison:
    """Any status but the one expected, such as a 500 or a 503, stops the benchmark."""
    bad = [
        Call.of("film", b"not a scan" * 1000, 422),
        Call.of("clip", video[: len(video) // 50], 422),
        Call.of("film", b"", 422),
        replace(film, body=film.body[:-200], status=400),
        replace(film, model="other", status=404),
    ]
    usual = [clip, *[film] * 8]
    plan = [usual[n % 10] if n % 10 < 9 else bad[n // 10 % len(bad)] for n in range(REQUESTS)]

    def send(call: Call) -> int:
        with closing(http.client.HTTPConnection(address)) as connection:
            call.send(connection)
        return call.status

    memory, statuses = [], Counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        for part in (plan[:SETTLED_AFTER], plan[SETTLED_AFTER:]):
            statuses.update(clients.map(send, part))
            memory.append(_resident_megabytes(process))
    job = (
        f"`pleura serve`: memory after {REQUESTS:,} requests from {CLIENTS} clients, "
        f"{REQUESTS - statuses[200]} of them bad"
    )
    peer = f"Itself after {SETTLED_AFTER}"
    return Comparison(job, peer, memory[1], memory[0], 1 / MOST_GROWTH, "MB")


def _prepare_film(folder: Path) -> Path:
    """The built-in model, made to answer for a synthetic film, which it would refuse."""
    model = pleura.load_model("xray-pneumonia")
    trusting = model.recipe.model_copy(update={"refuse_unfamiliar": False})
    replace(model, recipe=trusting, familiarity=None).save(folder / "film.pleura")
    Image.fromarray(synthetic_film(0, shape=(1024, 1024))[0]).save(folder / "film.jpg", quality=90)
    return folder / "film.jpg"


def _prepare_clip(folder: Path) -> Path:
    shape = CohortShape.even(["normal", "rds"], 4, 1, frames=60, size=(400, 480))
    manifest = write_cohort(folder / "scans", shape, seed=11)
    model = pleura.train(manifest, "dtcwt-lda", cache=False, progress=False, stress=0)
    model.save(folder / "clip.pleura")
    return min(manifest.parent.glob("*.mp4"))


@contextmanager
def _serving(models: list[Path]) -> Iterator[tuple[int, str]]:
    command = [sys.executable, "-m", "pleura", "serve", *models, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, server.stdout.readline().strip().removeprefix("http://")
        finally:
            server.terminate()


def _resident_megabytes(process: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) * 1024 / 1e6
