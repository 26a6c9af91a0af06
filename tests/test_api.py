import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pleura
from pleura.errors import CohortError
from pleura.recipes.dtcwt_lda import DtcwtLda

AGES = ["gestational_age", "corrected_age", "day_of_life"]


@pytest.fixture
def evaluate(synthetic_manifest, quick):
    def evaluate(data=synthetic_manifest, recipe="dtcwt-lda", **options):
        return pleura.evaluate(data, recipe, settings=quick, progress=False, **options)

    return evaluate


@pytest.mark.parametrize(
    ("scheme", "folds", "scans"),
    [
        (None, 5, 36),
        ("leave-one-patient-out", 18, 36),
        ("leave-one-source-out", 3, 36),
        ("holdout", 1, 18),
    ],
)
def test_each_scheme_learns_and_keeps_patients_whole(evaluate, scheme, folds, scans):
    result = evaluate(cv=scheme)
    table = result.predictions
    assert (table["fold"].nunique(), len(table)) == (folds, scans)
    assert table.groupby("subject")["fold"].nunique().max() == 1
    counts = [result.metrics[level]["count"] for level in ("frame", "scan", "subject")]
    assert counts == [3 * scans, scans, scans // 2]
    assert result.metrics["scan"]["auc"]["value"] > 0.7
    assert (
        result.metrics["scan"]["accuracy"]["value"]
        == (table["prediction"] == table["label"]).mean()
    )


def shuffled(seed):
    def shuffle(table):
        labels = table.groupby("subject")["label"].first()
        labels[:] = np.random.default_rng(seed).permutation(labels)
        return table.assign(label=table["subject"].map(labels))

    return shuffle


def test_labels_shuffled_by_patient_score_at_chance(evaluate, edit_manifest):
    results = [evaluate(edit_manifest(shuffled(seed))).metrics["scan"] for seed in range(12)]
    assert np.mean([result["balanced_accuracy"]["value"] for result in results]) == pytest.approx(
        1 / 3, abs=0.08
    )
    assert np.mean([result["auc"]["value"] for result in results]) == pytest.approx(0.5, abs=0.08)


def test_leaving_images_out_flatters_and_never_stands_alone(evaluate, edit_manifest):
    manifest = edit_manifest(shuffled(0))
    result = evaluate(manifest, cv="leave-one-image-out")
    honest = evaluate(manifest, cv="leave-one-patient-out").metrics["frame"]
    assert result.metrics["frame"] == honest
    flattered = result.metrics["split_by_image"]["frame"]
    assert flattered["accuracy"]["value"] > honest["accuracy"]["value"] + 0.15
    assert "On new patients it is" in repr(result) and "On new patients it is" in result.html


def test_a_patients_own_labels_and_values_never_reach_the_fold_that_tests_them(
    evaluate, edit_manifest
):
    def answers(change):
        cohort = pleura.load_cohort(edit_manifest(change), clinical=AGES)
        table = evaluate(
            cohort, "dtcwt-lda:features=auto,max_features=6", cv="leave-one-patient-out"
        ).predictions
        return table.filter(like="p_").iloc[0].tolist()

    def tamper(table):
        table.loc[table["subject"] == table["subject"][0], "label"] = table["label"].iloc[-1]
        table.loc[1, AGES] = table.loc[len(table) - 1, AGES]
        return table

    assert answers(tamper) == answers(lambda table: table)


def test_the_same_seed_gives_the_same_result_for_any_jobs(evaluate):
    one, many = (evaluate(jobs=jobs, seed=3, cache=False) for jobs in (1, 4))
    assert one.metrics == many.metrics
    pd.testing.assert_frame_equal(one.predictions, many.predictions, check_exact=True)
    assert evaluate(seed=4).metrics["frame"] != one.metrics["frame"]


def test_recipes_and_the_clinical_baseline_are_compared_on_the_same_folds(
    evaluate, synthetic_manifest
):
    cohort = pleura.load_cohort(synthetic_manifest, clinical=AGES)
    result = evaluate(cohort, ["dtcwt-lda", "dtcwt-lda:features=1"])
    assert result.predictions.groupby("path")["fold"].nunique().max() == 1
    first, second = (
        recipe["scan"]["auc"]["value"] for recipe in result.metrics["recipes"].values()
    )
    baseline = result.metrics["clinical_only"]["scan"]["auc"]["value"]
    gaps = [difference["scan"]["auc"]["value"] for difference in result.metrics["differences"]]
    assert gaps == pytest.approx([first - second, first - baseline, second - baseline])


def half(remainder):
    return lambda table: table[table["subject"].str[-3:].astype(int) % 2 == remainder]


def test_an_external_test_set_is_scored_by_the_model_that_is_saved(edit_manifest, quick):
    train, test = edit_manifest(half(0)), edit_manifest(half(1), "test.csv")
    model = pleura.train(train, "dtcwt-lda", settings=quick, test=test)
    table = pleura.Result.of(model).predictions
    assert table["path"].tolist() == pd.read_csv(test)["path"].tolist()
    assert table["p_rds"].tolist() == pytest.approx(
        [answer.probabilities["rds"] for answer in model.predict_each(test)]
    )
    assert sum(count.patients for count in model.card.training.values()) == 9


def test_an_external_test_set_may_not_hold_a_copy_of_a_training_scan(
    evaluate, edit_manifest, tmp_path
):
    train = edit_manifest(half(0))

    def with_copy(table):
        table = half(1)(table).reset_index(drop=True)
        table.loc[0, "path"] = str(
            shutil.copy(pd.read_csv(train)["path"][0], tmp_path / "copy.mp4")
        )
        return table

    with pytest.raises(CohortError, match=r"row 2 \(.*copy.mp4"):
        evaluate(train, test=edit_manifest(with_copy, "test.csv"))


def test_data_without_patient_ids_is_refused_with_the_ways_to_give_them(evaluate, edit_manifest):
    with pytest.raises(
        CohortError, match=r"(?s)'subject' column.*--subject-pattern.*--each-file-a"
    ):
        evaluate(edit_manifest(lambda table: table.drop(columns="subject")))


def test_a_class_with_too_few_patients_gets_a_message_not_a_number(evaluate, edit_manifest):
    def rare(table):
        return table.assign(label=table["label"].mask(table.index < 2, "rare"))

    result = evaluate(edit_manifest(rare))
    by_class = result.metrics["scan"]["by_class"]
    assert list(by_class.pop("rare")) == ["message"]
    sensitivities = [figures["sensitivity"]["value"] for figures in by_class.values()]
    assert result.metrics["scan"]["balanced_accuracy"]["value"] == pytest.approx(
        np.mean(sensitivities)
    )
    assert "The class rare has too few patients" in repr(result)


def test_labels_that_differ_within_every_patient_leave_no_figure_by_patient(
    evaluate, edit_manifest
):
    result = evaluate(edit_manifest(lambda table: table.assign(label=["a", "b"] * 18)))
    assert result.metrics["subject"]["accuracy"]["value"] is None
    assert "Too few patients for a metric" in result.html


@pytest.fixture
def spoiled(edit_manifest, tmp_path):
    """One file does not open, one does not decode, and one is blank."""
    noise = np.random.default_rng(0).integers(256, size=(90, 90), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:3000])
    Image.fromarray(noise * 0).save(tmp_path / "blank.png")
    (tmp_path / "text.mp4").write_text("not a clip")

    def spoil(names):
        def change(table):
            table.loc[[4, 15, 30][: len(names)], "path"] = names
            return table

        return edit_manifest(change)

    return spoil


