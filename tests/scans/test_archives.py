import os
import pickle
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pydicom import uid

from pleura.errors import ScanError
from pleura.scans import limits
from pleura.scans.finding import is_collection, locate_scans
from pleura.scans.reader import open_scan, read


def zipped(folder):
    return Path(shutil.make_archive(folder, "zip", folder))


def zip_of(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("with_index", [True, False])
def test_a_pacs_zip_is_its_series_and_not_its_viewer(
    tmp_path, write_series, write_dicom, volume, picture, with_index, monkeypatch
):
    files = write_series(volume, "disc/dicom/se1")
    expected = read(files[0].parent).frames()
    if with_index:
        records = [
            {"DirectoryRecordType": "IMAGE", "ReferencedFileID": f"DICOM/SE1/{file.name}"}
            for file in files
        ]
        sop_class = uid.MediaStorageDirectoryStorage
        write_dicom(None, "disc/DICOMDIR", SOPClassUID=sop_class, DirectoryRecordSequence=records)
    (tmp_path / "disc/viewer").mkdir()
    Image.fromarray(picture).save(tmp_path / "disc/viewer/logo.png")
    for name in ("run.exe", "viewer/LICENSE", "viewer/words.qm"):
        (tmp_path / "disc" / name).write_text("viewer")
    archive = zipped(tmp_path / "disc")
    if with_index:
        assert_array_equal(read(tmp_path / "disc").frames(), expected)
        assert_array_equal(read(archive / "DICOMDIR").frames(), expected)
    shutil.rmtree(tmp_path / "disc")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (location,) = locate_scans(tmp_path)
    assert location.path == archive
    for given in (archive, archive / "dicom/se1", pickle.loads(pickle.dumps(location))):
        assert_array_equal(read(given).frames(), expected)
    assert list(tmp_path.iterdir()) == [archive]
    held = [os.path.realpath(link) for link in Path("/proc/self/fd").glob("*")]
    assert str(archive) not in held
    assert_array_equal(read(archive.rename(tmp_path / "upload")).frames(), expected)


def test_each_scan_of_a_zip_has_a_path_that_reads(tmp_path, write_series, volume, picture):
    write_series(volume, "study/a")
    Image.fromarray(picture).save(tmp_path / "study/film.png")
    archive = zipped(tmp_path / "study")
    series, film = locate_scans(archive)
    assert (series.path, film.path) == (archive / "a", archive / "film.png")
    assert all(is_collection(Path(path)) for path in (archive, series.path, film.path))
    assert [read(str(found.path)).frame_count for found in (series, film)] == [4, 1]
    # The feature cache hashes a scan's files through these.
    assert film.files[0].is_file()
    assert film.files[0].read_bytes() == (tmp_path / "study/film.png").read_bytes()
    with pytest.raises(ScanError, match="zip holds 2 scans"):
        read(archive)
    with pytest.raises(ScanError, match="no such file"):
        read(archive / "other.png")


def test_names_as_windows_programs_write_them(tmp_path, write_series, volume):
    members = [(f"C:\\out\\{file.name}", file.read_bytes()) for file in write_series(volume)]
    assert read(zip_of(tmp_path / "a.zip", members)).frame_count == 4


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ([("../a.png", "x")], "outside itself"),
        ([("a\\..\\..\\a.png", "x")], "outside itself"),
        ([("a/" * 20 + "a.png", "x")], "folders deep"),
        ([("a.png", "x"), ("a.png", "y")], "under one name"),
        ([(f"{number}.png", "x") for number in range(6)], "limit of .* files"),
        ([("a.png", bytes(200_000))], "holds over the limit"),
        ([("inner.zip", b"PK\x03\x04")], "zip inside a zip"),
        ([("notes.txt", "x")], "holds no scans"),
    ],
)
def test_a_bad_zip_is_reported_and_spoils_no_other_scan(
    tmp_path, monkeypatch, picture, members, reason
):
    monkeypatch.setattr(limits, "MAX_ZIP_MEMBERS", 5)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    zip_of(tmp_path / "bad.zip", members)
    Image.fromarray(picture).save(tmp_path / "good.png")
    bad, good = locate_scans(tmp_path)
    assert read(good).shape == picture.shape
    with pytest.raises(ScanError, match=f"bad.zip.*{reason}"):
        read(bad)


def test_a_zip_that_is_cut_short_locked_or_changed_is_refused(tmp_path, write_dicom):
    film = write_dicom(np.full((300, 300), 7, np.uint8)).read_bytes()
    whole = zip_of(tmp_path / "a.zip", [("film", film)], zipfile.ZIP_STORED).read_bytes()
    flags = whole.index(b"PK\x01\x02") + 8
    for number, (content, reason) in enumerate(
        [
            (whole[:-30], "cut short"),
            (whole[:flags] + b"\x01" + whole[flags + 1 :], "password"),
            (whole[:2000] + b"\x08" + whole[2001:], "damaged"),
        ]
    ):
        (tmp_path / f"{number}.zip").write_bytes(content)
        with pytest.raises(ScanError, match=reason):
            read(tmp_path / f"{number}.zip")


def test_zips_that_differ_only_inside_do_not_share_a_cache_key(tmp_path, write_series, volume):
    write_series(volume, "a")
    write_series(volume + 1, "b")
    found = [locate_scans(zipped(tmp_path / name))[0] for name in "ab"]
    keys = [open_scan(location).digest for location in found]
    assert keys[0] != keys[1]
    assert keys[0] == open_scan(locate_scans(tmp_path / "a")[0]).digest
