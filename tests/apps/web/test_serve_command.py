import os
import signal
import ssl
import subprocess
import sys

import httpx
import pytest
import trustme

from pleura.apps.web.server import listen


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_and_stops_leaving_nothing(
    models, dicom_film, tmp_path, uploads, begin_upload, until, stop
):
    models["films"].save(model := tmp_path / "films.pleura")
    with subprocess.Popen(
        [sys.executable, "-m", "pleura", "serve", model, "--port=0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(uploads), "PLEURA_CACHE_DIR": str(tmp_path / "cache")},
    ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("http")).strip()
            files = {"file": ("Doe.dcm", dicom_film.read_bytes())}
            reply = httpx.post(f"{url}/v1/models/films/predict", files=files, trust_env=False)
            begin_upload(url)
            until(lambda: list(uploads.glob("pleura-*/*/*")))
            server.send_signal(stop)
            said_since = server.communicate(timeout=60)[0]
        finally:
            server.kill()
    assert url.startswith("http://127.0.0.1:") and reply.json()["prediction"]
    assert (server.returncode, said_since) == (0, "")
    assert not list(uploads.glob("pleura-*")) and not list(tmp_path.glob("cache/**/*.np*"))


def test_mistakes_get_a_clear_error(run, small_model, tmp_path, monkeypatch):
    monkeypatch.delenv("PLEURA_SERVE_TOKEN", raising=False)
    (broken := tmp_path / "broken.pleura").write_text("no model")
    with listen("127.0.0.1", 0) as taken:
        for arguments, status, words in [
            ([small_model, "--port", taken.getsockname()[1]], 1, "is in use"),
            ([small_model, "--port=0", "--certificate", broken], 2, "PEM certificate"),
            ([broken], 1, "broken.pleura"),
            ([small_model, tmp_path / small_model.name], 2, "both be called 'small'"),
            ([small_model, "--allow-host", "lab.test"], 2, "PLEURA_SERVE_TOKEN"),
            ([small_model, "--allow-host", "http://lab.test"], 2, "takes a name"),
        ]:
            done = run("serve", *arguments)
            assert done.status == status and words in done.err


def test_a_missing_extra_gives_the_install_line(run, small_model, monkeypatch):
    monkeypatch.delitem(sys.modules, "pleura.apps.web.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    done = run("serve", small_model)
    assert done.status == 1 and 'pip install ".[serve]"' in done.err


def test_with_no_model_it_serves_the_built_in_ones_and_with_a_certificate_over_tls(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trusting := ssl.create_default_context())
    command = [sys.executable, "-m", "pleura", "serve", "--port=0", "--certificate", pem]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            reply = httpx.get(f"{url}/v1/models", verify=trusting, trust_env=False)
        finally:
            server.kill()
    assert url.startswith("https://")
    assert [model["name"] for model in reply.json()] == ["xray-chest", "xray-pneumonia"]


def test_without_any_of_the_extra_each_front_end_gives_the_install_line(tmp_path):
    script = """
import sys
from pleura.apps.command import main
sys.modules |= dict.fromkeys(["starlette", "fastapi", "uvicorn", "pynetdicom", "highdicom"])
for words in ("serve", "label . --classes a,b", "node xray-chest --caller A -o out"):
    try:
        main(words.split())
    except SystemExit:
        pass
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stderr.count("pip install") == 3, done.stderr
