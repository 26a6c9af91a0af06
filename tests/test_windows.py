"""What Windows does differently, imitated here."""

import ctypes
import errno
import io
import ntpath
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from pleura import __main__, outputs
from pleura.apps.command.terminal import say
from pleura.cohorts.cohort import Entry
from pleura.cohorts.subjects import SubjectRule
from pleura.extraction.intake import physical_memory
from pleura.runner import Runner
from pleura.scans.finding import find_scans


def test_a_stop_deletes_a_draft_that_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "_abandoned", threading.Event())
    unlink = Path.unlink

    def unless_open(path):
        if not file.closed and os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise PermissionError
        unlink(path)

    with pytest.raises(SystemExit), outputs.written_whole(tmp_path / "a.csv", force=False) as file:
        monkeypatch.setattr(Path, "unlink", unless_open)
        outputs.abandon_drafts()
        assert not list(tmp_path.iterdir())
        sys.exit()


def test_a_closed_pipe_is_no_error(tmp_path, monkeypatch):
    class Pipe(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Pipe((tmp_path / "pipe").open("wb")) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        say("a row")
        assert os.path.samestat(os.fstat(pipe.fileno()), Path(os.devnull).stat())


def test_redirected_output_keeps_every_alphabet(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(file := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(__main__, "STOP_SIGNALS", [])
    monkeypatch.setattr("pleura.apps.command.main", lambda: say("снимок.png"))
    __main__.main()
    assert file.getvalue().decode().strip() == "снимок.png"


def test_no_wait_for_a_worker_is_without_a_timeout(monkeypatch):
    wait, timeouts, waited = threading.Condition.wait, [], threading.Event()

    def recorded(condition, timeout=None):
        if threading.current_thread() is threading.main_thread() and working.is_set():
            timeouts.append(timeout)
            waited.set()
        return wait(condition, timeout)

    def items():
        yield 1
        working.set()

    class Items(list):
        __iter__ = staticmethod(items)

    working = threading.Event()
    monkeypatch.setattr(threading.Condition, "wait", recorded)
    assert list(Runner(progress=False).map(lambda _: waited.wait(9), Items([1]), "")) == [True]
    assert timeouts and None not in timeouts


def test_a_junction_to_a_parent_folder_is_not_followed(tmp_path, monkeypatch):
    (own := tmp_path / "one patient").mkdir()
    for folder in (tmp_path, own):
        (folder / "scan.png").touch()
    (own / "junction").symlink_to(tmp_path)
    monkeypatch.setattr(Path, "is_symlink", lambda _: False)
    assert find_scans(own) == [own / "scan.png"]


def test_scans_on_another_drive_are_listed_by_their_whole_path(tmp_path, monkeypatch):
    sheet = pytest.importorskip("pleura.apps.label.sheet")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("E:/a.png", "C:/"))
        (row,) = sheet._suggested([Entry.of(tmp_path / "a.png")], Path(), SubjectRule(), {})
    assert row["path"] == (tmp_path / "a.png").as_posix()


@pytest.mark.parametrize(("kilobytes", "expected"), [(2**23, 2**33), (0, None)])
def test_the_memory_is_known(monkeypatch, kilobytes, expected):
    def installed(reference):
        reference._obj.value = kilobytes

    kernel = SimpleNamespace(GetPhysicallyInstalledSystemMemory=installed)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    monkeypatch.setattr("pleura.extraction.intake.sys", SimpleNamespace(platform="win32"))
    assert physical_memory() == expected
