"""The manifest under labelling, and the routes that change it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from pleura.apps.label.app import create_app, pictures
from pleura.apps.label.hints import Hints
from pleura.apps.label.sheet import ConflictError, Sheet, open_sheet, suggested_patient
from pleura.apps.label.task import Task
from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access
from pleura.cohorts.cohort import Entry
from pleura.cohorts.loading import load_cohort, load_inputs
from pleura.cohorts.subjects import SubjectRule
from pleura.errors import PleuraError, UsageError
from pleura.runner import Runner


def manifest(folder, text, encoding="utf-8"):
    (path := folder / "manifest.csv").write_bytes(text.encode(encoding))
    return path


def opened(data, **options):
    return open_sheet(data, SubjectRule(), None, {"label": ["well", "ill"]}, **options)


def client_of(path, **asked):
    entries = load_inputs(path).entries
    hints = Hints(entries, None, Runner(cache=False))
    app = create_app(Sheet(path), Task.of(**asked), None, hints, Access(), Limits())
    return TestClient(app, base_url="http://localhost")


def post(client, scan, cells):
    body = {"cells": cells, "seen": scan["cells"]}
    return client.post(f"/v1/scans/{scan['id']}?key={scan['key']}", json=body)


@pytest.mark.parametrize(
    ("path", "patient"),
    [
        ("ward/Patient 12/visit 2/clip3.mp4", "Patient 12"),
        ("2024-03-01/NB07/day2/L1.mp4", "NB07"),
        ("synthetic-009-04-R1.mp4", "synthetic-009"),
        ("clip_0003.mp4", ""),
        ("covid19/day 2/IMG_0003_L1.mp4", ""),
        ("20240301/L1.mp4", ""),
    ],
)
def test_a_patient_is_suggested_but_never_a_visit_or_a_clip(path, patient):
    assert suggested_patient(path) == patient


def test_a_folder_becomes_a_manifest_and_new_scans_join_on_request(tmp_path, write_dicom):
    picture = np.random.default_rng(0).integers(0, 255, (32, 32), np.uint8)
    (tmp_path / "Ill").mkdir()
    for name in ("Ill/p1_r2.png", "=p2.png"):
        Image.fromarray(picture).save(tmp_path / name)
    write_dicom(picture, "x.dcm", Modality="US", PatientID="MRN-774411", SeriesDescription="LUS L3")
    rows = opened(tmp_path).read(["subject", "zone", "label"])
    assert rows["Ill/p1_r2.png"] == {"subject": "p1", "zone": "R2", "label": "ill"}
    assert rows["./=p2.png"]["subject"] == "p2"
    assert rows["x.dcm"]["zone"] == "L3" and rows["x.dcm"]["subject"].startswith("patient-")
    assert "774411" not in (tmp_path / "manifest.csv").read_text()
    Image.fromarray(picture).save(tmp_path / "p3.png")
    assert list(opened(tmp_path).read([])) == list(rows)
    assert list(opened(tmp_path, add_new=True).read([])) == [*rows, "p3.png"]


def test_all_else_in_a_manifest_is_kept(tmp_path):
    text = 'Study\r\n\r\nFile;Diagnosis;Note\r\na.png;;"é; 007"\r\nb.png;ill;1,50\r\nTotal;;2\r\n'
    sheet = Sheet(path := manifest(tmp_path, text, "cp1252"))
    sheet.change("a.png", {"label": "well", "unusable": ""}, {})
    assert path.read_bytes().decode("utf-8-sig") == text.replace("a.png;", "a.png;well")
    manifest(tmp_path, "File,Diagnosis,Added\nb.png,ill,1\na.png,well,2\n")
    sheet.change("b.png", {"zone": "L1"}, {})
    assert (
        path.read_text("utf-8-sig") == "File,Diagnosis,Added,zone\nb.png,ill,1,L1\na.png,well,2,\n"
    )


def test_typed_answers_are_resumed_as_training_reads_them(tmp_path):
    cells = ["+", "-", '"=""1"""', "\u200bNo", "not done"]
    rows = [f"{number}.png,{cell}" for number, cell in enumerate(cells)]
    path, task = manifest(tmp_path, "\n".join(["path,wet", *rows])), Task.of(findings="wet")
    columns = [*task.answers, *task.second, *task.original]
    rows = Sheet(path).read(columns)
    answers = [task.resuming(rows).answer(row, task.answers)[0] for row in rows.values()]
    assert answers == ["1", "0", "1", "0", ""]
    trained_on = load_cohort(path, findings="wet", allow_missing_files=True)
    assert [entry.values["wet"] for entry in trained_on] == [1, 0, 1, 0]
    for cell, cause in (("maybe", r"a\.png: wet is 'maybe'"), ("#REF!", "broken formula")):
        with pytest.raises(PleuraError, match=cause):
            task.resuming(Sheet(manifest(tmp_path, f"path,wet\na.png,{cell}")).read(columns))


def test_a_workbook_is_copied_and_left_alone(tmp_path):
    pd.DataFrame({"path": ["a.png"], "crp": [7]}).to_excel(book := tmp_path / "m.xlsx", index=False)
    before = book.read_bytes()
    opened(book).change("a.png", {"label": "ill"}, {})
    assert (tmp_path / "m.csv").read_text("utf-8-sig") == "path,crp,label\na.png,7,ill\n"
    assert book.read_bytes() == before
    with pytest.raises(UsageError, match="already there"):
        opened(book)


