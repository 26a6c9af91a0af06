"""Through the real command, with a model that needs no clinical values."""

import io
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

import pleura
from pleura.apps.answers import finding_states
from pleura.models.card import NOTICE
from pleura.models.prediction import percent

pytest.importorskip("aiogram")
from apps.bot.stand_in import MEGABYTE, TOKEN, Rejected, StandIn

from pleura.apps.bot.running import run_bot
from pleura.apps.bot.settings import Settings

ANA, BEN, STRANGER = 11, 12, 99
NAME = "<b>Maria_Silva</b> *1*.mp4"
HEADLINES = {"ok": "RESULT: ", "uncertain": "UNCERTAIN, leaning to "}
ANSWERED = tuple(HEADLINES.values())


@pytest.fixture(scope="module")
def running(started, small_model):
    with started(small_model, "--user", f"{ANA},{BEN}", "--queue", "2") as bot:
        yield bot


@pytest.fixture
def api(running):
    yield running.api
    # Once this is answered, the scans before it have left the queue.
    running.api.reply(running.api.write(ANA, text="/help"))
    assert not list(running.temporary.glob("pleura-bot-*/*"))
    for secret in (TOKEN.partition(":")[2], "Maria", "Traceback"):
        assert secret not in running.log()


@pytest.fixture
def send(api, clips):
    def send(data=None, user=ANA, **more):
        data = clips[0].read_bytes() if data is None else data
        return api.write(user, document=api.document(data, NAME), **more)

    return send


def serve_until_done(model, api, user):
    """Run a bot in this process, which is quicker, and press Ctrl-C when `user` returns."""
    options = {"local_folder": api.local_folder, "queue": 2, "expiry_seconds": 60}
    with closing(api), ThreadPoolExecutor(1) as thread:
        talk = thread.submit(user)
        talk.add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGINT))
        run_bot(model, Settings(token=TOKEN, users={ANA}, api=api.address, **options))
    return talk.result()


