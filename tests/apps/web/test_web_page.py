"""The page in real Chromium, with synthetic scans."""

import json
import re
import shutil

import numpy as np
import pytest
from chest_films import synthetic_film
from PIL import Image
from playwright.sync_api import expect

from pleura.apps.answers import finding_states
from pleura.apps.web.answering import ZONES
from pleura.models.prediction import percent
from pleura.reports.sign_drawing import SIGNS_CAUTION

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
VALUES = {"gestational_age": "32+4", "probe": "linear"}
HTML_NAME = f"<img src=x onerror=alert(1)>{'w' * 90}.png"
both_sizes = pytest.mark.parametrize("page", SIZES, indirect=True)
expect.set_options(timeout=30_000)


@pytest.fixture
def page(request, browser, client, tmp_path):
    """It fails the test on a script error, a breach of the policy, or a call to another site."""
    size, trouble = getattr(request, "param", "desktop"), []
    page = browser.new_page(viewport=SIZES[size], has_touch=size == "phone")
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda said: "Policy" in said.text and trouble.append(said.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or trouble.append(sent.url))
    page.goto(str(client.base_url))
    page.get_by_label("Gestational age").fill("32+4")
    page.get_by_label("Probe").select_option("linear")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    page.close()
    assert not trouble


def analysed(page):
    page.click("#analyse")
    expect(page.locator("#outcome")).to_be_focused()
    expect(page.locator("#analyse")).to_have_text("Analyse")
    return page.locator("#outcome")


def assert_shows(outcome, answer):
    expect(outcome.locator(".verdict")).to_contain_text(answer.prediction)
    shown = dict(row.split() for row in outcome.locator("tr").all_inner_texts())
    assert shown == {name: percent(chance) for name, chance in answer.probabilities.items()}


def drop(page, selector, *paths):
    box, protocol = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 10, "data": data}
        protocol.send("Input.dispatchDragEvent", event)


