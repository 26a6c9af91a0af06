import asyncio
import io
import shutil
import ssl
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pleura
from pleura.cohorts.cohort import ClinicalKind
from pleura.errors import Message, PleuraError
from pleura.models.prediction import Prediction, Status

pytest.importorskip("aiogram")
from apps.bot.stand_in import TOKEN, Rejected, StandIn, units

from pleura.apps.bot import case, replies, telegram
from pleura.apps.bot.form import Form
from pleura.apps.bot.settings import Settings
from pleura.apps.bot.telegram import Chat, pieces
from pleura.apps.bot.wording import ENGLISH, PORTUGUESE

KINDS = {"weight": ClinicalKind.NUMBER, "CGA": ClinicalKind.WEEKS}


def settings_for(address):
    return Settings(
        token=TOKEN, users={1}, api=address, local_folder=None, queue=1, expiry_seconds=1
    )


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("PLEURA_BOT_TOKEN", TOKEN)
    monkeypatch.setattr(telegram, "FIRST_PAUSE", 0.001)
    yield (api := StandIn())
    api.close()


@pytest.mark.parametrize(
    ("token", "options", "status", "advice"),
    [
        (TOKEN, [], 2, "--user ID"),
        (TOKEN, ["--user", "@ana"], 2, "numeric"),
        (TOKEN, ["--user", TOKEN], 2, "numeric"),
        (TOKEN, ["--user", "1", "--expiry", "0"], 2, "--expiry"),
        ("", ["--user", "1"], 2, "PLEURA_BOT_TOKEN is not set"),
        ("Not-a-real one", ["--user", "1"], 2, "does not look like a token"),
        ("1:Not-a-real", ["--user", "1"], 1, "rejects the token"),
    ],
)
def test_a_wrong_start(api, run, small_model, monkeypatch, token, options, status, advice):
    monkeypatch.setenv("PLEURA_BOT_TOKEN", token)
    result = run("bot", small_model, "--api", api.address, *options)
    assert result.status == status
    assert advice in result.err
    assert "Not-a-real" not in result.out + result.err


@pytest.mark.parametrize(
    ("method", "faults", "advice"),
    [
        ("getUpdates", [Rejected(409, "Conflict: terminated by other getUpdates")], "Another copy"),
        ("getUpdates", [Rejected(409, "Conflict: webhook is active")], "has a webhook"),
        ("getUpdates", ["drop", Rejected(401, "Unauthorized")], "rejects the token"),
        ("getMe", ["html"] * telegram.TRIES_AT_START, "Check the network"),
    ],
)
def test_a_server_that_will_not_serve(api, run, small_model, method, faults, advice):
    api.faults[method] += faults
    result = run("bot", small_model, "--api", api.address, "--user", "1")
    assert result.status == 1
    assert advice in result.err
    assert "Not-a-real" not in result.err


def test_a_missing_extra_gives_the_install_line(api, run, small_model, monkeypatch):
    for name in ("running", "case", "chat"):
        monkeypatch.delitem(sys.modules, f"pleura.apps.bot.{name}", raising=False)
    for name in ("aiogram", "aiogram.types"):
        monkeypatch.setitem(sys.modules, name, None)
    result = run("bot", small_model, "--api", api.address, "--user", "1")
    assert result.status == 1
    assert 'pip install ".[serve]"' in result.err


