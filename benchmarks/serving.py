"""`pleura serve` on loopback: a warm request against Python, and memory under a crowd."""

import http.client
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pleura
from benchmarks import inputs
from benchmarks.server import Call, serving
from benchmarks.timing import Comparison, best_times

REQUESTS, CLIENTS, SETTLED_AFTER = 600, 16, 200
MOST_SLOWDOWN, MOST_GROWTH = 1.3, 1.1


def compare() -> Iterator[Comparison]:
    film = inputs.model("auto", "xray"), inputs.films(2, 1024) / "0.jpg"
    clip = inputs.model("dtcwt-lda", "ultrasound"), inputs.clip("small")
    with serving([film[0], clip[0]]) as (process, address):
        for name, (file, scan) in (("film", film), ("clip", clip)):
            model, call = pleura.load_model(file), Call.of(file, scan.read_bytes())
            with closing(http.client.HTTPConnection(address)) as one:
                row = model.predict(scan).row(model.classes) | {"path": "scan"}
                assert row["prediction"] and call.send(one) == row
                times = best_times(partial(call.send, one), partial(model.predict, scan), rounds=40)
            job = f"`pleura serve`: a warm request, 1 {name}"
            yield Comparison(job, "`model.predict`", *times, at_most=MOST_SLOWDOWN)
        yield _crowd(process, address, _plan(*film, *clip))


def _plan(film_model: Path, film: Path, clip_model: Path, clip: Path) -> list[Call]:
    good, video = Call.of(film_model, film.read_bytes()), clip.read_bytes()
    bad = [
        Call.of(film_model, b"not a scan" * 1000, 422),
        Call.of(clip_model, video[: len(video) // 50], 422),
        Call.of(film_model, b"", 422),
        replace(good, body=good.body[:-200], status=400),
        Call.of(Path("other"), film.read_bytes(), 404),
    ]
    usual = [Call.of(clip_model, video), *[good] * 8]
    return [usual[n % 10] if n % 10 < 9 else bad[n // 10 % len(bad)] for n in range(REQUESTS)]


def _crowd(process: int, address: str, plan: list[Call]) -> Comparison:
    """Any status but the one expected, such as a 500 or a 503, stops the suite."""
    memory = []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for part in (plan[:SETTLED_AFTER], plan[SETTLED_AFTER:]):
            list(clients.map(lambda call: call.send_to(address), part))
            memory.append(_resident_megabytes(process))
    job = (
        f"`pleura serve`: memory after {REQUESTS:,} requests from {CLIENTS} clients, "
        f"{sum(call.status != 200 for call in plan)} of them bad"
    )
    peer = f"Itself after {SETTLED_AFTER}"
    return Comparison(job, peer, memory[1], memory[0], unit="MB", at_most=MOST_GROWTH)


def _resident_megabytes(process: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) * 1024 / 1e6
