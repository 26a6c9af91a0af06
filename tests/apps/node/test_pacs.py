"""Delivery to Orthanc, and to a stand-in for a PACS that is choosy or uses TLS."""

import json
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress
from socketserver import BaseServer
from urllib.request import ProxyHandler, build_opener

import pytest
from chest_films import synthetic_film
from pydicom import dcmread, uid

pytest.importorskip("pynetdicom")
pytest.importorskip("highdicom")

from pynetdicom import AE, evt

from pleura.apps.node.delivering import Deliverer, Pacs, Unreachable, pacs_tls
from pleura.apps.node.network import Access
from pleura.apps.node.receiving import Receiver
from pleura.apps.node.running import process_settings
from pleura.apps.service import tls_context

SR, ENHANCED, SC = (
    uid.ComprehensiveSRStorage,
    uid.EnhancedSRStorage,
    uid.SecondaryCaptureImageStorage,
)


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(BaseServer.serve_forever, "__defaults__", (0.01,))  # To stop quickly.
    with ExitStack() as servers:

        def start(statuses, syntax=uid.ImplicitVRLittleEndian, tls=None):
            """It answers each class with its status. Gives its address and what it has taken."""

            def store(event):
                if not (status := statuses[event.dataset.SOPClassUID]):
                    taken.append(event.dataset)
                return status

            entity, taken = AE("PACS"), []
            for kind in statuses:
                entity.add_supported_context(kind, syntax)
            handlers = [(evt.EVT_C_STORE, store)]
            server = entity.start_server(("127.0.0.1", 0), False, tls, handlers)
            servers.callback(server.shutdown)
            return f"PACS@127.0.0.1:{server.server_address[1]}", taken

        yield start


def test_a_choosy_pacs_gets_what_it_can_take_and_fills_no_queue(
    spool, receive, answer, small_model, write_cine, stand_in, dciodvfy, tmp_path, monkeypatch
):
    from pleura.apps.node import overlay

    receive(write_cine())
    (found,) = answer(small_model)
    job = spool.posted()[0]
    shutil.copytree(job.folder, tmp_path / "job")
    pages, draw = [], overlay.text_picture
    monkeypatch.setattr(overlay, "text_picture", lambda *a: pages.append(a[0]) or draw(*a))
    statuses = {SR: 0, ENHANCED: 0, SC: 0}
    address, taken = stand_in(statuses)
    for pacs, replies, expected, held in [
        (stand_in({SC: 0}), (), ["report image", "overlay"], 0),
        (stand_in({SR: 0}), (), ["report"], 1),
        (stand_in({SR: 0, SC: 0}, uid.JPEGBaseline8Bit), (), [], 2),
        ((address, taken), (0xA900, 0, 0), ["report", "overlay"], 0),
        ((address, taken), (0xA700, 0, 0xC000), [], 2),  # Lack of room may pass.
        ((address, taken), (0x0111, 0, 0), ["overlay"], 0),  # It has the report already.
    ]:
        statuses.update(zip(statuses, replies, strict=False))
        shutil.copytree(tmp_path / "job", job.folder, dirs_exist_ok=True)
        Deliverer(spool, Pacs(pacs[0], "PLEURA")).deliver_due()
        assert [one.SeriesDescription for one in pacs[1]] == [
            f"Pleura {role} (research only)" for role in expected
        ]
        assert len(spool) == 0 and sum(len(one.results) for one in spool.held()) == held
        for result in pacs[1]:
            result.save_as(tmp_path / "taken.dcm", implicit_vr=True, enforce_file_format=True)
            assert dciodvfy(tmp_path / "taken.dcm") == [] and result.PatientName == "Conceição^Zoë"
        pacs[1].clear()
        for one in spool.held():
            one.delete()
    page = "\n".join(line.text for line in pages[0])
    assert all(
        f"{name}: {value}" in page for name, value in found.items() if isinstance(value, str)
    )
    assert page.count("Probability of") == 3


