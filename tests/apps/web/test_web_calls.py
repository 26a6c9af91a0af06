import base64
import json
import re

import cv2
import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pleura
from pleura.apps.web.limits import Limits
from pleura.apps.web.pictures import MOST_FRAMES, SIDE, played_frames
from pleura.apps.web.uploads import Form
from pleura.imaging.resizing import grey_within
from pleura.reports.explanation_picture import draw_saliency
from pleura.scans.scan import Modality, Scan

VALUES = {"gestational_age": "32+4", "probe": "linear"}


def parts(*paths, field="file"):
    return [(field, (path.name, path.read_bytes())) for path in paths]


def test_a_reply_is_the_row_of_the_command(client, models, clips, dicom_film, tmp_path, run):
    manifest = tmp_path / "one.csv"
    manifest.write_text(f"path,gestational_age,probe\n{clips[0]},32+4,linear\n")
    for name, scan, given_as in (("clips", clips[0], manifest), ("films", dicom_film, dicom_film)):
        models[name].save(tmp_path / name)
        row = json.loads(run("predict", tmp_path / name, given_as, "--json").out)
        reply = client.post(f"/v1/models/{name}/predict", files=parts(scan), data=VALUES)
        assert reply.status_code == 200 and row["prediction"]
        assert list(reply.json().items()) == list((row | {"path": scan.name}).items())
    assert reply.json()["subject"].startswith("patient-")


def test_a_refusal_is_an_answer_and_an_unusable_input_is_not(client, clips, dicom_film):
    url = "/v1/models/clips/predict"
    cut = {"file": ('../"é".mp4', clips[0].read_bytes()[:300])}
    replies = [
        client.post(url, files=parts(dicom_film), data=VALUES),
        client.post(url, files=cut, data=VALUES),
        client.post(url, files={"file": ("empty", b"")}, data=VALUES),
        client.post(url, files=parts(clips[0]), data=VALUES | {"gestational_age": "soon"}),
    ]
    outcomes = [(reply.status_code, reply.json()["status"]) for reply in replies]
    assert outcomes == [(200, "refused"), *[(422, "error")] * 3]
    assert replies[1].json()["path"] == '../"é".mp4'
    for reply in replies:
        assert reply.json()["p_normal"] is None and "upload-" not in reply.text


def test_a_wrong_request_is_told_what_to_do(client, clips):
    url, clip = "/v1/models/clips/predict", parts(clips[0])
    for reply, status, words in [
        (client.post("/v1/models/other/predict", files=clip), 404, "clips, films"),
        (client.post(url, files=clip), 422, "gestational_age, probe"),
        (client.post(url, files=clip, data={"probe": ["a", "b"]}), 422, "twice"),
        (client.post(url, files=parts(clips[0], field="scan")), 422, "belong in: file"),
        (client.post(url, files={"file": (None, "clip.mp4")}), 422, "no scan"),
        (client.post(url, files=parts(*clips[:2]), data=VALUES), 422, "2 scans"),
        (client.post(url, json={}), 415, "multipart"),
        (client.post("/v1/models/clips/patient?explain=x", files=clip), 422, "explain"),
    ]:
        assert reply.status_code == status and words in reply.json()["detail"]


