import json
import shutil

import numpy as np
import pandas as pd
import pytest
from chest_films import synthetic_film
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, roc_auc_score

import pleura
from pleura.errors import CohortError, UsageError
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.verdict import Claim, Verdict
from pleura.learning.last_layer import LastLayer
from pleura.learning.predictors import LinearPredictor
from pleura.learning.samples import Samples
from pleura.models.card import Figure

QUIET = {"stress": 0, "progress": False}
PLAIN = {"refuse_unfamiliar": False}


class Halves(pleura.Recipe):
    """The mean grey of each lung's half."""

    name = "halves"
    modality = pleura.scans.scan.Modality.XRAY

    def extract(self, view):
        return np.column_stack([half.mean((1, 2)) for half in np.array_split(view.frames, 2, 2)])


def site(folder, seed, *, lighter=0, patients=40):
    """Synthetic films whose right half is lighter when ill. `lighter` is another scanner."""
    random, rows = np.random.default_rng(seed), []
    for number in range(patients):
        film, ill = synthetic_film(seed + number, shape=(48, 56))[0] * 0.5, number % 2
        film[:, :28] += 34 * ill + lighter + random.normal(0, 7)
        Image.fromarray(film.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
        rows.append([f"{number}.png", f"p{seed}-{number}", ["normal", "ill"][ill], ill, 2 * ill])
    table = pd.DataFrame(rows, columns=["path", "subject", "label", "ill", "grade"])
    table["old"] = table.index // 2 % 2
    table["reader"] = table["label"].where(table.index % 5 > 0, "Normal")
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return site(tmp_path_factory.mktemp("home"), 0, patients=60)


@pytest.fixture(scope="module")
def alike(tmp_path_factory):
    return site(tmp_path_factory.mktemp("alike"), 100, patients=80)


@pytest.fixture(scope="module")
def abroad(tmp_path_factory):
    return site(tmp_path_factory.mktemp("abroad"), 200, lighter=45, patients=60)


def trained(manifest, **target):
    return pleura.train(pleura.load_cohort(manifest, **target), Halves(**PLAIN), **QUIET)


@pytest.fixture(scope="module")
def model(home):
    return trained(home)


def edited(manifest, change):
    table = pd.read_csv(manifest)
    return change(table.assign(path=[str(manifest.parent / name) for name in table["path"]]))


def test_the_metrics_are_those_of_its_own_predictions(model, alike):
    result = pleura.validate(model, alike, **QUIET)
    rows, scan = result.predictions, result.metrics["scan"]
    assert rows["p_ill"].tolist() == [one.probabilities["ill"] for one in model.predict_each(alike)]
    assert scan["auc"]["value"] == pytest.approx(
        roc_auc_score(rows["label"] == "ill", rows["p_ill"])
    )
    assert scan["balanced_accuracy"]["value"] == pytest.approx(
        balanced_accuracy_score(rows["label"], rows["prediction"])
    )
    assert result.metrics["validation"]["verdict"] == "holds"
    assert "holds on these patients" in repr(result).splitlines()[0]


def test_a_site_that_shifts_every_score_is_told_to_adapt(model, abroad):
    result = pleura.validate(model, abroad, **QUIET)
    assert result.metrics["validation"]["verdict"] == "needs adapting"
    assert "The probabilities are calibrated" not in repr(result) + result.html
    assert any("not calibrated" in caution for caution in result.metrics["cautions"])


@pytest.mark.parametrize(
    ("here", "verdict"),
    [
        ((0.9, 0.85, 0.94), Verdict.HOLDS),
        ((0.85, 0.6, 0.97), Verdict.UNCLEAR),
        ((0.7, 0.63, 0.77), Verdict.FAILS),
        ((0.48, 0.1, 0.95), Verdict.FAILS),
    ],
)
def test_the_verdict_allows_for_both_confidence_intervals(here, verdict):
    card = {"auc": Figure(value=0.9, low=0.86, high=0.93)}
    assert Claim("", {"auc": Estimate(*here)}, card, False, 0).verdict == verdict


def test_a_reader_is_compared_on_the_scans_that_they_answered(model, alike):
    table = edited(alike, lambda table: table.assign(reader=table["reader"].mask(table.index < 9)))
    result, read = pleura.validate(model, table, against="reader", **QUIET), table[9:]
    theirs = balanced_accuracy_score(read["label"], read["reader"].str.lower())
    ours = balanced_accuracy_score(read["label"], result.predictions["prediction"][9:])
    (gap,) = result.metrics["differences"]
    assert gap["scan"]["balanced_accuracy"]["value"] == pytest.approx(ours - theirs)
    assert result.metrics["readers"]["reader"]["scan"]["count"] == len(read)
    with pytest.raises(CohortError, match=r"row 2.*not a probability"):
        pleura.validate(model, table.assign(reader=7), against="reader")


def test_labels_are_read_in_the_models_terms(model, alike):
    table = edited(alike, lambda table: table.replace({"label": {"ill": "TB"}}))
    with pytest.raises(CohortError, match="--merge"):
        pleura.validate(model, table)
    table.loc[:3, "label"] = None
    result = pleura.validate(model, table, merge={"ill": ["tb"]}, **QUIET)
    assert result.metrics["scan"]["count"] == 76
    assert any("no label: 4 of 80" in caution for caution in result.metrics["cautions"])


def test_findings_come_from_columns_or_labels_and_the_rest_stay_as_they_were(home, abroad):
    model = trained(home, findings="ill,old")
    both = pleura.validate(model, abroad, against="ill=reader", **QUIET).metrics
    by_label = edited(abroad, lambda table: table[["path", "subject", "label"]])
    one = pleura.validate(model, by_label, **QUIET)
    assert (list(both["findings"]), list(one.metrics["findings"])) == (["ill", "old"], ["ill"])
    assert one.metrics["findings"]["ill"]["scan"] == both["findings"]["ill"]["scan"]
    assert "ill" in one.html

    adapted = pleura.adapt(model, by_label, **QUIET)
    assert adapted.classifier.decisions[0] != model.classifier.decisions[0]
    assert adapted.classifier.decisions[1] == model.classifier.decisions[1]
    assert adapted.card.findings["old"] == model.card.findings["old"]


def test_a_score_is_validated_and_adapted(home, abroad):
    model = trained(home, score="grade")
    result = pleura.validate(model, abroad, against="old", **QUIET)
    before = mean_absolute_error(result.predictions["label"], result.predictions["prediction"])
    assert result.metrics["scan"]["mae"]["value"] == pytest.approx(before)
    assert pleura.adapt(model, abroad, **QUIET).card.figures["scan"]["mae"].value < 0.95 * before


def test_without_labels_it_reports_drift(model, alike, abroad, tmp_path):
    same, other = (
        pleura.validate(model, edited(one, lambda table: table[["path"]]))
        for one in (alike, abroad)
    )
    assert (same.metrics["drifted"], other.metrics["drifted"]) == (False, True)
    other.save(tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["scans"] == 60
    assert "differ clearly" in other.html
    assert "0.png" not in other.html
    with pytest.raises(CohortError, match="no labels"):
        pleura.adapt(model, edited(abroad, lambda table: table[["path"]]))


def test_adapting_mends_a_shift_on_patients_that_it_has_not_seen(model, abroad, tmp_path):
    adapted = pleura.adapt(model, abroad, sensitivity=0.9, **QUIET)
    unseen = site(tmp_path, 300, lighter=45, patients=80)
    before, after = (pleura.validate(one, unseen, **QUIET).metrics for one in (model, adapted))
    assert before["scan"]["specificity"]["value"] < 0.2
    assert after["scan"]["specificity"]["value"] > 0.7
    assert after["scan"]["sensitivity"]["value"] > 0.8
    assert after["reliability"]["coverage"] > 0.85 > before["reliability"]["coverage"]
    assert "takes 139 (about" in repr(pleura.Result.of(adapted))
    assert not any("not calibrated" in caution for caution in adapted.card.cautions)


def test_the_commands_need_only_the_model_file(small_model, synthetic_manifest, run, tmp_path):
    parent, local = shutil.copy(small_model, tmp_path / "parent.pleura"), tmp_path / "local.pleura"
    run("adapt", parent, synthetic_manifest, "-o", local, "--stress", "0")
    assert pleura.load_model(local).card.parent.name == "parent"
    assert "before adapting" in local.with_suffix(".html").read_text()
    said = run("validate", local, synthetic_manifest, "-o", tmp_path / "out", "--stress", "0")
    assert "local" in said.out.splitlines()[0]
    assert len(pd.read_csv(tmp_path / "out" / "predictions.csv")) == 36
    with pytest.raises(UsageError, match="two classes"):
        pleura.adapt(parent, synthetic_manifest, sensitivity=0.9)


def layer_after(seed, useful_here):
    """The AUC on new patients before and after, where the original reads only feature 0."""
    random = np.random.default_rng(seed)
    labels, values = np.arange(1080) % 2, random.normal(size=(1080, 12)).astype(np.float32)
    values[:, useful_here] += 1.5 * labels[:, None]
    weights = np.zeros((12, 2))
    weights[0, 1] = 1
    original = LinearPredictor(
        clinical=(), features=np.arange(12), centre=np.zeros(12), weights=weights, bias=np.zeros(2)
    )
    layer = LastLayer(original, [2]).fit(
        Samples(values[:80]), labels[:80, None] * 1.0, np.arange(80)
    )
    return [
        roc_auc_score(labels[80:], one.probabilities(Samples(values[80:]))[:, 1])
        for one in (original, layer.predictor_)
    ]


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_last_layer_moves_only_for_a_gain(seed):
    before, after = layer_after(seed, [0])
    assert after > before - 0.03
    before, after = layer_after(seed, [0, 1, 2])
    assert after > before + 0.05
