import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import pleura
from pleura.errors import UsageError
from pleura.recipes.kurtosis_entropy import KurtosisEntropy
from pleura.recipes.registry import make_recipe

MERGE = {"pneumonia": ["viral", "Bacterial"]}


@pytest.fixture(scope="module")
def cohort(film_manifest):
    return pleura.load_cohort(film_manifest, merge=MERGE)


def test_kurtosis_is_scipys_of_the_film_or_of_its_lungs(film):
    image, mask = film[0][:, :150] / 255, film[1][:, :150]
    scan = pleura.Scan.from_array(image)
    whole, lungs = KurtosisEntropy(side=150), KurtosisEntropy(side=150, lungs="built-in")
    assert whole.extract(whole.view(scan))[0, 0] == pytest.approx(
        stats.kurtosis(image, None), rel=1e-4
    )
    assert lungs.extract(lungs.view(scan, mask))[0, 0] == pytest.approx(
        stats.kurtosis(image[mask > 0]), rel=1e-4
    )


@pytest.mark.parametrize(
    ("recipe", "parts"),
    [
        ("kurtosis-entropy", ["Separability"]),
        ("haralick-tree", ["Clusters on the first two", "The decision tree", "Tukey-Kramer"]),
    ],
)
def test_each_recipe_learns_reports_and_survives_saving(cohort, recipe, parts, tmp_path):
    model = pleura.train(cohort, recipe)
    assert model.classes == ("normal", "pneumonia") and model.modality == "xray"
    assert model.card.figures["scan"]["balanced_accuracy"].value > 0.85
    assert all(part in pleura.Result.of(model).html for part in parts)
    model.save(tmp_path / "m.pleura")
    loaded = pleura.load_model(tmp_path / "m.pleura")
    assert list(loaded.predict_each(cohort, cache=False)) == list(model.predict_each(cohort))
    assert loaded.recipe == model.recipe


def test_the_threshold_moves_answers_in_the_report_and_in_the_model(film_manifest, tmp_path):
    cohort = pleura.load_cohort(film_manifest, merge={"none": ["normal", "viral"]})
    model = pleura.train(cohort, "kurtosis-entropy:threshold=0.9,penalty=1")
    model.save(tmp_path / "m.pleura")
    answers = pleura.load_model(tmp_path / "m.pleura").predict_each(cohort)
    for table in (
        pleura.Result.of(model).predictions,
        pd.DataFrame(a.row(model.classes) for a in answers),
    ):
        assert table["p_bacterial"].between(0.5, 0.9).any()
        assert (table["prediction"] == "bacterial").equals(table["p_bacterial"] > 0.9)


def test_a_threshold_needs_two_classes_and_a_merge_needs_real_labels(film_manifest):
    with pytest.raises(UsageError, match="two classes"):
        pleura.evaluate(film_manifest, "kurtosis-entropy:threshold=0.3")
    with pytest.raises(UsageError, match="'virus', but the labels are bacterial, normal, viral"):
        pleura.load_cohort(film_manifest, merge={"pneumonia": ["virus"]})


def test_any_recipe_can_look_at_the_lungs_alone(film):
    settings = {"lungs": "built-in", "rows": 150, "columns": 170, "margin": 0}
    recipe = make_recipe("dtcwt-lda", settings)
    (seen,) = recipe.view(pleura.Scan.from_array(film[0] / 255), film[1]).frames
    np.testing.assert_allclose(seen, film[0] / 255 * (film[1] > 0), atol=1e-6)


def test_a_film_without_lungs_is_refused_and_counted_but_stops_no_evaluation(
    run, film_manifest, tmp_path
):
    table = pd.read_csv(film_manifest)
    for column in ("path", "mask"):
        table[column] = [film_manifest.parent / name for name in table[column]]
    noise = np.random.default_rng(0).integers(256, size=(150, 170), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    table.loc[3, ["path", "mask"]] = "noise.png", ""
    table.to_csv(tmp_path / "manifest.csv", index=False)
    options = ["--recipe=haralick-tree", "--merge=ill=viral,bacterial", "--biomarkers"]
    done = run("evaluate", tmp_path, *options, "-o", tmp_path / "out")
    assert done.status == 0 and "1 of 30 scans were refused" in done.out
    refused = pd.read_csv(tmp_path / "out" / "predictions.csv").iloc[3]
    assert refused["status"] == "refused" and "lung" in refused["reason"]
    assert pd.read_csv(tmp_path / "out" / "biomarkers.csv")["kruskal_wallis"][0] < 0.001


def test_real_films_are_classified_well(shared_data):
    recipes = ["kurtosis-entropy", "haralick-tree:calibrate=false"]
    folder = shared_data / "cxr-pneumonia"
    films = pd.read_csv(folder / "manifest.csv")[::3].assign(
        path=lambda t: f"{folder}/" + t["path"]
    )
    result = pleura.evaluate(films, recipes, stress=0, folds=3, learning_curve=False)
    simple, textured = (recipe["scan"]["auc"] for recipe in result.metrics["recipes"].values())
    assert 0.5 < simple["low"] < textured["low"]
