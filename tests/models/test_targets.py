"""Findings, scores, patients and users' own objects, from the table to the prediction."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import spearmanr
from sklearn import metrics as oracle
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

import pleura
from pleura.errors import CohortError, UsageError

QUIET = {"stress": 0, "progress": False, "modality": "ct"}
AUTO = "auto:copies=0,refuse_unfamiliar=false"
PAPER = "kurtosis-entropy:side=64,refuse_unfamiliar=false"
SPOTS = {"left": np.s_[20:40, 8:24], "right": np.s_[20:40, 40:56]}


def picture(seed, left=0, right=0):
    pixels = np.random.default_rng(seed).normal(0.4, 0.05, (64, 64))
    pixels[SPOTS["left"]] += 0.12 * left
    pixels[SPOTS["right"]] += 0.3 * right
    return np.uint8(255 * pixels.clip(0, 1))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Forty synthetic patients with two scans each, a grade on the left and a spot on the right."""
    folder, random = tmp_path_factory.mktemp("synthetic-spots"), np.random.default_rng(0)
    rows = pd.DataFrame({"grade": random.integers(4, size=80), "right": random.random(80) < 0.3})
    rows = rows.assign(left=np.where(rows["grade"] > 1, "Yes", "no"), subject=np.arange(80) // 2)
    rows["path"] = [folder / f"{number}.png" for number in range(80)]
    for row in rows.itertuples():
        Image.fromarray(picture(row.Index, row.grade, row.right)).save(row.path)
    return rows.assign(left=rows["left"].mask(rows.index % 5 == 0))


@pytest.fixture(scope="module")
def findings_model(table):
    return pleura.train(pleura.load_cohort(table, findings=["left", "right"]), AUTO, **QUIET)


def test_findings_are_scored_where_they_are_known(findings_model):
    result = pleura.Result.of(findings_model)
    rows, metrics = result.predictions.dropna(subset="label_left"), result.metrics["findings"]
    assert [metrics[name]["scan"]["count"] for name in ("left", "right")] == [64, 80]
    auc = oracle.roc_auc_score(rows["label_left"], rows["p_left"])
    assert metrics["left"]["scan"]["auc"]["value"] == pytest.approx(auc) and auc > 0.9
    assert metrics["right"]["subject"]["count"] == 40
    assert "Each finding, by scan" in result.html and "mean AUC" in repr(result)


def test_a_saved_model_names_the_findings_and_maps_each(findings_model, tmp_path):
    findings_model.save(tmp_path / "m.pleura")
    model = pleura.load_model(tmp_path / "m.pleura")
    scans = [picture(100, 3, 1), picture(101, 0, 1), picture(102)]
    answers = list(model.predict_each(scans, progress=False))
    assert [answer.prediction for answer in answers] == ["left;right", "right", "none"]
    assert answers[0].probabilities == findings_model.predict(scans[0]).probabilities
    assert model.pool(answers[1:]).probabilities["right"] == pytest.approx(
        answers[1].probabilities["right"]
    )
    for name, half in (("left", 0), ("right", 1)):
        explanation = pleura.explain(model, scans[0], finding=name)
        assert explanation.evidence.sum(axis=0).argmax() * 2 // len(explanation.evidence) == half
    assert Image.open(io.BytesIO(explanation._repr_png_())).format == "PNG"


@pytest.mark.parametrize("recipe", [AUTO, PAPER])
@pytest.mark.parametrize("target", [{"findings": "left,right"}, {"score": "grade"}])
def test_any_recipe_takes_any_target_through_the_command(recipe, target, table, tmp_path, run):
    table.to_csv(data := tmp_path / "manifest.csv", index=False)
    ((option, columns),), model = target.items(), tmp_path / "m.pleura"
    done = run(
        "train", data, f"--{option}", columns, "--recipe", recipe, "--stress", 4, "-o", model
    )
    assert done.status == 0, done.err
    rows = pd.read_csv(io.StringIO(run("predict", model, data, "--by-patient").out))
    assert len(rows) == 40 and rows["prediction"].notna().all()
    assert list(rows)[3:5] == (["low", "high"] if option == "score" else ["p_left", "p_right"])
    assert run("explain", model, table["path"][0], "-o", tmp_path / "why.png").status == 0


@pytest.mark.parametrize("pool", ["mean", "max", "sum"])
def test_a_score_has_an_interval_and_every_patient_is_scored(table, pool):
    model = pleura.train(pleura.load_cohort(table, score="grade"), AUTO, pool=pool, **QUIET)
    result = pleura.Result.of(model)
    rows, scan = result.predictions, result.metrics["scan"]
    truth, said = rows["label"], rows["prediction"]
    assert [scan[name]["value"] for name in ("mae", "spearman", "weighted_kappa")] == pytest.approx(
        [
            oracle.mean_absolute_error(truth, said),
            spearmanr(truth, said).statistic,
            oracle.cohen_kappa_score(truth, said.round(), weights="quadratic"),
        ]
    )
    assert scan["mae"]["value"] < 0.4 and truth.between(rows["low"], rows["high"]).mean() > 0.85
    patients = rows.groupby("subject")[["label", "prediction"]].agg(pool)
    assert result.metrics["subject"]["mae"]["value"] == pytest.approx(
        oracle.mean_absolute_error(patients["label"], patients["prediction"])
    )
    answers = [model.predict(picture(100 + grade, grade)) for grade in (0, 3)]
    expected = getattr(np, pool)([answer.prediction for answer in answers])
    assert model.pool(answers).prediction == pytest.approx(expected)


def test_one_diseased_scan_is_not_voted_away(table):
    cohort = pleura.load_cohort(table.assign(label=np.where(table["right"], "spot", "normal")))
    metrics = pleura.evaluate(cohort, AUTO, **QUIET).metrics
    assert (metrics["pool"], metrics["subject"]["count"]) == ("max", 40)
    assert metrics["subject"]["sensitivity"]["value"] > 0.9


def test_labels_that_list_findings_and_cells_that_say_neither_are_named(table):
    with pytest.raises(CohortError, match="--findings"):
        pleura.load_cohort(table.assign(label=["effusion;consolidation", "normal"] * 40))
    with pytest.raises(CohortError, match=r"row 3 .*left is 'maybe'"):
        pleura.load_cohort(
            table.assign(left=table["left"].mask(table.index == 1, "maybe")), findings="left"
        )
    with pytest.raises(UsageError, match="grade"):
        pleura.load_cohort(table, score="grade", clinical="grade")


@pytest.mark.parametrize("estimator", [RandomForestClassifier(10), LinearSVC(dual=False)])
def test_a_scikit_learn_classifier_is_evaluated_on_scans_in_memory(table, estimator):
    arrays = [picture(row.Index, row.grade, row.right) for row in table.itertuples()]
    cohort = pleura.load_cohort(table.assign(path=arrays), label="right")
    first, again = (pleura.evaluate(cohort, AUTO, estimator=estimator, **QUIET) for _ in range(2))
    assert first.metrics["scan"]["auc"]["value"] > 0.9 and first.metrics == again.metrics
    assert not first.metrics["evidence"] and "array" not in first.html


def test_a_regressor_is_evaluated_on_a_score_but_not_saved(table):
    cohort = pleura.load_cohort(table, score="grade")
    assert (
        pleura.evaluate(cohort, AUTO, estimator=Ridge(), **QUIET).metrics["scan"]["mae"]["value"]
        < 0.6
    )
    with pytest.raises(UsageError, match="belongs to `evaluate`"):
        pleura.train(cohort, AUTO, estimator=Ridge())


def test_arrays_and_scans_go_wherever_paths_do(film, tmp_path):
    Image.fromarray(pixels := film[0]).save(path := tmp_path / "film.png")
    from_file = pleura.extract_features(path, PAPER, progress=False)["entropy"][0]
    for given in (
        pixels,
        pleura.read(path),
        [pixels],
        pd.DataFrame({"path": [pleura.read(pixels)]}),
    ):
        assert pleura.extract_features(given, PAPER, progress=False)["entropy"].tolist() == [
            from_file
        ]
    assert np.array_equal(pleura.segment(pixels), pleura.segment(path))
    assert pleura.signs_of([pixels], progress=False)[0].status == pleura.signs_of(path)[0].status


def test_any_tools_answers_are_scored_as_scikit_learn_does():
    random = np.random.default_rng(0)
    labels, subjects = np.arange(120) // 3 % 2, np.arange(120) // 3
    said = (random.random(40).repeat(3) + 0.3 * labels).round(1) / 1.3
    alone, grouped = (pleura.score_predictions(labels, said, one) for one in (None, subjects))
    assert grouped["auc"]["value"] == pytest.approx(oracle.roc_auc_score(labels, said))
    assert grouped["f1"]["value"] == pytest.approx(oracle.f1_score(labels, said > 0.5))
    assert grouped["auc"]["low"] < alone["auc"]["low"]
    with pytest.raises(UsageError, match="0 or 1"):
        pleura.score_predictions(labels + 1, said)