def printed_pages(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter")))


@both_sizes
def test_a_clip_plays_and_pauses(page, models, clips):
    page.set_input_files("#files", clips[0])
    assert_shows(analysed(page), models["clips"].predict(clips[0], VALUES))
    counter, signs = page.locator(".counter"), page.locator("#results img.signs")
    expect(counter).not_to_have_text(counter.inner_text())
    page.get_by_role("button", name="Pause").click()
    paused_at = counter.inner_text()
    page.wait_for_timeout(250)
    assert counter.inner_text() == paused_at and signs.is_visible()
    page.get_by_role("checkbox", name="Signs").uncheck()
    expect(signs).to_be_hidden()
    page.emulate_media(reduced_motion="reduce")
    analysed(page)
    expect(page.get_by_role("button", name="Play")).to_be_visible()


@both_sizes
def test_a_dicom_film_with_markup_in_the_model(page, models, dicom_film):
    page.select_option("#model", "films")
    page.set_input_files("#files", dicom_film)
    assert_shows(analysed(page), models["films"].predict(dicom_film))
    assert page.locator("#results img.evidence").evaluate("image => image.naturalWidth") > 0
    expect(page.locator("#card")).to_contain_text("<script>alert(1)</script>")
    expect(page.locator("#outcome .scope")).to_contain_text("</script> Synthetic.")
    expect(page.locator("#summary .scope")).to_contain_text("</script> Synthetic.")
    films = models["films"]
    expect(page.locator("#card")).to_contain_text(
        f"finding {films.classes[films.classifier.target.positive]}."
    )
    expect(page.locator("header")).to_contain_text("not a diagnosis")
    assert page.locator("body i, body script").count() == 0 and printed_pages(page) == 1


@both_sizes
def test_a_six_zone_patient(page, models, clips):
    page.get_by_label("Six zones").check()
    for zone, clip in zip(ZONES, clips, strict=False):
        page.set_input_files(f"#zone-{zone}", clip)
    across = ["#right-side", ".R1", ".L1", ".L3"], [".R3", ".R2", ".L2", "#left-side"]
    for row in across:
        lefts = [page.locator(part).bounding_box()["x"] for part in row]
        assert lefts == sorted(lefts)
    model, outcome = models["clips"], analysed(page)
    assert_shows(outcome, model.pool([model.predict(clip, VALUES) for clip in clips[:6]]))
    expect(outcome).to_contain_text(re.compile(r"not validated\)\d+ of 18, over 6 zones"))
    expect(page.locator("#summary")).to_contain_text(SIGNS_CAUTION)
    heights = {name.bounding_box()["height"] for name in outcome.locator("th span").all()}
    assert len(heights) == 1, "no class's name is broken over two lines"
    expect(page.locator(".which")).to_contain_text([clip.name for clip in clips[:6]])
    assert page.locator("#summary .stage").count() == 6 and printed_pages(page) == 1


@both_sizes
def test_a_refusal_and_a_broken_file_named_in_html(page, dicom_film):
    page.set_input_files("#files", dicom_film)
    expect(analysed(page)).to_contain_text(re.compile("Refused.*This is an X-ray"))
    page.set_input_files("#files", {"name": HTML_NAME, "mimeType": "image/png", "buffer": b"junk"})
    page.click("#other-patient")
    expect(analysed(page)).to_contain_text(re.compile("Error.*not a picture"))
    expect(page.locator("#outcome")).to_contain_text(HTML_NAME)
    expect(page.locator("#chosen bdi")).to_have_text([HTML_NAME])
    assert page.locator("main img, #summary img, .bars").count() == 0


def test_a_result_never_outlives_its_inputs(page, clips):
    for change in [
        lambda: page.get_by_label("Gestational age").fill("30"),
        lambda: page.get_by_label("Probe").select_option(""),
        lambda: page.set_input_files("#files", clips[1]),
        lambda: page.get_by_role("button", name="Remove").first.click(),
        lambda: page.get_by_role("button", name="New patient").click(),
        lambda: page.select_option("#model", "films"),
    ]:
        page.get_by_role("button", name="New patient").click()
        page.set_input_files("#files", clips[0])
        analysed(page)
        change()
        assert page.locator("#results *, #summary *").count() == 0


@both_sizes
@pytest.mark.parametrize(
    ("choice", "kept", "age"), [("Same patient", [2, 1], "32+4"), ("Another patient", [2], "")]
)
def test_two_patients_are_not_pooled_unasked(page, clips, choice, kept, age):
    page.get_by_label("Six zones").check()
    page.set_input_files("#zone-R1", clips[0])
    page.set_input_files("#zone-L1", clips[1])
    analysed(page)
    expect(page.locator("#whose")).to_be_hidden()
    page.get_by_label("Probe").select_option("")
    page.get_by_label("Probe").select_option("linear")
    page.set_input_files("#zone-R1", clips[2])
    page.click("#analyse")
    expect(page.locator("#whose")).to_be_focused()
    expect(page.locator("#waiting")).to_contain_text("No result yet")
    page.get_by_role("button", name=choice).click()
    expect(page.locator("#chosen bdi")).to_have_text([clips[number].name for number in kept])
    expect(page.get_by_label("Gestational age")).to_have_value(age)
    expect(page.get_by_label("Probe")).to_have_value("linear")
    analysed(page)


def test_old_values_do_not_pass_to_new_scans_unasked(page, clips):
    page.set_input_files("#files", clips[:2])
    analysed(page)
    page.get_by_role("button", name="Remove").first.click()
    page.set_input_files("#files", clips[2])
    expect(page.locator("#chosen bdi")).to_have_text([clips[2].name])
    page.get_by_label("Gestational age").fill("30")
    expect(page.locator("#whose")).to_contain_text("still here")
    page.get_by_label("Probe").select_option("")
    expect(page.locator("#whose")).to_contain_text("replaced")


def test_a_request_is_dropped_when_its_inputs_change(page, clips):
    page.route("**/patient*", lambda route: None)
    page.set_input_files("#files", clips[0])
    with page.expect_request("**/patient*"):
        page.click("#analyse")
    with page.expect_event("requestfailed"):
        page.get_by_label("Gestational age").fill("30")
    expect(page.locator("#waiting")).to_contain_text("No result yet")
    expect(page.locator("#problem")).to_be_hidden()


def test_a_dropped_folder_of_slices_is_one_scan(page, ct_series):
    page.select_option("#model", "slices")
    drop(page, "#drop", ct_series[0].parent)
    expect(page.locator("#chosen li")).to_have_count(3)
    expect(analysed(page)).to_contain_text("Series of 3 files")
    expect(page.get_by_role("slider", name="Slice")).to_be_visible()


def test_the_token_and_a_scan_by_keyboard_alone(page, serve, clips):
    page.goto(str(serve("a-token-for-tests", upload_bytes=100).base_url))
    for token, shown in (("wrong", "#wrong-token"), ("a-token-for-tests", "main")):
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type(f"{token}\n")
        expect(page.locator(shown)).to_be_visible()
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "Tab", "Space"):
            page.keyboard.press(key)
    chooser.value.set_files(clips[0])
    expect(page.locator("#chosen li")).to_have_count(1)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#problem")).to_contain_text("over the limit")
    assert "token" not in page.url


