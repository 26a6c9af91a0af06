"""Windows' rules for files and sockets, simulated."""

import os
import socket
from pathlib import Path

import pytest

pytest.importorskip("pynetdicom")
pytest.importorskip("highdicom")

from pleura.apps import durable
from pleura.apps.node import receiving
from pleura.apps.node import spool as spooling
from pleura.apps.node.delivering import Deliverer, Folder
from pleura.apps.node.network import Access
from pleura.errors import PleuraError


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    monkeypatch.setattr(durable, "WINDOWS", True)
    monkeypatch.setattr(durable, "_PAUSES_SECONDS", (0, 0))


def test_a_last_byte_of_0x1a_is_kept(tmp_path, monkeypatch):
    def in_text_mode(path, *_):
        """The C runtime's default, which Python's own `open` overrides."""
        Path(path).write_bytes(Path(path).read_bytes().removesuffix(b"\x1a"))
        return os_open(path, os.O_RDWR)

    os_open, scan = os.open, tmp_path / "scan"
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", in_text_mode)
        durable.write(scan, b"\r\n\x1a")
        durable.sync(scan)
    assert scan.read_bytes() == b"\r\n\x1a"


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs Linux's list of open files")
def test_nothing_open_is_moved_and_a_virus_scanner_is_waited_for(
    spool, receive, answer, ct_model, ct_slices, tmp_path, monkeypatch
):
    def replace(source, target):
        in_use = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        assert str(source) not in " ".join(in_use) + Path("/proc/self/maps").read_text()
        assert not Path(target).is_dir()
        moves.append(Path(target))
        if len(moves) % 2:
            raise PermissionError
        return Path(os.rename(source, target) or target)  # noqa: PTH104

    moves = []
    monkeypatch.setattr(Path, "replace", replace)
    receive(*ct_slices)
    assert "Class" in answer(ct_model)[0]
    results = spool.posted()[0].results
    longest = max(len(str(path.relative_to(spool.folder))) for path in (*moves, *results))
    assert longest + len("undelivered") - len("outbox") <= spooling._LONGEST_PATH
    Deliverer(spool, Folder(tmp_path / "out")).deliver_due()
    assert len(list(tmp_path.glob("out/*.dcm"))) == 2 and len(spool) == 0


def test_a_spool_too_deep_for_its_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "_LONGEST_PATH", 300)
    with pytest.raises(PleuraError, match="shorter path"):
        spooling.Spool(tmp_path / "spool", quiet_seconds=0, most_scans=1)


def test_the_port_is_not_shared(spool, monkeypatch):
    def serve(server, *arguments):
        shared.append(server.socket.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR))
        serve_forever(server, *arguments)

    shared, serve_forever = [], receiving._Server.serve_forever
    monkeypatch.setattr(receiving._Server, "serve_forever", serve)
    with receiving.Receiver(Access.parse("PLEURA", "127.0.0.1", ["A"]), spool, 1).listening(0):
        pass
    assert shared == [0]