def test_a_pacs_is_verified_over_tls(
    spool, receive, answer, small_model, write_cine, stand_in, certificate
):
    receive(write_cine())
    answer(small_model, with_overlay=False)
    (report,) = spool.posted()[0].results
    theirs, ours = certificate("pacs"), certificate("node")
    context = tls_context(theirs, None)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(ours)
    address, taken = stand_in({SR: 0}, tls=context)
    for where, authority, own, why in [
        (address, None, ours, "not trusted"),
        (address.replace("127.0.0.1", "localhost"), theirs, ours, "mismatch"),
        (address, theirs, None, "--certificate"),
    ]:
        with pytest.raises(Unreachable, match=why):
            Pacs(where, "PLEURA", pacs_tls(authority, own, None)).send(report)
    assert not taken
    Pacs(address, "PLEURA", pacs_tls(theirs, ours, None)).send(report)
    assert len(taken) == 1


@pytest.fixture
def start_orthanc(spawn, until, pacs_port, tmp_path):
    if not (program := shutil.which("Orthanc") or shutil.which("/usr/sbin/Orthanc")):
        pytest.skip("needs Orthanc (apt install orthanc)")
    with socket.create_server(("127.0.0.1", 0)) as free:
        http_port = free.getsockname()[1]

    def call(path, body=None):
        url = f"http://127.0.0.1:{http_port}/{path}"
        with build_opener(ProxyHandler({})).open(url, body, timeout=60) as reply:
            return reply.read()

    def is_up():
        with suppress(OSError):
            return call("system")

    def start(node_port):
        settings = {
            "StorageDirectory": str(tmp_path / "orthanc"),
            "Plugins": [],
            "HttpPort": http_port,
            "RemoteAccessAllowed": False,
            "DicomPort": pacs_port,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"pleura": ["PLEURA", "127.0.0.1", node_port]},
        }
        (tmp_path / "orthanc.json").write_text(json.dumps(settings))
        spawn(program, tmp_path / "orthanc.json", stderr=subprocess.DEVNULL)
        until(is_up, "Orthanc")
        return call

    return start


def test_orthanc_forwards_scans_and_gets_valid_results(
    start_orthanc, pacs_port, spool, answer, small_model, ct_model, write_cine, ct_slices,
    findings, dciodvfy, tmp_path,
):  # fmt: skip
    film = write_cine(pixels=synthetic_film(0)[0], Modality="CR", FrameTime=None)
    scans = [("xray-pneumonia", [film]), (small_model, [write_cine()]), (ct_model, ct_slices)]
    receiver = Receiver(Access.parse("PLEURA", "127.0.0.1", ["ORTHANC"]), spool, 10**8)
    with process_settings(spool), receiver.listening(0) as port:
        orthanc, sent = start_orthanc(port), []
        for model, files in scans:
            ids = [json.loads(orthanc("instances", file.read_bytes()))["ID"] for file in files]
            orthanc("modalities/pleura/store", json.dumps(ids).encode())
            sent += ids
            answer(model)
        Deliverer(spool, Pacs(f"ORTHANC@127.0.0.1:{pacs_port}", "PLEURA")).deliver_due()
    assert len(json.loads(orthanc("studies"))) == 1 and not list(spool.folder.rglob("*.dcm"))

    results = []
    for name in set(json.loads(orthanc("instances"))) - set(sent):
        (file := tmp_path / name).write_bytes(orthanc(f"instances/{name}/file"))
        assert dciodvfy(file) == []
        results.append(dcmread(file))
    assert sorted(result.Modality for result in results) == ["OT"] * 3 + ["SR"] * 3
    found = {
        frozenset(one["Sources"]): one
        for one in map(findings, (r for r in results if r.Modality == "SR"))
    }
    _, cine, series = (
        found[frozenset(dcmread(f).SOPInstanceUID for f in files)] for _, files in scans
    )
    assert "Class" in cine and "Class" in series
