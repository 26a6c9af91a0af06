import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pleura
from pleura.errors import UsageError
from pleura.models.prediction import Prediction

RECIPE = "kurtosis-entropy:side=64"
QUIET = {"stress": 0, "progress": False}


@pytest.fixture(scope="module")
def grainy(tmp_path_factory):
    """Two classes that overlap, and differ only in a grain that compression removes."""
    folder, random = tmp_path_factory.mktemp("grainy"), np.random.default_rng(0)
    lines = ["path,label,subject"]
    for number in range(200):
        grain = random.uniform(1, 2.5) + number % 2
        picture = np.linspace(60, 180, 64) + random.normal(0, grain, (64, 64))
        Image.fromarray(picture.round().astype(np.uint8)).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{('normal', 'ill')[number % 2]},synthetic-{number}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder


def test_sets_cover_as_stated_and_sure_answers_are_better(grainy):
    result = pleura.evaluate(grainy, RECIPE, settings={"error_rate": 0.05}, **QUIET)
    found, rows = result.metrics["reliability"], result.predictions
    covered = (rows["status"] == "uncertain") | (rows["prediction"] == rows["label"])
    assert found["coverage"] == covered.mean() >= 0.93
    assert 0.05 < found["uncertain"] < 0.7 and found["expected_calibration_error"] < 0.1
    assert found["accuracy_when_sure"] > result.metrics["scan"]["accuracy"]["value"]
    assert rows["reason"][rows["status"] == "uncertain"].str.startswith("cannot rule out").all()


def test_a_threshold_is_set_for_a_wanted_sensitivity(grainy):
    even, keen = (
        pleura.evaluate(grainy, RECIPE, settings=settings, **QUIET).metrics["scan"]
        for settings in ({}, {"sensitivity": 0.95})
    )
    assert even["sensitivity"]["value"] < 0.9 < keen["sensitivity"]["value"]
    assert 0.3 < keen["specificity"]["value"] < even["specificity"]["value"]
    assert pleura.train(grainy, f"{RECIPE},sensitivity=0.95", **QUIET).decision.threshold < 0.5
    with pytest.raises(UsageError, match="sets the threshold itself"):
        pleura.train(grainy, f"{RECIPE},sensitivity=0.9,threshold=0.3")


def test_an_external_tests_labels_change_nothing_that_is_fitted(grainy, tmp_path):
    table = pd.read_csv(grainy / "manifest.csv").assign(path=lambda t: f"{grainy}/" + t["path"])
    table[:150].to_csv(tmp_path / "train.csv")
    found = []
    for labels in (table["label"][150:], table["label"][149:-1]):
        table[150:].assign(label=labels.to_numpy()).to_csv(tmp_path / "test.csv")
        recipe, test = f"{RECIPE},sensitivity=0.9", tmp_path / "test.csv"
        model = pleura.train(tmp_path / "train.csv", recipe, test=test, **QUIET)
        found.append((model.decision, pleura.Result.of(model).predictions.drop(columns="label")))
    assert found[0][0] == found[1][0] and found[0][1].equals(found[1][1])


def test_without_calibration_nothing_is_uncertain(grainy):
    result = pleura.evaluate(grainy, f"{RECIPE},calibrate=false", **QUIET)
    assert set(result.predictions["status"]) == {"ok"} and "not calibrated" in repr(result)


def test_audit_finds_a_brittle_model_and_the_report_leads_with_it(grainy, run):
    done = run("audit", grainy, "--recipe", RECIPE, "--stress", 100, "--json")
    (finding,) = (f for f in map(json.loads, done.out.splitlines()) if f["kind"] == "altered_scans")
    assert finding["undermines"] and finding["figures"]["saved at JPEG quality 60"] < 0.65
    assert finding["figures"]["shrunk to 224 pixels"] == finding["figures"]["untouched"]
    page = pleura.evaluate(grainy, RECIPE, stress=100).html
    assert page.index("is brittle") < page.index("The cohort")


def test_audit_does_what_it_can_with_too_few_patients_and_bad_files(grainy, tmp_path, run):
    names = [grainy / "0.png", grainy / "0.png", grainy / "1.png", "gone.png"]
    table = pd.DataFrame({"path": names, "label": [*"abab"], "subject": [*"wxyz"]})
    (tmp_path / "copy.png").write_bytes(names[0].read_bytes())
    table.loc[1, "path"] = "copy.png"
    table.to_csv(tmp_path / "manifest.csv")
    done = run("audit", tmp_path)
    assert done.status == 0 and done.out.startswith("PROBLEM  Some copies have different labels")
    assert "copy.png" in done.out and "too few patients" in done.out and "gone.png" in done.out


def test_a_patients_answer_is_the_mean_of_those_scans_that_have_one(grainy):
    model = pleura.train(grainy, RECIPE, **QUIET)
    answers = [model.predict(grainy / f"{number}.png") for number in (1, 3, 5)]
    refused = Prediction(path="x", status="refused")
    patient = model.pool([*answers, refused])
    mean = np.mean([answer.probabilities["ill"] for answer in answers])
    assert patient.probabilities["ill"] == pytest.approx(mean) and "3 of 4" in patient.reason
    assert model.pool([refused]).status == "refused"
    strangers = [Prediction(**vars(answers[0]) | {"subject": name}) for name in "ab"]
    assert "more than one patient" in model.pool(strangers).reason