@pytest.fixture
def films(tmp_path):
    """Three films whose names are UIDs that differ only at their ends."""
    paths = [tmp_path / f"1.2.826.0.1.3680043.8.498.{'1234567890' * 3}.{n}.png" for n in range(3)]
    for seed, path in enumerate(paths):
        Image.fromarray(synthetic_film(200 + seed, mottled=seed != 1)[0]).save(path)
    return paths


@pytest.fixture(scope="module")
def more_url(more_models, serving):
    with serving(more_models) as client:
        yield str(client.base_url)


def listed(page):
    return page.locator("#chosen bdi")


@pytest.mark.parametrize("server", [lambda route: route.abort(), lambda route: None])
def test_a_film_that_got_no_answer_is_not_pooled_with_the_next(page, models, films, server):
    page.select_option("#model", "films")
    page.route("**/patient*", server)
    page.set_input_files("#files", films[0])
    with page.expect_request("**/patient*"):
        page.click("#analyse")
    drop(page, "#drop", films[1])
    expect(listed(page)).to_have_text([films[1].name])
    page.unroute_all(behavior="ignoreErrors")
    assert_shows(analysed(page), models["films"].predict(films[1]))
    assert films[0].name not in page.locator("#summary").text_content()


def test_a_drop_beside_the_box_is_taken_and_same_patient_keeps_the_earlier_scan(page, films):
    page.select_option("#model", "films")
    page.set_input_files("#files", films[0])
    analysed(page)
    drop(page, "#outcome", films[1])
    expect(listed(page)).to_have_text([films[1].name])
    expect(page.locator("#outcome")).to_have_count(0)
    page.click("#same-patient")
    expect(listed(page)).to_have_text([films[0].name, films[1].name])
    expect(analysed(page)).to_contain_text("2 of 2")


def test_hidden_values_of_the_last_patient_do_not_come_back(page, films):
    page.select_option("#model", "films")
    for film in films[:2]:
        page.set_input_files("#files", film)
        analysed(page)
    page.select_option("#model", "clips")
    expect(page.get_by_label("Gestational age")).to_have_value("")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_disc_gets_the_commands_answer(
    page, more_url, more_models, write_series, write_dicom, run, zipped
):
    slices = [synthetic_film(seed)[0].astype("int16") * 5 - 1000 for seed in range(3)]
    disc = write_series(slices, "Doe CD/DICOM/ST1/SE1")[0].parents[3]
    write_dicom(None, "Doe CD/DICOMDIR", SOPClassUID="1.2.840.10008.1.3.10")
    (disc / "viewer").mkdir()
    for name in ("viewer.exe", "viewer/lang.dat", ".DS_Store", "DICOM/ST1/SE1/report.pdf"):
        (disc / name).write_bytes(b"not a scan" * 50)
    for number in range(25):
        Image.fromarray(np.eye(32, dtype="u1") * 99).save(disc / "viewer" / f"icon{number}.png")
    given = shutil.make_archive(disc, "zip", disc) if zipped else disc
    more_models["volumes"].save(model := disc.with_name("volumes.pleura"))
    row = json.loads(run("predict", model, given, "--json").out)
    page.goto(more_url)
    page.select_option("#model", "volumes")
    drop(page, "#drop", given)
    expect(listed(page)).not_to_have_count(0)
    outcome = analysed(page)
    expect(outcome).to_contain_text("Series of 3 files")
    shown = dict(line.split() for line in outcome.locator("tr").all_inner_texts())
    assert shown == {name: percent(row[f"p_{name}"]) for name in more_models["volumes"].classes}