def test_one_bad_file_ends_the_measuring_and_all_are_named(evaluate, spoiled, monkeypatch):
    measured, original = [], DtcwtLda.extract
    monkeypatch.setattr(DtcwtLda, "extract", lambda *given: measured.append(1) or original(*given))
    with pytest.raises(CohortError, match=r"(?s)--skip-bad.*row 6 .*cut.*text.mp4.*blank.png"):
        evaluate(spoiled(["cut.png", "text.mp4", "blank.png"]), cache=False, jobs=1)
    assert len(measured) < 15


def test_files_that_fail_only_when_decoded_are_named_together(evaluate, spoiled):
    with pytest.raises(CohortError, match=r"(?s)cut.png.*blank.png"):
        evaluate(spoiled(["cut.png", "blank.png"]))


def test_bad_files_are_dropped_only_on_request_and_then_listed(evaluate, spoiled):
    result = evaluate(spoiled(["cut.png", "gone.mp4", "blank.png"]), skip_bad=True)
    assert result.metrics["scan"]["count"] == 33
    status = result.predictions["status"]
    assert status[result.predictions["prediction"].isna()].to_dict() == {
        4: "error",
        15: "error",
        30: "refused",
    }
    assert "gone.mp4" in result.private_html and "row 17" in result.html


def test_features_are_the_same_in_many_batches(spoiled, quick, monkeypatch):
    data = spoiled(["cut.png"])
    whole = pleura.extract_features(data, "dtcwt-lda", settings=quick)
    monkeypatch.setattr("pleura.reports.feature_table._ROWS_OF_OVERHEAD", 1)
    assert pleura.extract_features(data, "dtcwt-lda", settings=quick).equals(whole)


def test_features_come_as_a_table_with_a_row_a_frame(synthetic_manifest, quick):
    table = pleura.extract_features(synthetic_manifest, "dtcwt-lda", settings=quick)
    recipe = DtcwtLda(**quick)
    first = recipe.view(pleura.read(synthetic_manifest.parent / table["path"][0]))
    assert len(table) == 108 and table["frame"][:3].tolist() == first.numbers
    assert np.array_equal(table[list(recipe.feature_names())][:3], recipe.extract(first))


def test_copies_with_two_labels_and_a_class_with_its_own_source_are_told(evaluate, edit_manifest):
    def confound(table):
        copy = shutil.copy(table["path"][0], edit_manifest(lambda same: same).with_name("copy.mp4"))
        table.loc[(table["label"] != table["label"][0]).idxmax(), "path"] = str(copy)
        return table.assign(source=np.where(table["label"] == "rds", "there", "here"))

    told = " ".join(evaluate(edit_manifest(confound)).metrics["cautions"])
    assert "Some copies have different labels" in told and "rds shares no source" in told
