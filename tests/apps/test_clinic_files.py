"""DICOM and its kin, through the commands."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pleura
from pleura.scans.simulator import simulate_clip


@pytest.fixture(scope="module")
def frame():
    return (simulate_clip("rds", size=(96, 112)).scan.frames([0])[0] * 255).astype(np.uint8)


def rows(done):
    return [json.loads(line) for line in done.out.splitlines()]


def test_one_picture_in_each_lossless_form_gets_one_prediction(
    run, small_model, frame, write_dicom, tmp_path
):
    deep, colour = frame * np.uint16(257), np.dstack([frame] * 3)
    for name, pixels in {
        "8.png": frame,
        "16.png": deep,
        "rgb.bmp": colour,
        "16.tiff": deep,
    }.items():
        Image.fromarray(pixels).save(tmp_path / name)
    Image.fromarray(colour).save(tmp_path / "rgb.webp", lossless=True)
    for pixels in (frame, deep):
        write_dicom(pixels, Modality="US")
        write_dicom(~pixels, photometric="MONOCHROME1", Modality="US")
    write_dicom(colour, photometric="RGB", Modality="US")
    answers = rows(run("predict", small_model, tmp_path, "--json"))
    assert len(answers) == 10 and answers[0]["status"] == "ok"
    assert len({tuple(answer.values())[2:] for answer in answers}) == 1


def test_a_model_refuses_another_modality(run, small_model, frame, write_dicom, tmp_path):
    Image.fromarray(frame).save(tmp_path / "still.png")
    files = [write_dicom(frame, Modality=code) for code in ("US", "CR", "MR")] + [
        tmp_path / "still.png"
    ]
    assert pleura.load_model(small_model).modality == "ultrasound"
    answers = rows(run("predict", small_model, *files, "--json"))
    assert [answer["status"] for answer in answers] == ["ok", "refused", "refused", "ok"]
    assert answers[1]["reason"] == "this is an X-ray; ultrasound is needed"
    # The user's word counts only where the header is silent.
    answers = rows(run("predict", small_model, files[0], files[3], "--modality", "X-ray", "--json"))
    assert [answer["status"] for answer in answers] == ["ok", "refused"]


@pytest.fixture
def export(write_dicom, tmp_path):
    """Class folders of X-ray DICOM files, in folders named after each patient."""
    random = np.random.default_rng(0)
    for patient in range(10):
        record, name = f"MRN7700{patient}", f"Quixley{'abcdefghij'[patient]}"
        for number in range(2):
            pixels = random.integers(256, size=(64, 64), dtype=np.uint8)
            place = f"export/{'ab'[patient % 2]}/{record}_{name}/{number}"
            write_dicom(pixels, place, Modality="CR", PatientID=record, PatientName=f"{name}^Ann")
    return tmp_path / "export"


def test_header_ids_group_scans_and_appear_only_as_pseudonyms(run, export, tmp_path):
    recipe = ("--recipe", "kurtosis-entropy")
    trained = run("train", export, *recipe, "-o", tmp_path / "m.pleura")
    assert trained.out.startswith("On 10 patients")
    with zipfile.ZipFile(tmp_path / "m.pleura") as archive:
        stored = archive.read("model.json").decode()
    report, private = ((tmp_path / name).read_text() for name in ("m.html", "m.private.html"))
    assert "patient-" in private and "***" in private and "***" not in report
    for text in (stored, report, private, trained.out, trained.err):
        assert "MRN7700" not in text and "Quixley" not in text
    run("evaluate", export, *recipe, "-o", tmp_path / "out")
    folds = pd.read_csv(tmp_path / "out" / "predictions.csv").groupby("subject")["fold"]
    assert folds.size().tolist() == [2] * 10 and folds.nunique().max() == 1


def test_the_folds_do_not_depend_on_the_pseudonym_key(export, monkeypatch):
    first = pleura.evaluate(export, "kurtosis-entropy").predictions
    monkeypatch.setenv("PLEURA_PSEUDONYM_KEY", "another computer")
    second = pleura.evaluate(export, "kurtosis-entropy").predictions
    assert set(first["subject"]).isdisjoint(second["subject"])
    assert first.drop(columns="subject").equals(second.drop(columns="subject"))


def test_header_ids_overrule_a_claim_that_each_file_is_a_patient(export):
    table = pleura.evaluate(
        pleura.load_cohort(export, each_file_a_patient=True), "kurtosis-entropy"
    ).predictions
    assert table.groupby(table["path"].str[:-2])["fold"].nunique().max() == 1


def test_a_model_takes_its_modality_from_the_headers_and_names_a_stray(export, write_dicom, frame):
    settings = {"rows": 64, "columns": 64, "margin": 0, "levels": 1}
    assert pleura.train(export, "dtcwt-lda", settings=settings).modality == "xray"
    write_dicom(frame, "export/a/stray", Modality="US", PatientID="MRN1")
    with pytest.raises(pleura.PleuraError, match="stray: this is ultrasound; an X-ray is needed"):
        pleura.train(export, "kurtosis-entropy")


def test_inspect_says_what_was_read(run, write_dicom, write_series, volume, frame, tmp_path):
    cine = write_dicom(np.stack([frame] * 3), Modality="US", FrameTime=40, PatientID="MRN7")
    write_series(volume)
    (tmp_path / "bad.dcm").write_bytes(cine.read_bytes()[:2000])
    (tmp_path / "list.csv").write_text("file\nseries\n")
    done = run("inspect", cine, tmp_path / "list.csv", tmp_path / "bad.dcm", "--json")
    clip, series, bad = rows(done)
    fixed = ("modality", "frames", "rows", "columns")
    assert [clip[name] for name in (*fixed, "frame_rate")] == ["US", 3, 96, 112, 25]
    assert [series[name] for name in fixed] == ["CT", 4, 6, 8]
    assert list(bad) == ["path", "error"] and done.status == 1
    assert "US, 3 frames, 112 x 96, 25 frames a second, patient-" in run("inspect", cine).out


def test_the_contact_sheet_shows_the_frames_that_the_model_takes(
    run, small_model, synthetic_manifest, tmp_path
):
    clip = pleura.load_cohort(synthetic_manifest).entries[0].path
    assert (
        run("inspect", clip, "gone.png", "--model", small_model, "-o", tmp_path / "s.png").status
        == 1
    )
    sheet = np.asarray(Image.open(tmp_path / "s.png").convert("L"))
    assert sheet.shape == (264, 4 * 230 + 6)
    seen = pleura.load_model(small_model).recipe.view(pleura.read(clip)).frames[1]
    tile = np.asarray(Image.fromarray(sheet[6:230, 236:460]).resize(seen.shape))
    assert np.corrcoef(tile.ravel(), seen.ravel())[0, 1] > 0.98


def test_inspect_agrees_with_the_public_test_files(run, shared_data):
    expected = pd.read_csv(shared_data / "formats" / "expected.csv", keep_default_na=False)
    expected = expected[expected["frames"] > 0]
    found = rows(
        run("inspect", *(shared_data / "formats" / path for path in expected["path"]), "--json")
    )
    for facts, row in zip(found, expected.itertuples(), strict=True):
        if "12bit.dcm" in row.path and "error" in facts:
            assert "pylibjpeg" in facts["error"]
        else:
            stored = (
                facts["modality"] or "",
                facts["frames"],
                str(facts["rows"]),
                str(facts["columns"]),
            )
            assert stored == (row.modality, row.frames, row.rows, row.columns)


def test_a_lost_files_path_is_not_printed_with_its_patients_name(run, export, tmp_path):
    (export / "a" / "MRN77000_Quixleya" / "0").write_bytes(b"")
    done = run(
        "evaluate",
        export,
        "--recipe=kurtosis-entropy",
        "--each-file-a-patient",
        "--skip-bad",
        "-o",
        tmp_path,
    )
    assert "Left out" in done.err
    assert "Quixley" not in done.err + (tmp_path / "report.html").read_text()
