"""Every command, in a new process and as its Python call, on a small and a large input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pleura
from benchmarks import inputs, peers
from benchmarks.inputs import PLAIN_RUN
from benchmarks.recipes import DECODING, TEXTURE
from benchmarks.server import Call, serving
from benchmarks.timing import Comparison, best_times, command, for_each, python, seconds
from pleura.reports.explanation_picture import explanation_png

FEW_CLIPS, MANY_CLIPS, MANY_FILMS = 6, 16, 60
RECIPE = "dtcwt-lda"
STUDY = f"{TEXTURE}, scikit-learn"
UNGUARDED = ("--stress=0", "--set=calibrate=false")


@dataclass(frozen=True)
class Peer:
    name: str
    in_python: float
    in_process: float


def compare() -> Iterator[Comparison]:
    yield from _on_clips()
    yield from _on_films()
    yield from _explanations()


def _on_clips() -> Iterator[Comparison]:
    file = inputs.model(RECIPE, "ultrasound", "none")
    model, recipe = pleura.load_model(file), f"--recipe={RECIPE}"
    for count in (FEW_CLIPS, MANY_CLIPS):
        data, large = inputs.clips(count), count == MANY_CLIPS
        clips, scans = sorted(data.glob("*.mp4")), f"{count} clips"
        features, study = _texture_peers(clips)
        if large:  # The suite of recipes has one clip.
            work = partial(_predict_all, model, data)
            yield from _both(f"`predict`, {scans}", work, ["predict", file, data], features, 2)
        work = partial(pleura.extract_features, data, RECIPE, **PLAIN_RUN)
        arguments = ["features", data, recipe, *_output("features.csv")]
        yield from _both(f"`features`, {scans}", work, arguments, features, 2)
        for name, output in (("evaluate", "report"), ("train", "model.pleura")):
            work = partial(getattr(pleura, name), data, RECIPE, **PLAIN_RUN)
            arguments = [name, data, recipe, *_output(output)]
            plain = partial(work, stress=0, settings={"calibrate": False})
            job = f"`{name}`, {scans}, like for like"
            yield from _both(job, plain, [*arguments, *UNGUARDED], study, 2)
            if large:
                yield from _both(f"`{name}`, {scans}, defaults", work, arguments, study)
        work = partial(pleura.audit, data, RECIPE, **PLAIN_RUN)
        yield from _both(f"`audit`, {scans}", work, ["audit", data, recipe], study)
        chosen = clips if large else clips[:1]
        work, floor = partial(_all_signs, chosen), _peer(DECODING, peers.clip_frames, chosen)
        yield from _both(
            f"`signs`, {scans if large else '1 clip'}", work, ["signs", *chosen], floor
        )


def _on_films() -> Iterator[Comparison]:
    file, data = inputs.model("auto", "xray", "none"), inputs.films(MANY_FILMS, 1024)
    many, scans = sorted(data.glob("*.jpg")), f"{MANY_FILMS} films"
    for films, count in ((many[:1], "1 film"), (many, scans)):
        floor = _peer(DECODING, peers.film_pixels, films)
        work = partial(for_each, lambda film: pleura.read(film).frames(), films)
        yield from _both(f"`inspect`, {count}", work, ["inspect", *films], floor)
        same_graph = _peer("Floor: decoding and the same U-Net", peers.lung_masks, films)
        work, arguments = partial(for_each, pleura.segment, films), [*films, *_output("masks")]
        yield from _both(f"`segment`, {count}", work, ["segment", *arguments], same_graph)
    work = partial(_predict_all, pleura.load_model(file), data)
    yield from _both(f"`predict` with `auto`, {scans}", work, ["predict", file, data], floor)
    arguments = ["evaluate", data, "--modality=xray", "--set=embedding=none", *_output("report")]
    job = f"`evaluate` with `auto`, {scans}, defaults: command"
    yield Comparison(job, DECODING, seconds(partial(command, *arguments)), floor.in_process)


def _explanations() -> Iterator[Comparison]:
    files = {
        "film": inputs.model("auto", "xray", "none"),
        "clip": inputs.model("auto", "ultrasound", "none"),
    }
    floor = "Floor: its own prediction"
    with serving(files.values()) as (_, address):
        for kind, file in files.items():
            model = pleura.load_model(file)
            for size in ("small", "large"):
                scan = getattr(inputs, kind)(size)
                call = Call.of(file, scan.read_bytes(), action="patient?explain=true")
                *ours, theirs = best_times(
                    partial(_explain, model, scan),
                    partial(call.send_to, address),
                    partial(model.predict, scan),
                    budget=0.5,
                )
                job = f"`explain`, a {size} {kind}"
                for way, time in zip(("Python", "HTTP"), ours, strict=True):
                    yield Comparison(f"{job}: {way}", floor, time, theirs)
                why = partial(command, "explain", file, scan, *_output("why.png"))
                times = map(seconds, (why, partial(command, "predict", file, scan)))
                yield Comparison(f"{job}: command", floor, *times)


def _both(
    job: str,
    work: Callable[[], object],
    arguments: Sequence[object],
    peer: Peer,
    target: float | None = None,
) -> Iterator[Comparison]:
    (in_python,) = best_times(work, budget=0.3)
    yield Comparison(f"{job}: Python", peer.name, in_python, peer.in_python, target)
    in_process = seconds(partial(command, *arguments))  # Python has warmed the files and kernels.
    yield Comparison(f"{job}: command", peer.name, in_process, peer.in_process, target)


def _peer(name: str, job: Callable[[Path], object], files: list[Path]) -> Peer:
    process = partial(python, "-m", "benchmarks.peers", job.__name__, *files)
    return Peer(name, *best_times(partial(for_each, job, files), process, budget=0))


def _texture_peers(clips: list[Path]) -> tuple[Peer, Peer]:
    """For features, and for a study. These are slow, so each time holds one run of the features."""
    _warm_texture_peers(inputs.clip("small"))
    rows = []
    measuring = seconds(lambda: rows.extend(map(peers.dtcwt_lda, clips)))
    (learning,) = best_times(partial(peers.cross_validate, rows), budget=0)
    features, study = (
        seconds(partial(python, "-m", "benchmarks.peers", job, *clips))
        for job in ("dtcwt_lda", "study")
    )
    return Peer(TEXTURE, measuring, features), Peer(STUDY, measuring + learning, study)


_warm_texture_peers = cache(peers.dtcwt_lda)


def _predict_all(model: pleura.Model, data: Path) -> None:
    assert all(answer.prediction for answer in model.predict_each(data, **PLAIN_RUN))


def _all_signs(clips: list[Path]) -> None:
    assert all(scan.signs for scan in pleura.signs_of(clips, **PLAIN_RUN))


def _explain(model: pleura.Model, scan: Path) -> bytes:
    return explanation_png(pleura.explain(model, scan))


def _output(name: str) -> list[object]:
    return ["-o", inputs.scratch() / name, "--force"]