def test_a_series_is_one_scan_and_a_bad_slice_is_named(client, models, ct_series, write_dicom):
    report = write_dicom(None, "report.dcm", SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11")
    files = [*parts(*ct_series, report), ("file", (".DS_Store", b"litter"))]
    expected = models["slices"].predict(ct_series[0].parent).row(models["slices"].classes)
    row = client.post("/v1/models/slices/predict", files=files).json()
    assert row["prediction"] and row == expected | {"path": ct_series[0].name}
    reply = client.post("/v1/models/slices/patient", files=files).json()
    assert [scan["files"] for scan in reply["scans"]] == [3]
    assert reply["left_out"] == ["report.dcm", ".DS_Store"]
    files[1] = ("file", ("cut.dcm", ct_series[1].read_bytes()[:-999]))
    assert "slice cut.dcm" in client.post("/v1/models/slices/predict", files=files).json()["reason"]


def test_a_patient_is_pooled_and_graded_by_zone(client, models, clips):
    model, chosen = models["clips"], [clips[-1], clips[-2], clips[0]]
    files = [*parts(*chosen[:2], field="L3"), *parts(chosen[2], field="R1"), ("R2", ("x", b"x"))]
    reply = client.post("/v1/models/clips/patient?explain=true", files=files, data=VALUES).json()
    answers = [model.predict(path, VALUES) for path in [*chosen, "missing"]]
    assert reply["patient"]["row"] == model.pool(answers).row(model.classes)
    assert [scan["zone"] for scan in reply["scans"]] == ["L3", "L3", "R1", "R2"]
    grades = [found.signs.grade for found in pleura.signs_of(chosen)]
    assert (reply["grade_sum"], reply["graded_zones"]) == (max(grades[:2]) + grades[2], 2)


@given(st.lists(st.text("./\\:aDoeN\x20é", max_size=12), min_size=1, max_size=4))
def test_any_names_are_stored_apart_in_the_folder_and_under_numbers(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("form")
    request = httpx.Request("POST", "http://x", files=[("file", (n + "Doe", b"x")) for n in names])
    form = Form(request.headers["content-type"], folder, ("file",), Limits())
    form.write(request.read())
    assert len({file.path for file in form.files}) == len(names)
    for file in form.files:
        assert re.fullmatch(
            r"(\d+/)+\.?upload-\d+(\.x\d+x)?", file.path.relative_to(folder).as_posix()
        )


def test_two_patients_are_not_pooled(client, dicom_film, write_dicom, film):
    other = write_dicom(film[0], Modality="CR", PatientID="MRN-2")
    reply = client.post("/v1/models/films/patient", files=parts(dicom_film, other)).json()
    assert all(scan["row"]["prediction"] and not scan["explanation"] for scan in reply["scans"])
    assert "more than one patient" in reply["patient"]["row"]["reason"]


def test_the_layer_over_a_frame_gives_the_picture_of_explain(client, models, dicom_film):
    reply = client.post("/v1/models/films/patient?explain=true", files=parts(dicom_film)).json()
    encoded = base64.b64decode(reply["scans"][0]["explanation"]["pictures"]["evidence"][22:])
    layer = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED).astype(float)
    explanation = pleura.explain(models["films"], dicom_film)
    frame = np.dstack([grey_within(explanation.scan.frames()[0], SIDE)] * 3)
    composed = frame + layer[..., 3:] / 255 * (layer[..., 2::-1] - frame)
    assert abs(composed - draw_saliency(frame, explanation.evidence)).max() < 6


@given(st.integers(1, 5000), st.floats(0, 1), st.sampled_from([None, 0.5, 24, 90]), st.booleans())
def test_the_played_frames_are_few_and_hold_the_key_frame(count, share, rate, is_ct):
    modality, key = Modality.CT if is_ct else Modality.ULTRASOUND, int(share * (count - 1))
    sizes = {"frame_count": count, "shape": (9, 9), "stored_shape": (9, 9)}
    scan = Scan(name="", decode=None, frame_rate=rate, modality=modality, **sizes)
    numbers, _ = played_frames(scan, key, {count - 1})
    assert {key, count - 1} <= set(numbers) and len(numbers) <= MOST_FRAMES + 1
    assert 0 <= numbers[0] <= numbers[-1] < count


def test_models_and_openapi_describe_the_calls(client, models):
    listed = client.get("/v1/models").json()
    assert [model["name"] for model in listed] == list(models)
    weeks, probe = listed[0]["clinical"]
    assert weeks["kind"] == "weeks" and "linear" in probe["categories"]
    call = client.get("/openapi.json").json()["paths"]["/v1/models/{name}/predict"]["post"]
    assert "multipart/form-data" in call["requestBody"]["content"]
    assert call["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].endswith("Row")
    assert client.get("/docs").status_code == client.get("/static/app.py").status_code == 404


@pytest.mark.parametrize("name", ["chest_cr_mono2_jpeg.dcm", "hip_cr_jpegls.dcm"])
def test_real_films_get_the_answer_of_python(serve, models, shared_data, monkeypatch, name):
    model, path = pleura.load_model("xray-pneumonia"), shared_data / "formats/xray" / name
    monkeypatch.setitem(models, "built-in", model)
    row = serve().post("/v1/models/built-in/predict", files=parts(path)).json()
    assert row == model.predict(path).row(model.classes) | {"path": name}