def test_each_slice_that_the_result_names_can_be_shown_and_printed(page, more_url, write_series):
    film = synthetic_film(0)[0][::2, ::2].astype("int16") * 5 - 1000
    series = write_series(film + np.random.default_rng(0).integers(90, size=(150, *film.shape)))
    page.goto(more_url)
    page.select_option("#model", "volumes")
    page.set_input_files("#files", series)
    named = re.search(r"ecided by slices ([\d, ]+)", analysed(page).inner_text())[1].split(", ")
    expect(page.locator("#results .ticks span")).to_have_count(len(named))
    for number in named:
        page.get_by_role("button", name=f"Slice {number}", exact=True).click()
        expect(page.locator(".counter")).to_have_text(f"Slice {number} of 150")
    expect(page.locator("#summary figcaption")).to_have_text(re.compile(r"Slice \d+ of 150"))


def test_the_answer_outlasts_a_cut_and_waits_for_its_pictures_to_print(page, films):
    held = []
    page.select_option("#model", "films")
    page.route("**/patient?explain=true", lambda route: held.append(route))
    page.set_input_files("#files", films)
    with page.expect_request("**/patient?explain=true"):
        page.click("#analyse")
    verdict = page.locator("#outcome .verdict").inner_text()
    expect(page.get_by_role("button", name="Print or save")).to_be_disabled()
    expect(page.locator("#summary")).to_have_text(re.compile("^The result is not complete"))
    held[0].abort()
    expect(page.locator("#outcome .problem")).to_be_in_viewport()
    assert page.locator("#outcome .verdict").inner_text() == verdict


def test_the_sheet_tells_long_names_apart_and_has_a_line_for_the_patient(page, films):
    page.select_option("#model", "films")
    page.set_input_files("#files", films)
    analysed(page)
    page.emulate_media(media="print")
    names = page.locator("#summary .name")
    expect(names).to_have_text([film.name for film in films])
    assert names.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")
    expect(page.locator("#summary .patient")).to_be_visible()
    assert printed_pages(page) == 1


def test_values_are_checked_at_their_fields_and_shown_as_they_were_used(page, more_url, clips):
    page.goto(more_url)
    page.set_input_files("#files", clips[0])
    born, days = page.get_by_label("Gestational age"), page.get_by_label("Day of life")
    expect(born).to_have_accessible_description(re.compile(r"Weeks.*about \d+ to \d+"))
    born.fill("32+9")
    page.click("#analyse")
    expect(born).to_have_accessible_description(re.compile("more than 6 days"))
    expect(born).to_be_focused()
    expect(page.locator("#outcome")).to_have_count(0)
    born.fill("32.6")
    days.fill("1.000")
    days.blur()
    expect(days).to_have_accessible_description(re.compile("1000 is far outside"))
    days.fill("7")
    expect(analysed(page)).to_contain_text(
        re.compile(r"age32\+4 weeks.*age33\+4 weeks, worked out.*life7 days")
    )
    days.fill("")
    expect(analysed(page)).to_contain_text(re.compile(r"lifeunknown; filled in as [\d.]+ days"))


def test_clips_and_values_outlast_a_change_of_mode_or_model(page, clips):
    page.set_input_files("#files", clips[0])
    page.get_by_label("Any scans").press("ArrowRight")
    page.get_by_label(f"Place of {clips[0].name}").select_option("L2")
    for key in ("ArrowDown", "ArrowUp"):
        page.locator("#model").press(key)
        expect(listed(page)).to_have_text([clips[0].name])
    expect(page.get_by_label("Gestational age")).to_have_value("32+4")
    expect(page.locator(".zone.filled")).to_have_text(re.compile("L2"))


