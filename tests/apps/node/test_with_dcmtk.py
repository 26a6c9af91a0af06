import json
import signal
import socket
from contextlib import closing

import numpy as np
import pytest
from pydicom import uid

from pleura.models.card import NOTICE

pytest.importorskip("pynetdicom")
pytest.importorskip("highdicom")

TOKEN = "a token that is long enough"


def agrees(found, row):
    probabilities = {f"Probability of {key[2:]}": row[key] for key in row if key[:2] == "p_"}
    return (found["Class"], found["Status"]) == (row["prediction"], row["status"]) and {
        name: found[name] for name in probabilities
    } == pytest.approx(probabilities, abs=1e-6)


def test_scans_get_the_answers_of_predict(
    start_node, small_model, write_cine, dcmtk, results_in, findings, run, tmp_path
):
    out = tmp_path / "out"
    node, cines = start_node(small_model, "-o", out), {}
    assert node.call("echoscu").returncode == 0
    for number, (program, encoding, proposal) in enumerate(
        [("dcmcjpeg", "+eb", "-xy"), ("dcmcrle", "+un", "-xr"), ("dcmcjpls", "+el", "-xt")]
    ):
        cine = tmp_path / f"{program}.dcm"
        assert dcmtk(program, encoding, write_cine(number), cine).returncode == 0
        assert node.store(proposal, cine) == ["Success"]
        cines[dcmtk("dcmdump", "+P", "0008,0018", cine).stdout.split()[2].strip("[]")] = cine
    film = write_cine(Modality="CR", SOPInstanceUID="1.2.7", PatientSex="U", StudyDate="")
    broken = write_cine(SOPInstanceUID="1.2.8", PixelData=bytes(64))
    retired = write_cine(3, SOPInstanceUID="1.2.9", SOPClassUID="1.2.840.10008.5.1.4.1.1.3")
    assert node.store(film, broken, retired, film) == ["Success"] * 4
    node.drained()

    reports, overlays = results_in(out), results_in(out, "OT")
    assert len(reports) == len(overlays) == 6
    found = {one["Sources"][0]: one for one in map(findings, reports)}
    for instance, cine in {**cines, "1.2.9": retired}.items():
        assert agrees(found[instance], json.loads(run("predict", small_model, cine, "--json").out))
    assert found["1.2.7"]["Status"] == "refused" and "ultrasound" in found["1.2.7"]["Reason"]
    assert found["1.2.8"]["Status"] == "error" and found["1.2.8"]["Reason"]
    assert not any("Probab" in name or name == "Class" for name in found["1.2.7"] | found["1.2.8"])
    for result in reports + overlays:
        assert (result.PatientName, result.PatientID) == ("Conceição^Zoë", "MRN7351902")
        assert (result.StudyInstanceUID, result.PatientBirthDate) == ("1.2.5", "")
    for report in reports:
        dump = dcmtk("dsrdump", "+Pl", "+Pt", report.filename)
        assert dump.returncode == 0 and "\nE:" not in dump.stdout and "violates" not in dump.stdout
        for words in ("TID 1500", "PRELIMINARY", "UNVERIFIED", "Conceição", '"small"', NOTICE):
            assert words in dump.stdout
    coloured = [np.ptp(one.pixel_array, axis=2).any() for one in overlays]
    assert sum(coloured) == 4

    assert node.store(overlays[0].filename) == ["Success"]
    node.logged("Ignored a result")
    assert not node.held()
    assert node.stop() == 0
    shown = node.log + " ".join(map(str, [*out.iterdir(), *node.spool.rglob("*")]))
    assert not any(word in shown for word in ("Concei", "Zo", "MRN7351902", "1.2.7", "Traceback"))
    assert node.spool.stat().st_mode & 0o077 == 0


def test_callers_and_objects_are_checked(
    start_node, small_model, write_cine, pacs_port, run, tmp_path
):
    pinned = ("--caller", "HERE@127.0.0.1", "--caller", "ELSEWHERE@127.0.0.9")
    limits = ("--max-object-mb", 1, "--max-queue", 2)
    pacs = ("--pacs", f"PACS@127.0.0.1:{pacs_port}")
    node = start_node(small_model, *pacs, *pinned, *limits, PLEURA_NODE_TOKEN=TOKEN)
    cine, passcode = write_cine(), ("--user", "any", "--password")
    for arguments, titles, reason in [
        ((*passcode, TOKEN), {"calling": "STRANGER"}, "Calling AE Title Not Recognized"),
        ((*passcode, TOKEN), {"calling": "ELSEWHERE"}, "Calling AE Title Not Recognized"),
        ((*passcode, TOKEN), {"called": "OTHER"}, "Called AE Title Not Recognized"),
        ((*passcode, TOKEN[:-1]), {}, "Association Rejected"),
        ((), {}, "Association Rejected"),
    ]:
        assert reason in node.call("storescu", *arguments, cine, **titles).stdout
    assert "Rejected" in node.call("echoscu", calling="STRANGER").stdout
    assert not node.held()

    large = write_cine(pixels=np.zeros((30, 400, 400), np.uint8))
    lost = write_cine(StudyInstanceUID=None)
    full, unclear = "Refused: OutOfResources", "Error: CannotUnderstand"
    assert node.store(large, lost, calling="HERE") == [full, unclear]
    assert node.store(write_cine(Modality="MR"), calling="HERE") == []
    assert not node.held()
    more = [write_cine(number) for number in (1, 2)]
    assert node.store(*passcode, TOKEN, "--pos-response", cine, *more) == [
        "Success",
        "Success",
        full,
    ]

    second = ("node", small_model, "--caller", "A", *pacs, "--spool")
    shared, busy = run(*second, node.spool), run(*second, tmp_path / "other", "--port", node.port)
    assert shared.status == 1 and "Another node" in shared.err
    assert busy.status == 1 and f"port {node.port}" in busy.err and "--port" in busy.err

    with socket.create_connection(("127.0.0.1", node.port), timeout=30) as overlong:
        overlong.sendall(b"\x01\x00\xff\xff\xff\xff")
        assert overlong.recv(100) == b""
    with socket.create_connection(("127.0.0.1", node.port)) as stalled:
        stalled.sendall(b"\x01\x00\x00\x00\x10\x00")
        assert node.call("echoscu", calling="HERE").returncode == 0
        assert node.stop(signal.SIGTERM) == 0
    assert "next start: 2" in node.log
    assert TOKEN[:-1] not in node.log and "Traceback" not in node.log