def test_the_command_loads_nothing_heavy():
    code = "import sys, pleura.apps.command.serve; sys.exit('aiogram' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_proxy_and_the_systems_certificates_are_used(tmp_path, monkeypatch):
    if not shutil.which("openssl") or sys.platform != "linux":
        pytest.skip("needs openssl, and a system that takes its certificates from SSL_CERT_FILE")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
    subprocess.run(f"{command} {files}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    api, requests = StandIn(tls=tls), []
    file_id = api.document(b"scan")["file_id"]
    monkeypatch.setattr(telegram, "TRIES_AT_START", 1)
    for name in ("https_proxy", "no_proxy", "NO_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)

    async def relay(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        if b"Proxy-Authorization: Basic YW5hOnNlY3JldA==" not in requests[-1]:
            writer.write(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection(*api.runner.addresses[0])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(
            relay(reader, far_writer), relay(far_reader, writer), return_exceptions=True
        )

    async def fetch(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        requests.clear()
        connection = telegram.BotApi(settings_for(api.address))
        try:
            await connection.name()
            await connection.fetch(file_id, tmp_path / "scan")
        finally:
            await (await connection.bot.session.create_session()).close()
        return (tmp_path / "scan").read_bytes()

    async def check():
        server = await asyncio.start_server(tunnel, "127.0.0.1")
        proxy = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(PleuraError, match="certificate is not trusted"):
            await fetch()
        with pytest.raises(PleuraError, match="proxy answered with status 407"):
            await fetch(SSL_CERT_FILE=str(tmp_path / "certificate"), HTTPS_PROXY=proxy)
        assert await fetch(HTTPS_PROXY=f"http://ana:secret@{proxy}") == b"scan"
        assert requests[0].startswith(b"CONNECT 127.0.0.1:") and TOKEN not in str(requests)
        assert settings_for("http://127.0.0.1:8081").proxy() is None
        assert await fetch(NO_PROXY="localhost,127.0.0.1") == b"scan" and not requests
        server.close()
        with pytest.raises(PleuraError, match="proxy cannot be reached"):
            await fetch(NO_PROXY="")
        with pytest.raises(PleuraError, match="must name an HTTP proxy"):
            await fetch(HTTPS_PROXY=f"socks5://{proxy}")

    try:
        asyncio.run(check())
    finally:
        api.close()


def test_a_long_answer_arrives_whole(api):
    text = "\n".join(f"class 🫁 {number}: <1%" for number in range(400))
    Image.new("L", (9, 9)).save(picture := io.BytesIO(), "PNG")

    async def show():
        async with telegram.BotApi(settings_for(api.address)).bot as bot:
            await Chat(bot, 1).show(picture.getvalue(), text, 7)

    asyncio.run(show())
    *texts, last = api.quoting(7)
    assert "".join(sent.text for sent in texts) == text
    assert last.picture


@given(st.text("a🫁\n", max_size=60), st.integers(2, 12))
def test_pieces_fit_and_lose_nothing(text, limit):
    parts = list(pieces(text, limit))
    assert all(0 < units(part) <= limit for part in parts)
    assert "".join(parts).replace("\n", "") == text.replace("\n", "")


def test_a_ct_series_is_answered_whole_from_a_zip(write_series, tmp_path):
    released = Path(__file__).parents[2] / "models/released"
    model = pleura.load_model(released / "synthetic-format-1-auto-ct.pleura")
    with Image.open(released / "synthetic-film.png") as film:
        units = np.asarray(film.convert("L"), np.int16) * 4 - 900
    folder = write_series([units] * 30)[0].parent
    sent = Path(shutil.make_archive(tmp_path / "series", "zip", folder)).rename(tmp_path / "scan")
    values = dict.fromkeys(model.clinical)
    answer = case.compute_answer(model, sent, values, ENGLISH)
    expected = model.predict(folder, values)
    assert expected.status != "error"
    assert replace(answer.prediction, path="") == replace(expected, path="")


def test_uncertain_leads_the_message(small_model):
    model = pleura.load_model(small_model)
    unsure = Prediction(
        path="",
        prediction="a",
        probabilities={"a": 0.5, "b": 0.4, "c": 0.1},
        status=Status.UNCERTAIN,
        reason=Message("not_ruled_out", "cannot rule out {names}", names="b"),
    )
    english, portuguese = (
        replies.answer_text(model, unsure, {}, [], words) for words in (ENGLISH, PORTUGUESE)
    )
    assert english.startswith("UNCERTAIN, leaning to a\na: 50%") and "rule out b" in english
    assert portuguese.startswith("INCERTO") and "não é possível descartar b" in portuguese


def test_a_failed_explanation_keeps_the_answer(small_model, clips, monkeypatch, caplog):
    monkeypatch.setattr(case, "explanation_png", lambda _: int("Maria"))
    model = pleura.load_model(small_model)
    assert case.compute_answer(model, clips[0], {}, ENGLISH) == case.Answer(model.predict(clips[0]))
    assert "ValueError" in caplog.text and "Maria" not in caplog.text


def test_a_result_says_whom_the_model_is_for():
    model = pleura.load_model("xray-pneumonia")
    sure = Prediction(path="", prediction="a", probabilities={"a": 0.9, "b": 0.1})
    for words in (ENGLISH, PORTUGUESE):
        text = replies.answer_text(model, sure, {}, [], words)
        assert "not for adults" in text and "Kermany" not in text and text.endswith(words.notice)


@pytest.mark.parametrize(
    ("caption", "words", "missing", "problem"),
    [
        ("weight=1,5, corrected age: 33+1", ENGLISH, [], ""),
        ("Weight = unknown\nga=30+1; dias de vida=14 dias", PORTUGUESE, [], ""),
        ("cga=32 semanas e 4 dias; note: bed 4", PORTUGUESE, ["weight"], ""),
        ("bed 4", ENGLISH, ["weight", "CGA"], ""),
        ("weight=1.250", ENGLISH, ["CGA"], ""),
        ("weight=1.250", PORTUGUESE, ["weight", "CGA"], "pode ser 1.25 ou 1250; escreva"),
        ("weight=1,250", ENGLISH, ["weight", "CGA"], "could be 1.25 or 1250"),
        ("weight=3 kg", PORTUGUESE, ["weight", "CGA"], "não é um número simples; omita"),
        ("cga=3", PORTUGUESE, ["weight", "CGA"], "equivale a 3 semanas"),
        ("weight=1; weight=2", ENGLISH, ["weight", "CGA"], "given twice"),
    ],
)
def test_captions(caption, words, missing, problem):
    form = Form(KINDS, {})
    problems = "".join(map(words.translated, form.fill(form.named_in(caption), words)))
    assert form.missing == missing
    assert problem in problems and bool(problem) == bool(problems)


@given(st.text(max_size=300), st.sampled_from([*KINDS]), st.sampled_from([ENGLISH, PORTUGUESE]))
def test_any_reply_is_taken_or_has_a_problem(text, name, words):
    form = Form(KINDS, {})
    problems = form.fill([(name, text)], words)
    assert bool(problems) == (name in form.missing)