def blank():
    Image.new("L", (112, 96)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_the_operator_is_told_where_scans_go(running):
    assert "pass through Telegram" in running.log()
    assert NOTICE in running.log()


def test_the_answer_is_that_of_predict(api, send, run, small_model, clips):
    for line in run("predict", small_model, *clips[::12], "--json").out.splitlines():
        row = json.loads(line)
        reply = api.reply(send(next(c for c in clips if str(c) == row["path"]).read_bytes()))
        lines = reply.text.splitlines()
        assert lines[0] == HEADLINES[row["status"]] + row["prediction"]
        assert {f"{k[2:]}: {percent(p)}" for k, p in row.items() if k[:2] == "p_"} < set(lines)
        assert {NOTICE, f"File: {NAME}"} < set(lines)
        assert reply.picture.width > 400
        assert "parse_mode" not in reply.fields


@pytest.mark.parametrize(
    ("data", "language", "start", "reason"),
    [
        (blank(), "en", "REFUSED", "the picture is blank"),
        (blank(), "pt-BR", "RECUSADO", "a imagem está em branco"),
        (b"Dear Maria", "de", "ERROR", "this is not a picture or a video"),
        (b"Dear Maria", "pt", "ERRO:", "isto não é uma imagem nem um vídeo; exporte"),
    ],
    ids=["refused", "recusado", "error", "erro"],
)
def test_no_result_is_as_plain_as_a_result(api, send, data, language, start, reason):
    reply = api.reply(send(data, language=language))
    assert reply.text.startswith(start)
    assert reason in reply.text
    assert "%" not in reply.text
    assert reply.picture is None


def test_a_command_outranks_the_language_of_the_app(api, send):
    assert "Envie um exame" in api.reply(api.write(BEN, text="/pt")).text
    reply = api.reply(send(user=BEN))
    assert reply.picture and "Laranja" in reply.text and "Somente para pesquisa" in reply.text
    assert "Send a scan" in api.reply(api.write(ANA, text="/start")).text
    assert "Send a scan" in api.reply(api.write(BEN, text="/en@pleura_bot", language="pt")).text


def test_strangers_and_groups_get_nothing(running, api, send):
    fetched = len(api.fetched)
    ignored = [send(user=STRANGER), send(user=STRANGER), send(group=-5)]
    api.reply(send())
    assert not any(map(api.quoting, ignored))
    assert len(api.fetched) == fetched + 1
    assert running.log().count(f"Ignored {STRANGER}: not a listed user") == 1


def test_recompressed_media_are_not_fetched(api, clips):
    fetched, data = len(api.fetched), clips[0].read_bytes()
    shape = {"width": 112, "height": 96, "duration": 1, "mime_type": "video/mp4"}
    video, gif, silent = (api.document(data, name) for name in ("a.mp4", "a.GIF.mp4", "a.mp4"))
    for content in (
        {"photo": [video | shape]},
        {"video": video | shape},
        {"animation": gif | shape, "document": gif},
    ):
        assert "original as a file" in api.reply(api.write(ANA, **content)).text
    assert len(api.fetched) == fetched
    reply = api.reply(api.write(ANA, animation=silent | shape, document=silent))
    assert reply.text.startswith(ANSWERED) and "as an animation" in reply.text


@pytest.mark.parametrize("sized", [True, False])
def test_an_oversize_file(api, sized):
    document = api.document(bytes(20 * MEGABYTE + 1), sized=sized)
    assert "over the limit of 20 MB" in api.reply(api.write(ANA, document=document)).text
    assert (document["file_id"] in api.fetched) != sized


def test_429_is_waited_out(api, send):
    api.faults["sendPhoto"].append(Rejected(429, "Too Many Requests: retry after 1", 1))
    first, second = send(), send()
    assert api.reply(first).picture and api.reply(second).picture
    assert not api.faults["sendPhoto"]
    assert api.too_early == 0


def test_network_failures_lose_no_answer(api, send):
    for method in ("getUpdates", "download", "sendPhoto"):
        api.faults[method] += ["html", "drop"]
    api.faults["getFile"].append(Rejected(500, "Internal Server Error"))
    assert api.reply(scan := send()).text.startswith(ANSWERED)
    api.reply(api.write(ANA, text="/help"))
    assert len(api.quoting(scan)) == 1
    assert not any(api.faults.values())


def test_a_rejected_picture_leaves_the_text(api, send):
    api.faults["sendPhoto"].append(Rejected(400, "Bad Request: IMAGE_PROCESS_FAILED"))
    assert api.reply(send()).text.startswith(ANSWERED)


def test_a_lost_file_a_block_and_an_unknown_message_stop_nothing(api, send):
    api.faults["getFile"].append(Rejected(400, "Bad Request: wrong file_id"))
    assert "could not fetch" in api.reply(send()).text
    api.faults["sendMessage"].append(Rejected(403, "Forbidden: bot was blocked by the user"))
    api.write(ANA, text="/help")
    api.write(STRANGER, forward_origin={"type": "from the future"})
    assert api.reply(send()).picture


def test_busy_comes_before_the_answers(running, api, send):
    gate, downloads = threading.Event(), api.calls["download"]
    api.faults["download"] += [gate, gate]
    first, second, third = send(), send(), send()
    assert api.reply(third).text.startswith("Busy")
    api.wait(lambda: api.calls["download"] == downloads + 2)
    (private,) = running.temporary.glob("pleura-bot-*")
    assert private.stat().st_mode & 0o077 == 0
    assert [path.name for path in private.glob("*/*")] == ["scan", "scan"]
    assert api.reply(send(user=BEN)).picture
    del api.messages[first]  # The user deletes the scan from the chat.
    gate.set()
    assert api.reply(first).picture and api.reply(second).picture


def test_only_a_real_edit_is_answered(api, send):
    api.reply(scan := send(b"no scan"))
    api.reply(text := api.write(ANA, text="hello"))
    for message in (scan, text):
        api.edit(message)
        api.edit(message, edit_date=2)
    pinned = api.write(ANA, pinned_message=api.messages[text])
    api.edit(text, text="hello again")
    api.edit(text)
    api.reply(api.write(ANA, text="/help"))
    assert "do not read edits" in api.reply(text, 2).text
    assert [len(api.quoting(message)) for message in (scan, text, pinned)] == [1, 2, 0]


def test_a_patient_is_pooled_from_the_scans_that_the_user_confirms(api, send, small_model, clips):
    def answered(data):
        api.reply(scan := send(data))
        api.reply(api.write(ANA, text="/help"))
        return scan

    before, first, second, other = (clip.read_bytes() for clip in clips[::7][:4])
    api.write(ANA, text="/patient")
    answered(before)
    api.write(ANA, text="/patient")
    for data in (first, b"no scan", first):
        answered(data)
    api.write(ANA, text="/cancel", reply_to=answered(other))
    api.faults["download"].append(gate := threading.Event())
    last, done = send(second), api.write(ANA, text="/done")
    api.wait(lambda: not api.faults["download"])
    assert "this patient" not in api.reply(send(other)).text
    gate.set()
    question = api.reply(done)
    assert "Scan 5 of this patient" in api.reply(last).text
    assert question.text.splitlines()[1:] == [f"{number}. {NAME}" for number in (1, 2, 3, 5)]
    press = api.press(BEN, question, "Yes, pool them")
    api.wait(lambda: press in api.alerts)
    assert len(api.quoting(done)) == 1
    api.press(ANA, question, "Yes, pool them")
    text, model = api.reply(done, 2).text, pleura.load_model(small_model)
    right = model.pool([model.predict(clips[7]), model.predict(clips[14])])
    assert text.startswith("PATIENT, ") and "from 2 of 3 scans" in text
    assert all(f"\n{name}: {percent(p)}\n" in text for name, p in right.probabilities.items())
    assert f"Left out:\n1. {NAME}: the same file as scan 3\n2. {NAME}: no result" in text


def test_a_patient_also_expires_while_the_bot_is_offline(api, send):
    opened = api.write(ANA, text="/patient", date=1000)
    assert "this patient" not in api.reply(send(b"no scan", date=1000 + 16 * 60)).text
    assert "nothing was pooled" in api.reply(opened, 2).text
    assert "No patient is open" in api.reply(api.write(ANA, text="/done")).text


def test_a_photo_of_a_film_gets_its_findings_and_maps(shared_data, tmp_path):
    film = Image.open(shared_data / "cxr-tbx11k/images/tb0005.jpg").convert("RGB")
    film.save(path := tmp_path / "photo.jpg", quality=80)
    model, api = pleura.load_model("xray-chest"), StandIn()
    states = finding_states(model, right := model.predict(path))
    found = [name for name, state in states.items() if state.is_asserted]
    assert len(found) > 1
    sizes = [
        api.document(data) | {"width": side, "height": side}
        for data, side in ((b"", 90), (path.read_bytes(), 512))
    ]

    def user():
        answer = api.reply(scan := api.write(ANA, photo=sizes))
        assert "compressed this photo" in answer.text and "\nSuspected:\n" in answer.text
        assert all(f"• {n}: {percent(p)}\n" in answer.text for n, p in right.probabilities.items())
        maps = [api.reply(scan, 2 + place) for place in range(len(found))]
        assert [one.text.partition(":")[0] for one in maps] == found
        api.press(ANA, answer, "hernia")
        maps.append(api.reply(scan, 2 + len(found)))
        assert maps[-1].text.startswith("hernia: ") and api.calls["sendMediaGroup"] == 1
        assert len({one.picture.crop((0, 30, 400, 400)).tobytes() for one in maps}) > 2
        assert "• tuberculose: " in api.reply(api.write(ANA, photo=sizes, language="pt")).text

    serve_until_done(model, api, user)


def test_a_score_has_its_interval_and_is_pooled():
    released, api = Path(__file__).parents[2] / "models/released", StandIn()
    model = pleura.load_model(released / "synthetic-format-2-score-dtcwt-lda.pleura")
    clip, ages = released / "synthetic-moving-clip.tiff", ("33+2", "30+0")
    answers = [model.predict(clip, {"gestational_age": age}) for age in ages]

    def in_words(answer, interval="prediction interval {:.3g} to {:.3g}"):
        return f"grade {answer.prediction:.3g} ({interval.format(answer.low, answer.high)})\n"

    def send(data, age, language):
        document = api.document(data)
        return api.reply(api.write(ANA, document=document, caption=f"ga={age}", language=language))

    def user():
        about = api.reply(api.write(ANA, text="/help")).text
        assert "Predicts: grade. Trained on 24 scans." in about
        api.write(ANA, text="/patient")
        english = send(clip.read_bytes(), ages[0], "en")
        assert english.text.startswith(HEADLINES[answers[0].status] + in_words(answers[0]))
        portuguese = send(clip.read_bytes() + b"\0", ages[1], "pt")  # Not the same file twice.
        assert in_words(answers[1], "intervalo de predição de {:.3g} a {:.3g}") in portuguese.text
        assert english.picture and portuguese.picture and "de grade maior" in portuguese.text
        api.press(ANA, api.reply(done := api.write(ANA, text="/done")), "Yes, pool them")
        pooled, text = model.pool(answers), api.reply(done, 2).text
        assert text.startswith(f"PATIENT, {HEADLINES[pooled.status]}{in_words(pooled)}")

    serve_until_done(model, api, user)


def test_local_mode_and_ctrl_c(small_model, clips, tmp_path, monkeypatch, caplog):
    (served := tmp_path / "server").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    api, data = StandIn(served), clips[0].read_bytes()

    def user():
        large = api.document(data) | {"file_size": 30 * MEGABYTE}
        assert api.reply(api.write(ANA, document=large)).picture
        api.local_folder = tmp_path / "elsewhere"
        assert "no result" in api.reply(api.write(ANA, document=api.document(data))).text
        api.faults["getFile"].append(threading.Event())
        opened, scan = api.write(ANA, text="/patient"), api.write(ANA, document=api.document(data))
        api.wait(lambda: api.calls["getFile"] == 3)
        assert list(tmp_path.glob("pleura-bot-*"))
        return opened, scan

    opened, scan = serve_until_done(pleura.load_model(small_model), api, user)
    assert "was stopped" in api.reply(scan).text and "dropped" in api.reply(opened, 2).text
    assert "--local-folder" in caplog.text and TOKEN.partition(":")[2] not in caplog.text
    assert not list(tmp_path.glob("pleura-bot-*"))
