"""The page in real Chromium, with synthetic scans."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pleura.apps.web.answering import ZONES
from pleura.models.prediction import percent
from pleura.reports.sign_drawing import SIGNS_CAUTION

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
VALUES = {"gestational_age": "32+4", "probe": "linear"}
HTML_NAME = f"<img src=x onerror=alert(1)>{'w' * 90}.png"
both_sizes = pytest.mark.parametrize("page", SIZES, indirect=True)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS.split())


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
    page.click("#same-patient")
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
    expect(page.locator("#whose")).to_be_visible()
    page.get_by_label("Probe").select_option("")
    expect(page.locator("#whose")).to_be_hidden()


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
    box, protocol = page.locator("#drop").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(ct_series[0].parent)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        protocol.send("Input.dispatchDragEvent", event)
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
