import errno
import logging
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access
from pleura.apps.web.uploads import Form
from pleura.errors import UsageError
from pleura.models.model import Model

URL, TOKEN = "/v1/models/films/predict", "a-token-for-tests"
JUNK = {"file": ("Doe.png", b"junk")}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="file"; filename="Doe.png"\r\n\r\n'
BODY = OPENING + b"a\r\n-b\r\n--b\r\nContent-Disposition: form-data; name=age\r\n\r\n7\r\n--b--\r\n"


def queue_length(client):
    return client.get("/health").json()["requests"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost.other.test"}, 400),
        ({"Host": "127.0.0.1@other.test"}, 400),
        ({"Host": "192.0.2.1"}, 400),
        ({"Origin": "http://other.test"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    reply = client.get("/v1/models", headers=headers)
    assert (reply.status_code, reply.headers["Cache-Control"]) == (status, "no-store")
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_a_server_that_others_can_reach_needs_a_token(monkeypatch):
    for host, names, token in [("0.0.0.0", [], ""), ("::1", ["lab.test"], ""), ("::", [], "short")]:
        monkeypatch.setenv("PLEURA_SERVE_TOKEN", token)
        with pytest.raises(UsageError, match="PLEURA_SERVE_TOKEN"):
            Access.for_host(host, names)
    monkeypatch.setenv("PLEURA_SERVE_TOKEN", TOKEN)
    access = Access.for_host("0.0.0.0", ["Lab.test"])
    assert access.knows_host("lab.test:8000") and access.knows_host("192.0.2.1:8000")
    assert not access.knows_host("other.test") and TOKEN not in repr(access)


def test_the_token_guards_every_call(serve):
    client = serve(TOKEN)
    for wrong in (b"", b"Bearer", b"Bearer \xe9", b"Basic " + TOKEN.encode(), b"Bearer a-token"):
        assert client.get("/v1/models", headers={"Authorization": wrong}).status_code == 401
    assert client.post(URL, files=JUNK, params={"token": TOKEN}).status_code == 401
    assert client.get("/v1/models", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/health").status_code == client.get("/").status_code == 200


def test_uploads_are_limited_and_not_kept(serve, uploads, begin_upload):
    client = serve(upload_bytes=20_000, files=3, scans=2, fields=2)
    assert begin_upload(client.base_url, 20_001, b"").recv(12) == b"HTTP/1.1 413"
    replies = [
        client.post(URL, content=iter([OPENING, *[b"x" * 999] * 30]), headers=MULTIPART),
        client.post(URL, files=[*JUNK.items()] * 4),
        client.post("/v1/models/films/patient", files=[*JUNK.items()] * 3),
        client.post(URL, files=JUNK, data=dict.fromkeys("abc", "1")),
        client.post(URL, files=JUNK, data={"a": "1" * 3000}),
    ]
    assert [reply.status_code for reply in replies] == [413] * 5
    assert begin_upload(client.base_url, len(OPENING) + 1, BODY).recv(12) == b"HTTP/1.1 400"
    assert not list(uploads.iterdir()) and queue_length(client) == 0


def test_a_sender_who_reads_only_after_sending_learns_why(serve):
    url = serve(upload_bytes=1000).base_url
    with closing(HTTPConnection(url.host, url.port)) as connection:
        connection.request("POST", URL, bytes(8_000_000), MULTIPART | {"Connection": "close"})
        assert connection.getresponse().status == 413


@given(st.integers(0, len(BODY)), st.integers(0, 9), st.binary(max_size=6))
def test_no_damaged_form_is_a_fault(client, uploads, caplog, start, length, noise):
    body = BODY[:start] + noise + BODY[start + length :]
    assert client.post(URL, content=body, headers=MULTIPART).status_code in (400, 422)
    assert not list(uploads.iterdir()) and not caplog.text


@given(st.integers(1, len(BODY)))
def test_a_form_is_the_same_however_it_is_cut(tmp_path_factory, step):
    form = Form(MULTIPART["Content-Type"], tmp_path_factory.mktemp("form"), ("file",), Limits())
    for start in range(0, len(BODY), step):
        form.write(BODY[start : start + step])
    (file,) = form.files
    assert (file.name, file.path.read_bytes(), form.values) == ("Doe.png", b"a\r\n-b", {"age": "7"})


def test_overload_is_turned_away_until_a_sender_leaves(serve, uploads, begin_upload, until):
    client = serve(requests=1)
    connection = begin_upload(client.base_url)
    until(lambda: list(uploads.glob("*/*/*")))
    assert not list(uploads.rglob("*Doe*"))
    assert os.name == "nt" or next(uploads.iterdir()).stat().st_mode & 0o077 == 0
    reply = client.post(URL, files=JUNK)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "2")
    connection.close()
    until(lambda: queue_length(client) == 0)
    assert not list(uploads.iterdir()) and client.post(URL, files=JUNK).status_code == 422


def test_a_silent_sender_is_dropped(serve, uploads, begin_upload):
    url = serve(patience_seconds=0.5).base_url
    with socket.create_connection((url.host, url.port), timeout=30) as half_a_request:
        half_a_request.sendall(b"POST / HT")
        assert begin_upload(url).recv(12) == b"HTTP/1.1 408"
        assert half_a_request.recv(1) == b"" and not list(uploads.iterdir())


def test_a_trickle_runs_out_of_time():
    assert Limits().upload_deadline(start=0, now=30, received=3_000) < 30
    assert Limits().upload_deadline(start=0, now=30, received=3_000_000) == 50


def test_busy_workers_hold_up_neither_health_nor_leaving(
    client, uploads, begin_upload, until, monkeypatch
):
    release, begun, predict = threading.Event(), [], Model.predict

    def held(*arguments):
        begun.append(1)
        release.wait(60)
        return predict(*arguments)

    monkeypatch.setattr(Model, "predict", held)
    with ThreadPoolExecutor(2) as senders:
        replies = [senders.submit(client.post, URL, files=JUNK) for _ in range(2)]
        until(lambda: len(begun) == 2)
        queued = begin_upload(client.base_url, len(BODY), BODY)
        until(lambda: queue_length(client) == 3)
        queued.close()
        until(lambda: queue_length(client) == 2)
        release.set()
    assert [reply.result().status_code for reply in replies] == [422, 422]
    assert len(begun) == 2 and not list(uploads.iterdir())


@pytest.mark.parametrize(("broken", "status"), [("examine", 422), ("answer", 422), ("pool", 500)])
def test_a_fault_is_logged_without_its_words(
    client, dicom_film, uploads, caplog, monkeypatch, broken, status
):
    def fail(*arguments, **options):
        raise RuntimeError("Doe")

    monkeypatch.setattr(Model, broken, fail)
    caplog.set_level(logging.INFO)
    url = "/v1/models/films/patient" if broken == "pool" else URL
    reply = client.post(url, files={"file": ("Doe.dcm", dicom_film.read_bytes())})
    assert reply.status_code == status and "RuntimeError at" in caplog.text
    assert "Doe" not in caplog.text and not list(uploads.iterdir())


def test_a_full_disk_is_told(client, uploads, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        reply = client.post(URL, files=JUNK)
    assert reply.status_code == 503 and "disk" in reply.text and not list(uploads.iterdir())