@pytest.mark.parametrize(
    ("most_bytes", "reserved", "reason"), [(10**6, 0, "over the limit"), (10**9, 10**18, "full")]
)
def test_an_object_past_a_limit_does_not_reach_the_disk(
    write_cine, dcmtk, tmp_path, monkeypatch, caplog, most_bytes, reserved, reason
):
    from pleura.apps.node import network, receiving, running, spool

    def measured(self, event, limits):
        sizes.append(event.dataset_path.stat().st_size)
        return outcome(self, event, limits)

    sizes, outcome = [], receiving.Receiver._outcome
    monkeypatch.setattr(receiving.Receiver, "_outcome", measured)
    monkeypatch.setattr(network, "RESERVED_DISK_BYTES", reserved)
    large = write_cine(pixels=np.zeros((30, 400, 400), np.uint8))
    callers = network.Access.parse("PLEURA", "127.0.0.1", ["STORESCU"])
    with (
        closing(spool.Spool(tmp_path / "spool", quiet_seconds=0, most_scans=1)) as queue,
        running.process_settings(queue),
        receiving.Receiver(callers, queue, most_bytes).listening(0) as port,
    ):
        said = dcmtk("storescu", "-v", "-aec", "PLEURA", "127.0.0.1", port, large).stdout
        assert "OutOfResources" in said and reason in caplog.text and len(queue) == 0
    assert sizes[0] < 10**6 + network.PDU_BYTES


def test_a_kill_and_an_outage_lose_no_scan_that_came_over_tls(
    start_node, start_pacs, pacs_port, small_model, write_cine, certificate, results_in, findings
):
    own = certificate("node")
    arguments = (small_model, "--pacs", f"PACS@127.0.0.1:{pacs_port}", "--certificate", own)
    node, instances = start_node(*arguments), [f"1.2.10.{number}" for number in range(4)]
    cines = [write_cine(number, SOPInstanceUID=one) for number, one in enumerate(instances)]
    tls = ("--anonymous-tls", "--add-cert-file", own)
    with socket.create_connection(("127.0.0.1", node.port)):  # It never shakes hands.
        assert node.store(*tls, cines[0]) == ["Success"]
        assert node.store(cines[1]) == []
        node.logged("TLS handshake failed")
    node.logged("Cannot deliver")
    (waiting,) = results_in(next(node.spool.glob("outbox/*/results")))
    assert node.store(*tls, *cines[1:]) == ["Success"] * 3
    node.stop(signal.SIGKILL)
    assert [*node.spool.glob("gathering/*/*.dcm"), *node.spool.glob("working/*/*.dcm")]

    pacs = start_pacs("+xi")
    node = start_node(*arguments, "--no-overlay")
    node.drained()
    reports = results_in(pacs)
    assert sorted(findings(report)["Sources"][0] for report in reports) == instances
    assert all("Class" in findings(report) for report in reports)
    assert 1 <= len(results_in(pacs, "OT")) < 4 and not node.held()
    assert waiting.SOPInstanceUID in [report.SOPInstanceUID for report in reports]


def test_a_series_is_gathered_across_associations_and_restarts(
    ct_model, ct_slices, dcmtk, run, tmp_path, request
):
    from pleura.apps.node import network, receiving, running, spool

    callers = network.Access.parse("PLEURA", "127.0.0.1", ["STORESCU"])
    with (
        closing(spool.Spool(tmp_path / "spool", quiet_seconds=600, most_scans=1)) as queue,
        running.process_settings(queue),
        receiving.Receiver(callers, queue, 10**8).listening(0) as port,
    ):
        for part in (ct_slices[:3], ["-xi", *ct_slices[2:]]):
            assert dcmtk("storescu", "-aec", "PLEURA", "127.0.0.1", port, *part).returncode == 0
        assert queue.take(0) is None
    (found,) = request.getfixturevalue("answer")(ct_model)  # It opens the spool anew.
    assert agrees(found, json.loads(run("predict", ct_model, ct_slices[0].parent, "--json").out))
    assert len(found["Sources"]) == 5 and found["Reason"].endswith("the 5 slices received")


def test_every_decodable_syntax_is_accepted_and_none_with_loss_comes_first():
    from pleura.apps.node.receiving import TRANSFER_SYNTAXES
    from pleura.scans.dicom.pixel_data import SYNTAXES

    decodable = {*uid.UncompressedTransferSyntaxes, *SYNTAXES, *uid.MPEGTransferSyntaxes}
    assert set(TRANSFER_SYNTAXES) == decodable
    lossy = [
        one.is_compressed and ("Lossless" not in one.name or "Near" in one.name)
        for one in TRANSFER_SYNTAXES
    ]
    assert lossy == sorted(lossy)


def test_every_accepted_class_can_be_stored():
    from pynetdicom.service_class import StorageServiceClass
    from pynetdicom.sop_class import uid_to_service_class

    from pleura.apps.node.receiving import STORAGE_CLASSES

    assert {uid_to_service_class(kind) for kind in STORAGE_CLASSES} == {StorageServiceClass}