def test_two_servers_lose_none_of_each_others_answers(tmp_path):
    names = [f"{n}.png" for n in range(20)]
    path = manifest(tmp_path, "\n".join(["path", *names]))

    def rate(column):
        sheet = Sheet(path)
        for name in names:
            sheet.change(name, {column: name}, {})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rate, ["one", "two"]))
    assert Sheet(path).read(["one", "two"]) == {name: {"one": name, "two": name} for name in names}
    with pytest.raises(ConflictError):
        Sheet(path).change("0.png", {"one": "other"}, {"one": ""})


def test_a_file_held_open_as_on_windows_is_told_and_not_taken_for_saved(tmp_path, monkeypatch):
    sheet = Sheet(manifest(tmp_path, "path,label\na.png,\n"))

    def held(*_):
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(PleuraError, match="close it"):
        patch.setattr(Path, "replace", held)
        sheet.change("a.png", {"label": "ill"}, {})
    assert sheet.read(["label"]) == {"a.png": {"label": ""}}


def test_a_second_rater_is_blind_and_settling_keeps_kappa(tmp_path):
    first = ["well", "well", "ill", "ill"]
    rows = [f"{label}-{n}.png,{label},{n}" for n, label in enumerate(first)]
    path = manifest(tmp_path, "\n".join(["path,label,subject", *rows]))
    client = client_of(path, classes="well,ill", rater="B")
    scans = client.get("/v1/session").json()["scans"]
    assert "well" not in str(scans) and "ill" not in str(scans)
    assert post(client, scans[0], {"label": "ill"}).status_code == 422
    for scan in scans:
        label = ["well", "ill", "ill", "ill"][scan["id"]]
        assert post(client, scan, {"label (rater B)": label}).is_success

    client = client_of(path, classes="well,ill", settle="B")
    task, (scan,) = client.get("/v1/session").json().values()
    # They agree on 3/4, and would on 1/2 by chance.
    assert task["agreement"] == ["label: Cohen's kappa 0.50; the raters agree on 3 of 4."]
    assert scan["raters"] == [["well", ""], ["ill", ""]]
    assert post(client, scan, {"label": "ill", task["settled"]: "yes"}).is_success
    assert client.get("/v1/session").json()["task"] == task
    cohort = load_cohort(path, allow_missing_files=True)
    assert [entry.label for entry in cohort] == ["well", "ill", "ill", "ill"]


def test_the_kappa_of_a_score_is_weighted():
    pairs = [([a, ""], [b, ""]) for a, b in ("00", "01", "33", "32")]
    # The mean squared difference is 1/2, and would be 7/2 by chance.
    assert "weighted kappa 0.86" in Task.of(score="grade").agreement(pairs)[0]


def test_a_ct_series_is_one_row_whose_slices_do_not_play(tmp_path, write_series):
    slices = np.random.default_rng(0).integers(-1000, 400, (3, 32, 32), np.int16)
    write_series(list(slices))
    (entry,) = load_inputs(opened(tmp_path).path)
    shown = pictures(entry, None)
    assert (shown["numbers"], len(set(shown["frames"])), shown["rate"]) == ([0, 1, 2], 3, None)
    assert len(pictures(Entry.of(np.eye(40)), None)["frames"]) == 1


def test_a_copy_of_a_labelled_scan_is_the_least_informative(synthetic_manifest, tmp_path):
    clips = [entry.path for entry in load_cohort(synthetic_manifest)]
    (tmp_path / "copy.mp4").write_bytes(clips[0].read_bytes())
    path = manifest(tmp_path, f"path,label\ngone.mp4\ncopy.mp4\n{clips[0]},ill\n{clips[9]}")
    task, runner = Task.of(classes="well,ill"), Runner(jobs=1, progress=False)
    hints, rows = Hints(load_inputs(path).entries, None, runner), Sheet(path).read(task.answers)
    assert list(hints.informative_first(task, rows)) == [3, 1, 0, 2]
    with pytest.raises(PleuraError, match="needs 20 labels"):
        hints.doubted(task, rows)


def test_wrong_requests_change_nothing(tmp_path):
    path = manifest(tmp_path, text := "path,label\na.png,\n")
    client = client_of(path, classes="well,ill")
    (scan,) = client.get("/v1/session").json()["scans"]
    for cells in ({"path": "b.png"}, {"subject": "=1+1"}, {"chosen_frames": "9 to 2"}):
        assert post(client, scan, cells).status_code == 422
    assert post(client, scan, {"zone": "x" * 60_000}).status_code == 413
    assert post(client, scan | {"key": "old"}, {"label": "ill"}).status_code == 404
    assert client.get("/v1/session", headers={"Host": "other.example"}).status_code == 400
    assert path.read_text() == text


@pytest.mark.parametrize(
    "asked", [{}, {"classes": "a,A"}, {"classes": "a,NA"}, {"findings": "zone"}, {"score": "=x"}]
)
def test_a_question_whose_answers_could_not_be_read_back_is_refused(asked):
    with pytest.raises(UsageError):
        Task.of(**asked)
