import zipfile
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import pleura
from pleura.cohorts.targets import Findings
from pleura.imaging.chest_encoder import FINDINGS
from pleura.learning.samples import Samples
from pleura.models.model import built_in_models
from pleura.recipes.auto import Auto
from pleura.recipes.chest_evidence import ChestNetworks, built_in_networks

QUIET = {"stress": 0, "progress": False}


@pytest.fixture(scope="module")
def adults():
    return pleura.load_model("xray-chest")


@pytest.fixture(scope="module")
def children():
    return pleura.load_model("xray-pneumonia")


def listed(folder, count, query="path == path"):
    table = pd.read_csv(folder / "manifest.csv").query(query).groupby("label").head(count)
    return table.assign(path=[str(folder / path) for path in table["path"]])


def statuses(model, table):
    return pd.Series([one.status for one in model.predict_each(table["path"], progress=False)])


def test_the_cards_say_whom_the_models_are_for_and_how_they_did(adults, children):
    assert all(words in children.card.about for words in ("Kermany", "CC BY 4.0", "children"))
    assert all(words in adults.card.about for words in ("NIH Clinical Center", "TBX11K", "adults"))
    assert adults.classes == tuple(adults.card.findings) == FINDINGS
    assert "Shenzhen and Montgomery, for tuberculosis" in adults.card.testing
    assert all(name in adults.card.cautions[0] for name in adults.classifier.target.unasserted)


def test_a_saved_copy_holds_the_networks_that_the_built_in_file_only_names(adults, tmp_path):
    adults.save(tmp_path / "copy.pleura")
    built_in, copy = (
        [name for name in zipfile.ZipFile(file).namelist() if name.endswith(".onnx")]
        for file in (built_in_models()["xray-chest"], tmp_path / "copy.pleura")
    )
    assert (len(built_in), len(copy)) == (0, 2)
    assert pleura.load_model(tmp_path / "copy.pleura").recipe.chest == built_in_networks()


def test_a_foreign_encoder_that_only_declares_its_maps_fails_before_any_film():
    onnx = pytest.importorskip("onnx")
    liar = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        liar (float[1, colours, rows, columns] frame) => (float[1, 40, 16, 16] maps)
        { maps = Identity(frame) }
    """)
    networks = ChestNetworks(built_in_networks().locator, liar.SerializeToString())
    assert networks.channels
    with pytest.raises(ValueError, match="shape that it declares"):
        Auto(chest={"locator": networks.locator, "encoder": networks.encoder})


def test_the_childrens_model_is_right_on_full_size_films(children, shared_data):
    table = listed(shared_data / "cxr-pneumonia" / "full-size", 6)
    said = [one.prediction for one in children.predict_each(table["path"], progress=False)]
    assert (said == table["label"]).mean() > 0.9


def test_each_model_refuses_the_others_patients(adults, children, shared_data):
    grown = listed(shared_data / "cxr-nih", 8, "age > 30")
    young = listed(shared_data / "cxr-pneumonia", 8)
    assert set(statuses(children, grown)) == set(statuses(adults, young)) == {"refused"}
    assert "refused" not in {*statuses(adults, grown), *statuses(children, young)}


@pytest.mark.parametrize("name", ["not-frontal-chest", "ct", "lus"])
def test_other_pictures_are_refused(adults, shared_data, name):
    assert set(statuses(adults, listed(shared_data / name, 4))) == {"refused"}


def test_a_screenshot_gets_nearly_the_films_own_probabilities_and_map(adults, shared_data):
    (file,) = listed(shared_data / "cxr-nih", 1, "effusion == 1")["path"]
    (film,) = pleura.read(file).frames()
    screen = np.random.default_rng(0).uniform(0.1, 0.3, (2 * len(film),) * 2).astype(np.float32)
    screen[: len(film), len(film) :] = film
    alone, shown = (pleura.explain(adults, one, finding="effusion") for one in (film, screen))
    assert shown.prediction.probabilities == pytest.approx(alone.prediction.probabilities, abs=0.1)
    middle = len(shown.evidence) // 2
    assert shown.evidence[:middle, middle:].max() == shown.evidence.max()


def test_a_weak_finding_is_never_asserted(adults, shared_data):
    table = listed(shared_data / "cxr-nih", 15, "infiltration == 1")
    said = {
        name for one in adults.predict_each(table["path"]) for name in one.prediction.split(";")
    }
    assert "abnormal" in said
    assert not said & set(adults.classifier.target.unasserted)


def test_a_study_of_the_encoders_own_training_films_is_warned_of(shared_data):
    def warned(name):
        films = listed(shared_data / name, 99).drop_duplicates("subject").groupby("label").head(6)
        cautions = pleura.evaluate(films, folds=2, **QUIET).metrics["cautions"]
        return any("chest encoder was trained on" in caution for caution in cautions)

    assert warned("cxr-nih")
    assert not warned("cxr-pneumonia")


def test_ruling_out_abnormal_rules_out_the_findings_that_were_only_in_doubt():
    target = Findings(
        names=("abnormal", "mass", "edema"), implies={"mass": "abnormal", "edema": "abnormal"}
    )
    absent, doubted, found = (
        (np.array([1 - p, p]), code, np.array(possible))
        for p, code, possible in ((0.01, 0, [1, 0]), (0.1, 0, [1, 1]), (0.6, 1, [1, 1]))
    )
    assert not target.describe([absent, doubted, doubted])["reason"]
    assert target.describe([doubted, doubted, absent])["possible"] == ("abnormal", "mass")
    said = target.describe([absent, found, doubted])
    assert (said["prediction"], said["reason"]) == ("mass", "not sure of mass")


def test_abnormal_rises_with_each_finding_and_its_slopes_are_its_derivative(adults):
    predictor, names = adults.classifier.predictor, adults.recipe.feature_names()
    row = predictor.centre[None].astype(float)
    slopes = predictor.contributions(Samples(row), 1, 0).slopes
    for finding in ("tuberculosis", "effusion"):
        step = 1e-3 * (np.array(names) == f"findings.logits.{finding}.all")
        before, after = (predictor.scores(Samples(one))[0, 1] for one in (row, row + step))
        assert 0 < (after - before) / 1e-3 == pytest.approx(slopes[step.argmax()], rel=0.02)


def test_a_finding_that_a_clinic_labels_is_no_longer_ruled_out_with_abnormal(adults, shared_data):
    table = listed(shared_data / "cxr-multi", 8, "source == 'shenzhen'")
    table = table[["path", "subject"]].assign(tuberculosis=table["label"] == "tuberculosis")
    implies = pleura.adapt(adults, table, **QUIET).classifier.target.implies
    assert adults.classifier.target.implies.keys() - implies.keys() == {"tuberculosis"}


def test_what_a_scan_leaves_open_is_not_ruled_out_for_its_patient(adults, shared_data):
    films = listed(shared_data / "cxr-nih", 6, "age > 30")["path"]
    answers = [replace(one, subject="one") for one in adults.predict_each(films, progress=False)]
    for pair in combinations(answers, 2):
        assert {*pair[0].possible, *pair[1].possible} <= set(adults.pool(pair).possible)
