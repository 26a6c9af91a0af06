"""Through the real command, with a model that needs two clinical values."""

import pytest

import pleura
from pleura.apps.answers import choices_of
from pleura.models.prediction import percent

ANA, BEN = 11, 12


@pytest.fixture(scope="module")
def running(started, clinical_model):
    with started(clinical_model, "--user", str(ANA), "--user", str(BEN), "--expiry", ".04") as bot:
        yield bot
        bot.process.terminate()
        assert bot.process.wait(60) == 0
        assert not any(text in bot.log() for text in ("31+", "Maria", "failed", "Traceback"))


@pytest.fixture
def api(running):
    return running.api


@pytest.fixture(scope="module")
def probe(clinical_model):
    return choices_of(pleura.load_model(clinical_model))["probe"][0]


@pytest.fixture
def send(api, clips):
    return lambda user=ANA, **more: api.write(
        user, document=api.document(clips[0].read_bytes(), "Maria.mp4"), **more
    )


def test_it_asks_for_each_value_until_it_is_good(api, send, clinical_model, clips, probe):
    scan = send()
    assert "What is gestational_age?" in api.reply(scan).text
    assert "force_reply" in api.reply(scan).fields["reply_markup"]
    api.write(ANA, text="3")
    assert "outside 18 to 46" in api.reply(scan, 2).text
    api.write(ANA, text="31,5")
    assert "One of: " in api.reply(scan, 3).text
    api.write(ANA, text="typo")
    assert "not one of the choices" in api.reply(scan, 4).text
    api.write(ANA, text=probe.upper())
    text = api.reply(scan, 5).text
    right = pleura.load_model(clinical_model).predict(
        clips[0], {"gestational_age": 31.5, "probe": probe}
    )
    assert all(f"{name}: {percent(p)}\n" in text for name, p in right.probabilities.items())
    assert "gestational_age = 31,5" in text and "filled in" not in text


def test_a_caption_may_hold_them(api, send):
    scan = send(caption="Idade gestacional: 31s2d, probe=não sei", language="pt")
    assert "idade gestacional = 31w2d; probe = desconhecido" in api.reply(scan).text


def test_a_value_never_goes_to_another_scan(api, send):
    first = send(caption="probe=unknown", media_group_id="album")
    second = send(caption="probe=unknown", media_group_id="album")
    one, two = api.reply(first).id, api.reply(second).id
    assert "which scan" in api.reply(api.write(ANA, text="40")).text
    assert "not an open" in api.reply(api.write(BEN, text="40", reply_to=one)).text
    api.write(ANA, text="31+2", reply_to=two)
    # Only one is open now, but either message could be a second thought about the other.
    late, bare = api.write(ANA, text="40", reply_to=two), api.write(ANA, text="40")
    api.write(ANA, text="31+1", reply_to=one)
    assert "not an open" in api.reply(late).text
    assert "which scan" in api.reply(bare).text
    assert "gestational_age = 31+1" in api.reply(first, 2).text
    assert "gestational_age = 31+2" in api.reply(second, 2).text


def test_a_second_file_inherits_nothing_and_can_be_cancelled_alone(api, send):
    api.reply(first := send(caption="ga=31+1"))
    question = api.reply(second := send())
    assert "What is gestational_age?" in question.text
    assert "which scan" in api.reply(api.write(ANA, text="unknown")).text
    api.write(ANA, text="/cancel", reply_to=question.id)
    assert api.reply(second, 2).text.startswith("Cancelled")
    api.write(ANA, text="31+3", reply_to=api.reply(first).id)
    assert "What is probe?" in api.reply(first, 2).text
    api.write(ANA, text="/cancel")
    assert api.reply(first, 3).text.startswith("Cancelled")
    assert "no open question" in api.reply(api.write(ANA, text="/cancel")).text


def test_a_question_a_patient_and_a_button_expire(api, send):
    api.write(BEN, text="/patient")
    api.write(BEN, document=api.document(b"no scan"), caption="ga=31+1; probe=unknown")
    confirm = api.reply(done := api.write(BEN, text="/done"))
    opened = api.write(ANA, text="/patient")
    fetched, question = len(api.fetched), api.reply(scan := send())
    assert "did not come in time" in api.reply(scan, 2).text
    assert "nothing was pooled" in api.reply(opened, 2).text
    assert "not an open" in api.reply(api.write(ANA, text="31+1", reply_to=question.id)).text
    assert len(api.fetched) == fetched
    press = api.press(BEN, confirm, "Yes, pool them")
    api.wait(lambda: press in api.alerts)
    assert "expired" in api.alerts[press] and len(api.quoting(done)) == 1
