"""One prediction by every recipe, through Python, HTTP and the command.

What bounds the misses:

- `kurtosis-entropy`: its two features cost almost nothing on either side. The rest is decoding, and
  the checks that the peer lacks: borders, and the image descriptor that lets Pleura refuse a
  picture. Pleura also works in float32 where the peer has bytes, so that 12-bit films lose nothing.
- `haralick-tree`: both sides decode the film and run the same U-Net in the same engine, and Pleura
  adds those checks. The suite `films` times the features alone.
- `phase-cnn` and `wavelet-cnn`: both sides decode and resize alike. The suites `transforms` and
  `networks` time the rest alone.
- A CT series: Pleura orders and checks the slices, windows each, and measures its texture.
- A command on one scan: starting Python and importing libraries. Compare its Python row.
"""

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
DECODING, TEXTURE = "Floor: decoding", "OpenCV and the texture libraries"
HARALICK = "OpenCV, ONNX Runtime, mahotas, PyWavelets"


@dataclass(frozen=True)
class Case:
    recipe: str
    modality: str
    peer: str
    peer_job: Callable[[str], object]
    target: float | None = None

    @property
    def name(self) -> str:
        lacks_networks = (self.recipe, self.modality) == ("auto", "xray")
        return "`auto:chest=none`" if lacks_networks else f"`{self.recipe}`"

    @property
    def model_file(self) -> Path:
        return inputs.model(self.recipe, self.modality)


CASES = (
    Case("auto", "xray", DECODING, peers.film_pixels),
    Case("auto", "ultrasound", DECODING, peers.clip_frames),
    Case("dtcwt-lda", "ultrasound", TEXTURE, peers.dtcwt_lda, 2),
    Case("kurtosis-entropy", "xray", "OpenCV, SciPy", peers.kurtosis_entropy, 1),
    Case("haralick-tree", "xray", HARALICK, peers.haralick_tree, 2),
    Case("phase-cnn", "ultrasound", "OpenCV, phasepack, PyTorch", peers.phase_cnn, 2),
    Case("wavelet-cnn", "ct", "nibabel, PyWavelets, timm", peers.wavelet_cnn, 2),
)


def compare() -> Iterator[Comparison]:
    warnings.filterwarnings("ignore", module="phasepack")
    yield _ct_series()
    with serving([case.model_file for case in CASES]) as (_, address):
        for case in CASES:
            yield from _rows(case, address)


def answered(model: pleura.Model, scan: Path) -> None:
    """A refusal may cost less than an answer, so none is timed. Being uncertain costs the same."""
    if (answer := model.predict(scan)).prediction is None:
        raise RuntimeError(f"{scan} got no answer: {answer.reason}")


def _ct_series() -> Comparison:
    model, series = pleura.load_model(inputs.model("auto", "ct")), inputs.ct_series()
    answer, grounds = model.examine(series)
    if not grounds or len(grounds.view.numbers) != inputs.SERIES_SLICES:
        raise RuntimeError(f"Not every slice was judged: {answer.reason}")
    times = best_times(partial(model.predict, series), partial(peers.ct_series, series), budget=4)
    job = f"`auto`, a CT series of {inputs.SERIES_SLICES} DICOM slices, every slice judged: Python"
    return Comparison(job, "Floor: reading it with pydicom", *times, at_most=3)


def _rows(case: Case, address: str) -> Iterator[Comparison]:
    model, write = pleura.load_model(case.model_file), SCANS[case.modality]
    kind, small, large = write.__name__.replace("ct", "CT"), write("small"), write("large")

    def row(size: str, way: str, ours: float, theirs: float) -> Comparison:
        job = f"{case.name}, a {size} {kind}: {way}"
        return Comparison(job, case.peer, ours, theirs, case.target)

    def jobs(scan: Path) -> list[Callable[[], object]]:
        return [partial(answered, model, scan), partial(case.peer_job, scan)]

    case.peer_job(small)  # Its imports could pass for a long job, which is run only once.
    upload = partial(Call.of(case.model_file, small.read_bytes()).send_to, address)
    ours, theirs, served = best_times(*jobs(small), upload, rounds=15)
    yield row("small", "Python", ours, theirs)
    yield row("large", "Python", *best_times(*jobs(large), rounds=15))
    yield row("small", "HTTP", served, theirs)
    times = best_times(
        partial(command, "predict", case.model_file, small),
        partial(python, "-m", "benchmarks.peers", case.peer_job.__name__, small),
        budget=0,
    )
    yield row("small", "command", *times)
