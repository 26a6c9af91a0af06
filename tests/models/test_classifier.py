import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import pleura
from pleura.cohorts.targets import Classes
from pleura.errors import UsageError
from pleura.extraction.dataset import Dataset, Labels
from pleura.learning.kernel_ridge import MultipleKernelRidge
from pleura.learning.samples import Samples
from pleura.models.card import Card
from pleura.models.classifier import ScanClassifier
from pleura.models.model import Model
from pleura.models.prediction import Prediction
from pleura.recipes.auto import Auto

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
    assert (
        pleura.train(grainy, f"{RECIPE},sensitivity=0.95", **QUIET)
        .classifier.decisions[0]
        .threshold
        < 0.5
    )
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
        found.append(
            (model.classifier.decisions, pleura.Result.of(model).predictions.drop(columns="label"))
        )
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


def test_the_saved_model_is_the_same_whatever_the_scheme(synthetic_manifest):
    def parts(**options):
        model = pleura.train(synthetic_manifest, "auto:copies=0", **QUIET, **options)
        return Model(
            model.classifier, Card(created="", versions={}, training={}, testing="")
        ).to_bytes()

    assert parts() == parts(folds=3) == parts(cv="leave-one-source-out") == parts(cv="holdout")


def test_on_noise_the_scores_that_calibrate_are_at_chance():
    recipe, aucs = Auto(scans="xray", lungs=None), []
    names = [f"{source}.all.{column}" for source in "abc" for column in range(20)]
    truth, each = np.arange(40) % 2, np.arange(40)
    for seed in range(60):
        values = np.random.default_rng(seed).normal(size=(40, 60)).astype(np.float32)
        data = Dataset(Samples(values), np.zeros((40, 1)), [], Labels(truth[:, None], each, each))
        classifier = ScanClassifier(
            recipe=recipe,
            target=Classes(names=("a", "b")),
            modality="xray",
            estimator=MultipleKernelRidge(names),
        )
        aucs.append(roc_auc_score(truth, classifier.out_of_fold(data)[1][0][:, 1]))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)


def relabelled(grainy, tmp_path, change):
    table = pd.read_csv(grainy / "manifest.csv").assign(path=lambda t: f"{grainy}/" + t["path"])
    change(table).to_csv(tmp_path / "manifest.csv")
    return tmp_path / "manifest.csv"


def test_a_sensitivity_needs_to_know_which_class_is_ill(grainy, tmp_path):
    data = relabelled(grainy, tmp_path, lambda t: t.replace({"ill": "kipeä", "normal": "terve"}))
    with pytest.raises(UsageError, match="--positive"):
        pleura.evaluate(data, f"{RECIPE},sensitivity=0.9", **QUIET)
    stated = pleura.evaluate(data, f"{RECIPE},sensitivity=0.9", positive="kipeä", **QUIET).metrics
    assert stated["scan"]["by_class"]["kipeä"]["sensitivity"]["value"] > 0.85


def test_the_baseline_and_the_report_use_the_threshold_for_the_sensitivity(grainy, tmp_path):
    noise = np.random.default_rng(0).normal(50, 8, 200) + 8 * (np.arange(200) % 2)
    cohort = pleura.load_cohort(
        relabelled(grainy, tmp_path, lambda t: t.assign(x=noise)), clinical="x"
    )
    result = pleura.evaluate(cohort, f"{RECIPE},sensitivity=0.95", **QUIET)
    assert result.metrics["clinical_only"]["scan"]["sensitivity"]["value"] > 0.9
    assert f"{min(result.metrics['thresholds']):.3g} to " in result.html


def test_a_test_scan_that_would_be_refused_is_not_a_sure_answer(grainy, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    odd = pd.DataFrame({"path": ["noise.png"], "label": ["normal"], "subject": ["odd"]})
    result = pleura.evaluate(
        relabelled(grainy, tmp_path, lambda t: pd.concat([t, odd])), RECIPE, **QUIET
    )
    rows, sure = result.predictions, result.predictions.query("status == 'ok'")
    assert rows["status"].iloc[-1] == "refused"
    assert result.metrics["would_refuse"] == (rows["status"] == "refused").sum()
    right = (sure["prediction"] == sure["label"]).mean()
    assert result.metrics["reliability"]["accuracy_when_sure"] == right


def test_training_opens_each_film_once(grainy, monkeypatch):
    opened, original = Counter(), Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.update([path]) or original(path, *a, **k)
    )
    pleura.train(grainy, RECIPE, cache=False, **QUIET)
    assert np.median([count for path, count in opened.items() if path.suffix == ".png"]) == 1
