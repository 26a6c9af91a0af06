import pytest

from pleura.errors import ScanError
from pleura.scans.finding import find_scans, is_system_file
from pleura.scans.limits import MAX_FOLDER_DEPTH


def make(folder, *names):
    paths = [folder / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


def test_candidates_are_kept_and_sorted(tmp_path):
    scans = make(tmp_path, "a/IM0001", "a/deep/x.MP4", "b.png", "c/odd.xyz")
    make(tmp_path, "manifest.CSV", "a/notes.txt", "m.pleura", "._b.png", "a/Thumbs.db")
    make(tmp_path, "__MACOSX/a/x.mp4", ".cache/y.png", "a/@eaDir/x.jpg", "$RECYCLE.BIN/z.avi")
    assert find_scans(tmp_path) == scans


def test_litter():
    assert all(map(is_system_file, [".DS_Store", "._a.mp4", "~$labels.xlsx", "Desktop.ini"]))
    assert not any(map(is_system_file, ["normal", "_a.png", "labels.xlsx"]))


def test_the_folder_asked_for_may_be_hidden(tmp_path):
    scans = make(tmp_path, ".data/a.png")
    assert find_scans(tmp_path / ".data") == scans


def test_links_are_followed_once_and_never_upwards(tmp_path):
    scan, _ = make(tmp_path, "data/z/a.png", "elsewhere/b.png")
    data = tmp_path / "data"
    (data / "alias").symlink_to(data / "z")
    (data / "broken.png").symlink_to(tmp_path / "gone")
    (data / "linked").symlink_to(tmp_path / "elsewhere")
    (data / "z" / "up").symlink_to(tmp_path)
    assert find_scans(data) == [data / "broken.png", data / "linked" / "b.png", scan]


def test_too_deep_a_folder_is_reported(tmp_path):
    scans = make(tmp_path, "d/" * (MAX_FOLDER_DEPTH + 1) + "a.png")
    assert find_scans(tmp_path / "d") == scans
    with pytest.raises(ScanError, match="folders deep"):
        find_scans(tmp_path)


def test_a_missing_folder_is_reported(tmp_path):
    with pytest.raises(ScanError, match="cannot be listed"):
        find_scans(tmp_path / "gone")
