import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.reader import read


@pytest.fixture
def still(tmp_path):
    Image.new("L", (8, 6), 51).save(tmp_path / "still.png")
    return tmp_path / "still.png"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"BMI,age\n21,40\n" * 9, "not a picture or a video"),
        (b"RIFF\x24\0\0\0WAVEfmt ", "not a picture or a video"),
        (b"\0\0\0\x18ftypavif" + bytes(40), "AVIF files cannot be read"),
        (b"\x89PNG\r\n\x1a\n", "damaged"),
        (b"\0\0\0\x18ftypisom" + bytes(40), "damaged"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, reason):
    (tmp_path / "scan.mp4").write_bytes(content)
    with pytest.raises(ScanError, match=reason) as caught:
        read(tmp_path / "scan.mp4")
    assert caught.value.name == str(tmp_path / "scan.mp4")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("gone", "no such file"), ("a\0b", "no such file"), (".", "folder"), ("x" * 999, "path")],
    ids=["missing", "null", "folder", "long"],
)
def test_a_bad_path(tmp_path, name, reason):
    with pytest.raises(ScanError, match=reason):
        read(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ScanError, match="pipe or a device"):
        read(tmp_path / "pipe")


def test_a_file_over_the_size_limit_is_refused(still, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    with pytest.raises(ScanError, match="over the limit"):
        read(still)


def test_a_file_that_changes_or_goes_after_reading(still):
    scan = read(still)
    Image.new("RGB", (80, 60)).save(still)
    with pytest.raises(ScanError, match="changed"):
        scan.frames()
    still.unlink()
    with pytest.raises(ScanError, match="no such file"):
        scan.frames()


def test_a_scan_outlives_a_change_of_folder(still, monkeypatch):
    monkeypatch.chdir(still.parent)
    scan = read("still.png")
    monkeypatch.chdir(still.parent.parent)
    assert (scan.name, scan.frames().shape) == ("still.png", (1, 6, 8))


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_no_file_is_left_open(tmp_path, monkeypatch, format):
    Image.new("L", (8, 6)).save(tmp_path / "scan", format)
    streams, open_path = [], Path.open

    def recording(path, mode):
        streams.append(open_path(path, mode))
        return streams[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", recording)
        read(tmp_path / "scan").frames()
    assert streams
    assert all(stream.closed for stream in streams)


def test_a_still_loads_no_video_library_and_bad_exif_is_quiet(tmp_path):
    Image.new("L", (8, 6)).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0")
    program = (
        "import sys; from pleura.scans.reader import read; read(sys.argv[1]).frames();"
        "print({'av', 'cv2'} & set(sys.modules))"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "a.jpg"], capture_output=True, text=True
    )
    assert (run.stdout.strip(), run.stderr) == ("set()", "")
