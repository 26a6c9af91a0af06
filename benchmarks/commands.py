"""Every command that takes many scans, in a new process, and `explain`.

"Like for like" is `--stress 0 --set calibrate=false`. Pleura then still gives confidence intervals,
audits the data and writes its report, for which it loads Matplotlib: that bounds those rows. The
defaults, as in `audit`, also calibrate in inner folds and run the robustness test. The peer does
neither, so that row has no target. To explain a clip, one frame is measured up to 37 times.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pleura
from benchmarks import inputs
from benchmarks.recipes import DECODING, TEXTURE
from benchmarks.server import Call, serving
from benchmarks.timing import Comparison, best_times, command, python, seconds
from pleura.reports.explanation_picture import explanation_png

CLIPS, FILMS = 16, 60
STUDY = f"{TEXTURE}, scikit-learn"
UNGUARDED = ("--stress=0", "--set=calibrate=false")

Peer = tuple[str, float]


def compare() -> Iterator[Comparison]:
    yield from _on_clips()
    yield from _on_films()
    yield from _explanations()


def _on_clips() -> Iterator[Comparison]:
    model, data = inputs.model("dtcwt-lda", "ultrasound"), inputs.clips(CLIPS)
    clips, given = sorted(data.glob("*.mp4")), (data, "--recipe=dtcwt-lda")
    features, study = _peer(TEXTURE, "dtcwt_lda", clips), _peer(STUDY, "study", clips)
    evaluate = ["evaluate", *given, *_output("report")]
    train = ["train", *given, *_output("model.pleura")]
    for arguments, note, peer, target in (
        (["predict", model, data], "", features, 2),
        (["features", *given, *_output("features.csv")], "", features, 2),
        ([*evaluate, *UNGUARDED], ", like for like", study, 2),
        ([*train, *UNGUARDED], ", like for like", study, 2),
        (["audit", *given], "", study, None),
        (["signs", *clips], "", _peer(DECODING, "clip_frames", clips), None),
    ):
        yield _row(arguments, f"{CLIPS} clips{note}", peer, target)


def _on_films() -> Iterator[Comparison]:
    model, data = inputs.model("auto", "xray"), inputs.films(FILMS, 1024)
    films, scans = sorted(data.glob("*.jpg")), f"{FILMS} films"
    floor = _peer(DECODING, "film_pixels", films)
    yield _row(["inspect", *films], scans, floor)
    yield _row(["predict", model, data], f"{scans}, with `auto:chest=none`", floor)
    same_graph = _peer("Floor: decoding and the same U-Net", "lung_masks", films)
    yield _row(["segment", *films, *_output("masks")], scans, same_graph)


def _explanations() -> Iterator[Comparison]:
    cases = {
        "film, with `auto:chest=none`": (inputs.model("auto", "xray"), inputs.film("small")),
        "clip, with `auto`": (inputs.model("auto", "ultrasound"), inputs.clip("small")),
    }
    floor = "Floor: its own prediction"
    with serving(file for file, _ in cases.values()) as (_, address):
        for kind, (file, scan) in cases.items():
            model = pleura.load_model(file)
            call = Call.of(file, scan.read_bytes(), action="patient?explain=true")
            *ours, theirs = best_times(
                partial(_explain, model, scan),
                partial(call.send_to, address),
                partial(model.predict, scan),
                budget=0.5,
            )
            for way, time in zip(("Python", "HTTP"), ours, strict=True):
                yield Comparison(f"`explain`, a small {kind}: {way}", floor, time, theirs)
            own = floor, seconds(partial(command, "predict", file, scan))
            yield _row(["explain", file, scan, *_output("why.png")], f"a small {kind}", own)


def _row(
    arguments: list[object], scans: str, peer: Peer, target: float | None = None
) -> Comparison:
    ours = seconds(partial(command, *arguments))
    return Comparison(f"`{arguments[0]}`, {scans}: command", peer[0], ours, peer[1], target)


def _peer(name: str, job: str, files: list[Path]) -> Peer:
    return name, *best_times(partial(python, "-m", "benchmarks.peers", job, *files), budget=0)


def _explain(model: pleura.Model, scan: Path) -> bytes:
    return explanation_png(pleura.explain(model, scan))


def _output(name: str) -> list[object]:
    return ["-o", inputs.scratch() / name, "--force"]
