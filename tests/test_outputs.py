import signal
from pathlib import Path

import pytest

from pleura.errors import PleuraError
from pleura.outputs import write_files, written_whole


def test_existing_work_is_replaced_only_by_force(tmp_path):
    path = tmp_path / "new" / "result.csv"
    write_files({path: b"first"}, force=False)
    with pytest.raises(PleuraError, match="--force"):
        write_files({path: b"second"}, force=False)
    assert path.read_bytes() == b"first"
    write_files({path: b"second"}, force=True)
    assert path.read_bytes() == b"second"


def test_work_that_appears_during_a_long_write_is_kept(tmp_path):
    path = tmp_path / "result.csv"
    with pytest.raises(PleuraError, match="--force"), written_whole(path, force=False) as draft:
        draft.write(b"ours")
        path.write_bytes(b"theirs")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"theirs"]


def test_what_replaces_a_private_file_is_private(tmp_path):
    (path := tmp_path / "result.csv").touch(0o600)
    write_files({path: b"new"}, force=True)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path, stop):
    path = tmp_path / "result.csv"
    path.write_bytes(b"old")
    with pytest.raises((KeyboardInterrupt, PleuraError)), written_whole(path, force=True) as draft:
        draft.write(b"half")
        raise stop
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]


def test_files_that_belong_together_appear_together_or_not_at_all(tmp_path):
    (tmp_path / "b").write_bytes(b"old")
    with pytest.raises(PleuraError):
        write_files({tmp_path / "a": b"new", tmp_path / "b": b"new"}, force=False)
    assert [file.name for file in tmp_path.iterdir()] == ["b"]


@pytest.mark.parametrize("locked", "abc")
def test_a_file_that_cannot_be_replaced_keeps_the_others_as_they_were(
    tmp_path, monkeypatch, locked
):
    for name in "ac":
        (tmp_path / name).write_bytes(b"old")
    replace = Path.replace

    def unless_locked(source, target):
        if locked in (source.name, target.name):
            raise PermissionError(13, "Open in another program")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_locked)
    with pytest.raises(PleuraError, match=f"{locked} could not be written"):
        write_files({tmp_path / name: b"new" for name in "abc"}, force=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {
        "a": b"old",
        "c": b"old",
    }


def test_ctrl_c_in_python_waits_until_all_are_in_place(tmp_path, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *paths: signal.raise_signal(signal.SIGINT) or replace(*paths)
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_files({tmp_path / name: b"new" for name in "ab"}, force=False)
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "b"]
