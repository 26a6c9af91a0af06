"""One prediction by every recipe, through Python, HTTP and the command."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pleura
from benchmarks import inputs, peers
from benchmarks.server import Call, serving
from benchmarks.timing import Comparison, best_times, command, python

SCANS = {"ultrasound": inputs.clip, "xray": inputs.film, "ct": inputs.ct}
DECODING, EMBEDDING = "Floor: decoding", "OpenCV, timm: the embedding only"
TEXTURE = "OpenCV and the texture libraries"


@dataclass(frozen=True)
class Case:
    recipe: str
    modality: str
    peer: str
    peer_job: Callable[[str], object]
    embedding: str = "none"

    @property
    def name(self) -> str:
        return f"`{self.recipe}`" + " with the embedding" * (self.embedding != "none")

    @property
    def target(self) -> float | None:
        return None if self.peer in (DECODING, EMBEDDING) else 2

    @property
    def model_file(self) -> Path:
        return inputs.model(self.recipe, self.modality, self.embedding)


CASES = (
    Case("auto", "xray", DECODING, peers.film_pixels),
    Case("auto", "ultrasound", DECODING, peers.clip_frames),
    Case("dtcwt-lda", "ultrasound", TEXTURE, peers.dtcwt_lda),
    Case("kurtosis-entropy", "xray", "OpenCV, SciPy", peers.kurtosis_entropy),
    Case("haralick-tree", "xray", "OpenCV, ONNX Runtime, mahotas, PyWavelets", peers.haralick_tree),
    Case("phase-cnn", "ultrasound", "OpenCV, phasepack, PyTorch", peers.phase_cnn),
    Case("wavelet-cnn", "ct", "nibabel, PyWavelets, timm", peers.wavelet_cnn),
    # Last, since these need a download.
    Case("auto", "xray", EMBEDDING, peers.film_embedding, "dinov2"),
    Case("auto", "ultrasound", EMBEDDING, peers.clip_embedding, "dinov2"),
)


def compare() -> Iterator[Comparison]:
    warnings.filterwarnings("ignore", module="phasepack")
    for embedding in ("none", "dinov2"):
        cases = [case for case in CASES if case.embedding == embedding]
        with serving([case.model_file for case in cases]) as (_, address):
            for case in cases:
                yield from _rows(case, address)


def answered(model: pleura.Model, scan: Path) -> None:
    """A refusal may cost less than an answer, so none is timed. Being uncertain costs the same."""
    if (answer := model.predict(scan)).prediction is None:
        raise RuntimeError(f"{scan} got no answer: {answer.reason}")


def _rows(case: Case, address: str) -> Iterator[Comparison]:
    model, write = pleura.load_model(case.model_file), SCANS[case.modality]
    kind = write.__name__.replace("ct", "CT")
    for size in ("small", "large"):
        scan = write(size)
        call = Call.of(case.model_file, scan.read_bytes())
        *ours, theirs = best_times(
            partial(answered, model, scan),
            partial(call.send_to, address),
            partial(case.peer_job, scan),
            rounds=15,
        )
        for way, time in zip(("Python", "HTTP"), ours, strict=True):
            job = f"{case.name}, a {size} {kind}: {way}"
            yield Comparison(job, case.peer, time, theirs, case.target)
    times = best_times(
        partial(command, "predict", case.model_file, write("small")),
        partial(python, "-m", "benchmarks.peers", case.peer_job.__name__, write("small")),
        budget=0,
    )
    yield Comparison(f"{case.name}, a small {kind}: command", case.peer, *times, case.target)
