"""The real command and its page in Chromium, with synthetic clips."""

import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import pytest
from chest_films import synthetic_film
from playwright.sync_api import expect

import pleura
from pleura.scans.simulator import CohortShape, write_cohort

CLASSES = ["normal", "rds"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Sixty clips, with their classes, under the names that a clinic would give them."""
    shape = CohortShape.even(CLASSES, 10, 3, frames=4, size=(96, 112))
    manifest = write_cohort(tmp_path_factory.mktemp("clips"), shape, seed=2)
    rows = pd.read_csv(manifest).sort_values("subject").itertuples()
    return {
        f"patient_{at // 3:02}_L{at % 3 + 1}.mp4": (manifest.parent / row.path, row.label)
        for at, row in enumerate(rows)
    }


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(*options, port=0):
            command = [sys.executable, "-m", "pleura", "label", tmp_path, "--port", str(port)]
            server = subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True)
            stack.enter_context(server)
            stack.callback(server.kill)
            return server, server.stdout.readline().strip()

        yield start


@pytest.fixture
def tab(browser):
    trouble = []

    def tab(url):
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda said: "Policy" in said.text and trouble.append(said.text))
        page.goto(url)
        return page

    with browser.new_context() as context:
        yield tab
    assert not trouble


def press(page, *keys):
    """Gives the name of the scan that is then shown."""
    for key in keys:
        page.evaluate(IDLE)
        page.keyboard.press(key)
    return page.evaluate(IDLE)


IDLE = """async () => {
  while (document.body.ariaBusy !== "false") await new Promise((go) => setTimeout(go, 2));
  return document.getElementById("name").textContent;
}"""


def saved(folder):
    return pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False, index_col="path")


def test_sixty_clips_survive_a_kill_and_are_trained_on(clips, tmp_path, start, tab, quick):
    for name, (file, _) in clips.items():
        shutil.copy(file, tmp_path / name)
    truth = {name: label for name, (_, label) in clips.items()}
    server, url = start("--classes", ",".join(CLASSES))
    page = tab(url)

    def label(count):
        name = press(page)
        for _ in range(count):
            name = press(page, str(CLASSES.index(truth[name]) + 1))

    label(30)
    server.kill()
    server.wait()
    assert press(page, "1") == list(truth)[30]
    expect(page.locator("#problem")).to_contain_text("did not answer")
    assert list(saved(tmp_path)["label"]) == [*list(truth.values())[:30], *[""] * 30]
    start("--classes", ",".join(CLASSES), port=httpx.URL(url).port)
    label(1)
    page.reload()
    label(29)
    expect(page.locator("#progress")).to_have_text("60 of 60 answered")
    assert dict(saved(tmp_path)["label"]) == truth
    options = {"settings": quick | {"calibrate": False}, "stress": 0, "folds": 2}
    training = pleura.train(tmp_path, "dtcwt-lda", **options).card.training
    assert [(one.patients, one.scans) for one in training.values()] == [(10, 30), (10, 30)]


def test_a_wrong_label_is_doubted_and_mended(clips, tmp_path, start, tab):
    rows = [(str(file), label, name[:10]) for name, (file, label) in list(clips.items())[::3]]
    table = pd.DataFrame(rows, columns=["path", "label", "subject"])
    path, label, _ = rows[4]
    table.loc[4, "label"] = CLASSES[1 - CLASSES.index(label)]
    table.to_csv(tmp_path / "manifest.csv", index=False)
    page = tab(start("--classes", ",".join(CLASSES), "--doubts", "--jobs", "1")[1])
    assert press(page) == path
    expect(page.locator("#doubt")).to_contain_text(f"doubts label = {table.label[4]}")
    press(page, str(CLASSES.index(label) + 1))
    expect(page.locator("#progress")).to_have_text("1 of 1 reviewed")
    assert saved(tmp_path).label[path] == label


def test_a_film_is_magnified_and_a_series_is_scrolled(
    tmp_path, start, tab, write_dicom, write_series
):
    film = synthetic_film(0)[0]
    write_dicom(film, "a.dcm", Modality="CR")
    write_series([np.roll(film, shift).astype("int16") * 5 - 1000 for shift in range(3)])
    page = tab(start("--score", "grade")[1])
    assert press(page) == "a.dcm" and page.is_hidden("#controls")
    width = page.locator("#frame").bounding_box()["width"]
    press(page, "m")
    assert page.locator("#frame").bounding_box()["width"] > 2 * width
    press(page, "2")
    expect(page.locator("#counter")).to_have_text("Slice 2 of 3")
    page.hover("#frame")
    page.mouse.wheel(0, 100)
    expect(page.locator("#counter")).to_have_text("Slice 3 of 3")
    press(page, "ArrowRight", "f", "0")
    answers = saved(tmp_path)[["grade", "chosen_frames"]].to_numpy().tolist()
    assert answers == [["2", ""], ["0", "3"]]


def test_findings_undo_two_tabs_frames_and_boxes(clips, tmp_path, start, tab, monkeypatch):
    files = [file for file, _ in clips.values()]
    for name, at in (("a.mp4", 0), ("b.mp4", 9), ("c.mp4", 0)):
        shutil.copy(files[at], tmp_path / name)
    (tmp_path / "d.mp4").write_text("not a clip")
    monkeypatch.setenv("PLEURA_SERVE_TOKEN", token := "a-token-for-these-tests")
    _, url = start("--findings", "b_lines,effusion")
    assert httpx.get(f"{url}/v1/session", trust_env=False).status_code == 401
    page, other = tab(url), tab(url)
    for one in (page, other):
        one.fill("#token", token)
        one.press("#token", "Enter")
        expect(one.locator("#duplicates")).to_contain_text("c.mp4")

    assert press(page, "2", "Enter") == "b.mp4"
    assert press(other, "x") == "a.mp4"
    expect(other.locator("#problem")).to_contain_text("changed elsewhere")
    expect(other.locator("#said")).to_have_text("Saved as effusion")
    assert press(page, "1", "Enter", "z") == "b.mp4"
    page.locator("#slider").fill("1")
    press(page, "f", "ArrowRight", "ArrowRight", "g")
    area = page.locator("#frame").bounding_box()
    page.mouse.move(area["x"] + area["width"] / 4, area["y"] + area["height"] / 4)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + area["height"] / 2)
    page.mouse.up()
    page.fill("#subject", "007")
    assert press(page, "Enter", "s", "s") == "d.mp4"
    expect(page.locator("#unreadable")).to_contain_text("not a picture")
    press(page, "x")

    table = saved(tmp_path)
    answers = table[["b_lines", "effusion", "unusable"]].to_numpy().tolist()
    assert answers == [["0", "1", ""], ["", "", ""], ["", "", ""], ["", "", "yes"]]
    details = table.loc["b.mp4", ["subject", "chosen_frames", "overlay_boxes"]]
    assert list(details) == ["007", "2 to 4", "28 24 28 24"]