def test_six_zones_warn_of_one_clip_in_all_and_ask_for_no_zone(page, more_url, clips):
    page.goto(more_url)
    expect(page.locator("#clinical")).to_contain_text("Zone")
    page.get_by_label("Six zones").check()
    expect(page.locator("#clinical")).not_to_contain_text("Zone")
    for zone in ZONES:
        page.set_input_files(f"#zone-{zone}", clips[0])
    outcome = analysed(page)
    expect(outcome.get_by_role("alert")).to_contain_text("L3 are one and the same scan")
    expect(outcome).to_contain_text("only 1 different")
    expect(outcome.locator("dt")).not_to_contain_text(["Zone"])


def test_a_server_that_is_started_again_brings_its_new_card(
    page, models, more_models, serving, films
):
    with serving({"clinic": models["films"]}) as client:
        page.goto(str(client.base_url))
        page.set_input_files("#files", films[0])
        analysed(page)
    with serving({"clinic": more_models["score"]}, client.base_url.port):
        analysed(page)
        for card in ("#card", "#summary .model"):
            expect(page.locator(card)).to_contain_text("Mean absolute error")


def test_a_changed_token_keeps_the_case_and_signing_out_clears_it(page, models, serving, films):
    def sign_in(token):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_be_visible()

    with serving({"films": models["films"]}, token="the-first-token") as client:
        page.goto(str(client.base_url))
        sign_in("the-first-token")
        page.set_input_files("#files", films[0])
    with serving({"films": models["films"]}, client.base_url.port, "the-second-token"):
        page.click("#analyse")
        sign_in("the-second-token")
        analysed(page)
        page.click("#sign-out")
        assert page.locator("#results *, #summary *, #chosen *").count() == 0
        with page.expect_response(lambda reply: reply.status == 401):
            page.fill("#token", " ")
            page.keyboard.press("Enter")


@both_sizes
def test_findings_have_their_maps_and_scores_their_intervals(page, more_url, more_models, films):
    page.goto(more_url)
    page.select_option("#model", "findings")
    page.set_input_files("#files", films[0])
    states = finding_states(model := more_models["findings"], model.predict(films[0]))
    expect(analysed(page).locator("td.state")).to_have_text(list(states.values()))
    maps = set()
    for name in ("mottling", "wide_heart"):
        page.get_by_label("Map of").select_option(name)
        expect(page.locator("#results figcaption")).to_contain_text(f"for {name}")
        maps.add(page.locator("#results img.evidence").get_attribute("src"))
    assert len(maps) == 2 and printed_pages(page) == 1
    page.select_option("#model", "score")
    page.get_by_role("button", name="New patient").click()
    page.set_input_files("#files", films[:2])
    model = more_models["score"]
    pooled = model.pool([model.predict(film) for film in films[:2]])
    expect(analysed(page).locator(".verdict")).to_contain_text(pooled.answer_in_words())


def test_the_main_paths_in_firefox(firefox, client, models, clips, dicom_film, until):
    def element(selector):
        return firefox.find_element("css selector", selector)

    def text(selector):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        return firefox.execute_script(script, [selector])

    def analyse():
        element("#analyse").click()
        until(lambda: text("#outcome") and text("#analyse") == "Analyse")
        return text("#outcome .bars")

    firefox.navigate(str(client.base_url))
    until(lambda: text("#clinical"))
    element("#clinical input").send_keys("32+4")
    element("#clinical option[value=linear]").click()
    element("input[value=zones]").click()
    for zone, clip in zip(("R1", "L1"), clips, strict=False):
        element(f"#zone-{zone}").send_keys(str(clip))
    pooled = models["clips"].pool([models["clips"].predict(clip, VALUES) for clip in clips[:2]])
    assert analyse().startswith(pooled.prediction + percent(max(pooled.probabilities.values())))
    first = text(".counter")
    until(lambda: text(".counter") != first)
    element("#model option[value=films]").click()
    element("#files").send_keys(str(dicom_film))
    answer = models["films"].predict(dicom_film)
    assert analyse().startswith(answer.prediction + percent(max(answer.probabilities.values())))
    assert element("#results img.evidence").get_property("naturalWidth") > 0
    assert dicom_film.name in text("#summary") and clips[0].name not in text("#summary")
