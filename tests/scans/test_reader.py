import hashlib
import io
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pleura.errors import ScanError, UsageError, parts_of
from pleura.scans import limits
from pleura.scans.finding import Location
from pleura.scans.reader import open_scan, read
from pleura.scans.scan import Modality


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


@pytest.mark.parametrize(
    ("shape", "dtype", "top"),
    [((9, 7), "u1", 255), ((9, 7), "u2", 4095), ((9, 7, 3), "u1", 255), ((9, 7, 4), "u1", 255)],
)
def test_an_array_or_image_reads_as_its_file_does(tmp_path, shape, dtype, top):
    pixels = np.random.default_rng(0).integers(0, top, shape).astype(dtype)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    file = read(tmp_path / "a.png")
    for given in (pixels, Image.open(tmp_path / "a.png"), pixels / top, np.stack([pixels] * 2)):
        np.testing.assert_allclose(read(given).frames([-1]), file.frames(), atol=1e-6)
        assert read(given).colour() == pytest.approx(file.colour(), abs=0.01)


@pytest.mark.parametrize(
    "pixels",
    [np.ones(5), np.ones((0, 5)), np.ones((5, 5), int), np.full((5, 5), 9.0), np.ones((2,) * 4)],
)
def test_a_bad_array_is_refused(pixels):
    with pytest.raises(ScanError) as caught:
        read(pixels)
    assert caught.value.code == "bad_array"


def test_a_scan_passes_through_and_other_types_are_named(still):
    scan = read(still)
    assert read(scan) is scan
    assert read(read(scan, modality=Modality.CT), modality=Modality.XRAY).modality == Modality.CT
    with pytest.raises(UsageError, match="not list"):
        read([still])


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_one_opening_gives_pixels_digest_and_type(tmp_path, monkeypatch, format):
    Image.new("L", (8, 6)).save(path := tmp_path / "scan", format)
    expected, paths, open_path = hashlib.sha256(path.read_bytes()).hexdigest(), [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, mode: paths.append(path) or open_path(path, mode)
    )
    opened = open_scan(path)
    assert opened.scan.frames().shape == (1, 6, 8)
    assert (opened.digest, opened.file_type.upper(), paths.count(path)) == (expected, format, 1)


def test_the_digest_follows_the_content_wherever_it_lies(still, tmp_path):
    with zipfile.ZipFile(tmp_path / "export", "w") as archive:
        archive.write(still, "a.png")
    assert open_scan(tmp_path / "export").digest == open_scan(still).digest
    arrays = [np.zeros((5, 6)), np.zeros((5, 6), "u1"), np.zeros((6, 5)), np.eye(5, 6)]
    assert len({open_scan(array).digest for array in arrays}) == 3
    header = "NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\nElementDataFile = v.raw\n"
    (tmp_path / "v.mhd").write_text(header)
    digests = set()
    for voxels in (b"1234", b"1235"):
        (tmp_path / "v.raw").write_bytes(voxels)
        digests.add(open_scan(tmp_path / "v.mhd").digest)
    assert len(digests) == 2


def test_a_notebook_is_shown_a_small_middle_frame():
    frames = np.linspace(0, 1, 3)[:, None, None] * np.ones((400, 800))
    shown = Image.open(io.BytesIO(read(frames)._repr_png_()))
    assert (shown.size, shown.getpixel((0, 0))) == ((384, 192), 128)


def test_a_slices_fault_keeps_its_code_across_processes(still):
    bad = still.with_name("{2}.png")
    bad.write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.raises(ScanError, match=r"slice \{2\}.png: the file is damaged") as caught:
        read(Location(still.parent, (still, bad)))
    (reason,) = parts_of(pickle.loads(pickle.dumps(caught.value)).reason)
    assert (reason.code, reason.values) == ("damaged", {"file": "{2}.png"})
