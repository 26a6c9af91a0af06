"""Ctrl-C and a full disk leave earlier outputs whole, no drafts, and one clear message."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")

# The real process gets a real signal, twice, just as it does something.
SIGNALLED = """
import os, signal, sys
event, ending, number = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))
signal.signal(number, signal.SIG_DFL)
def watch(name, details):
    if name == event and any(str(detail).endswith(ending) for detail in details[:2]):
        os.kill(os.getpid(), number)
        os.kill(os.getpid(), number)
sys.addaudithook(watch)
from pleura.__main__ import main
main()
"""
STUDY = "{films} --recipe kurtosis-entropy --stress 0 --folds 2"
COMMANDS = {
    "demo": "-o out",
    "inspect": "{film} -o out/sheet.png",
    "features": "{films} --recipe kurtosis-entropy -o out/features.parquet",
    "evaluate": f"{STUDY} -o out",
    "train": f"{STUDY} -o out/m.pleura",
    "predict": "{model} {clip} -o out/rows.csv",
    "explain": "{model} {clip} -o out/why.png",
    "segment": "{film} -o out",
    "signs": "{clip} -o out/signs.csv",
    "train-segmenter": "{films} --where label=viral --epochs 1 -o out/mine.onnx",
}


@pytest.fixture
def words(film_manifest, synthetic_manifest, small_model, small_demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"films": film_manifest, "film": film_manifest.parent / "0.png", "model": small_model}
    files["clip"] = min(synthetic_manifest.parent.glob("*.mp4"))
    return lambda name: [name, *(w.format(**files) for w in COMMANDS[name].split()), "--force"]


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def earlier(*names):
    Path("out").mkdir()
    for name in names:
        Path("out", name).write_bytes(b"earlier")
    return files_here()


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def signalled(event, ending, arguments, number=signal.SIGINT):
    done = subprocess.run(
        [sys.executable, "-c", SIGNALLED, event, ending, str(int(number)), *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(Path.cwd())},
    )
    assert done.returncode == 128 + number, done.stderr
    assert done.stderr.endswith("Stopped. No file was left half written.\n")
    assert done.stderr.count("Stopped") == 1 and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_keeps_the_earlier_output(name, words, run):
    assert run(*words(name)).status == 0
    before = files_here()
    with room_for(50):
        done = run(*words(name))
    assert done.status == 1 and files_here() == before
    assert done.err.count("Error: ") == 1
    assert "could not be written" in done.err


def test_a_full_cache_costs_only_time(words, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PLEURA_CACHE_DIR", str(tmp_path / "cache"))
    model_and_clip = words("predict")[:3]
    expected = run(*model_and_clip, "--no-cache")
    with room_for(0):
        done = run(*model_and_clip)
    assert (done.status, done.out, files_here()) == (0, expected.out, {})


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("argument", ["--help", "recipes"])
def test_a_full_standard_output_is_one_error(argument, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "pleura", argument]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    said = "Error: Standard output could not be written: No space left on device.\n"
    assert (done.returncode, done.stderr) == (1, said)


@pytest.mark.parametrize(
    ("name", "event", "ending", "number"),
    [
        ("predict", "import", "typer", signal.SIGINT),
        ("predict", "import", "numpy.linalg", signal.SIGINT),
        ("predict", "open", ".mp4", signal.SIGINT),
        ("predict", "os.rename", "rows.csv", signal.SIGTERM),
        ("demo", "os.rename", ".mp4", signal.SIGINT),
    ],
)
def test_ctrl_c_leaves_things_as_they_were(name, event, ending, number, words):
    before = earlier("rows.csv", "report.html")
    signalled(event, ending, words(name), number)
    assert files_here() == before and list(Path().iterdir()) == [Path("out")]


def test_ctrl_c_cannot_part_a_model_from_its_report(words):
    before = earlier("m.pleura", "m.html", "m.private.html")
    signalled("os.rename", "m.html", words("train"))
    assert files_here().keys() == before.keys() and b"earlier" not in files_here().values()
