import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import pleura

COLUMNS = [
    "path",
    "subject",
    "prediction",
    "p_consolidation",
    "p_normal",
    "p_rds",
    "status",
    "reason",
]


@pytest.fixture
def options(quick):
    settings = [part for key, value in quick.items() for part in ("--set", f"{key}={value}")]
    return ["--recipe", "dtcwt-lda", *settings]


@pytest.fixture
def clip(synthetic_manifest):
    return min(synthetic_manifest.parent.rglob("*.mp4"))


def test_evaluate_writes_its_three_files_and_keeps_them(run, synthetic_manifest, options, tmp_path):
    command = ["evaluate", synthetic_manifest.parent, *options, "-o", tmp_path / "out"]
    done = run(*command)
    assert done.status == 0 and done.out.startswith("On 18 patients")
    files = {file.name: file.read_bytes() for file in (tmp_path / "out").glob("*.*")}
    assert set(files) == {"report.html", "private.html", "predictions.csv", "metrics.json"}
    metrics = json.loads(files["metrics.json"])
    for level in ("frame", "scan", "subject"):
        for name in ("accuracy", "balanced_accuracy", "auc"):
            assert list(metrics[level][name]) == ["value", "low", "high"]
    assert list(pd.read_csv(tmp_path / "out" / "predictions.csv"))[:8] == COLUMNS

    again = run(*command, "--seed", 1)
    assert again.status == 1 and "--force" in again.err and "Measuring" not in again.err
    assert (tmp_path / "out" / "metrics.json").read_bytes() == files["metrics.json"]
    assert json.loads(run(*command, "--force", "--json").out) == metrics


def test_train_then_predict_with_clinical_values(run, synthetic_manifest, options, clip, tmp_path):
    model = tmp_path / "m.pleura"
    assert (
        run("train", synthetic_manifest, *options, "--clinical", "ga,dol", "-o", model).status == 0
    )
    assert "ga, dol alone" in (tmp_path / "m.html").read_text()
    table = pd.read_csv(io.StringIO(run("predict", model, synthetic_manifest).out))
    truth = pd.read_csv(synthetic_manifest)
    assert list(table) == COLUMNS
    assert table[["path", "subject"]].equals(truth[["path", "subject"]])
    assert (table["prediction"] == truth["label"]).mean() > 0.7
    bare = run("predict", model, clip)
    assert bare.status == 2 and "needs the clinical values ga, dol" in bare.err


def test_predict_gives_a_bad_file_an_error_row_and_goes_on(run, small_model, clip, tmp_path):
    (tmp_path / "bad.mp4").write_text("not a clip")
    done = run("predict", small_model, tmp_path / "bad.mp4", clip, "gone.png", "--json")
    rows = [json.loads(line) for line in done.out.splitlines()]
    assert done.status == 1 and [row["status"] for row in rows] == ["error", "ok", "error"]
    assert all(list(row) == COLUMNS for row in rows)
    assert rows[0]["prediction"] is rows[0]["p_rds"] is None and rows[0]["reason"]
    assert rows[1]["p_rds"] == pleura.load_model(small_model).predict(clip).probabilities["rds"]


def test_predict_and_explain_say_whom_the_model_is_for(run, small_model, clip, tmp_path):
    model = pleura.load_model(small_model)
    card = model.card.model_copy(update={"about": "Newborns. Not adults. Our credit."})
    replace(model, card=card).save(file := tmp_path / "m.pleura")
    for command, *output in (["predict"], ["explain", "-o", tmp_path / "why.png"]):
        done = run(command, file, clip, *output)
        assert done.status == 0 and "About the model: Newborns. Not adults.\n" in done.err
        assert "Newborns" not in done.out
    assert "grades are not validated" in done.out
    assert "About the model" not in run("predict", small_model, clip).err


def test_a_written_table_is_told_with_its_statuses(run, small_model, clip, tmp_path):
    done = run("predict", small_model, clip, "gone.png", "-o", tmp_path / "p.csv")
    assert "p.csv: 1 ok, 1 error\ngone.png: error" in done.err and not done.out


def test_predict_never_reads_a_label(run, small_model, edit_manifest):
    clean = run("predict", small_model, edit_manifest(lambda table: table))
    muddled = edit_manifest(lambda table: table.drop(columns="label").assign(dx="?", diagnosis="x"))
    assert run("predict", small_model, muddled).out == clean.out


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_features_of_good_and_bad_files(run, options, clip, tmp_path, suffix):
    output = tmp_path / f"features.{suffix}"
    done = run("features", "gone.png", clip, *options, "-o", output)
    table = getattr(pd, f"read_{suffix}")(output)
    assert done.status == 1 and "gone.png" in done.err
    assert table["status"].tolist() == ["error", "ok", "ok", "ok"]
    assert table.filter(like="level").notna().sum(axis=1).tolist() == [0, 2492, 2492, 2492]


def test_cells_that_start_like_formulas_stay_text(run, small_model, options, clip, tmp_path):
    shutil.copy(clip, tmp_path / "=1+1.mp4")
    (tmp_path / "manifest.csv").write_text("path,subject\n=1+1.mp4,@SUM(A1)\n")
    run("predict", small_model, tmp_path, "-o", tmp_path / "p.csv")
    run("features", tmp_path, *options, "-o", tmp_path / "f.csv")
    for name in ("p.csv", "f.csv"):
        first = pd.read_csv(tmp_path / name).iloc[0]
        assert (first["path"], first["subject"], first["status"]) == (
            "'=1+1.mp4",
            "'@SUM(A1)",
            "ok",
        )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_of_odd_bytes_is_shown_harmlessly(run, small_model, clip, tmp_path):
    shutil.copy(clip, tmp_path / os.fsdecode(b"\x1b[2J\xff.mp4"))
    done = run("predict", small_model, tmp_path)
    assert done.status == 0 and "?[2J\\udcff.mp4" in done.out


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        (["--cv", "random"], 2, "leave-one-patient-out"),
        (["--recipe", "magic"], 2, "'magic' is not installed"),
        (["--set", "depth=3"], 2, "no setting 'depth'"),
        (["--jobs", "0"], 2, "--jobs"),
        (["--folds", "1"], 2, "--folds"),
        (["--positive", "rds"], 2, "one of two classes"),
        (["--subject-pattern", "("], 2, "not a regular expression"),
        (["--holdout", "0.5"], 2, "belongs to --cv holdout"),
        (["--repeats=2", "--cv=leave-one-patient-out"], 2, "draws new splits"),
        (["--colour"], 2, "No such option"),
        (["--label", "outcome"], 1, "no column 'outcome'"),
        (["--test", "gone.csv"], 1, "gone.csv: no such file"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(
    run, synthetic_manifest, tmp_path, extra, status, message
):
    done = run("evaluate", synthetic_manifest, *extra, "-o", tmp_path / "out")
    assert (done.status, done.out) == (status, "") and message in done.err
    assert not (tmp_path / "out").exists()


def test_evaluate_writes_into_the_current_folder(
    run, synthetic_manifest, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert run("evaluate", synthetic_manifest, *options, "-o", ".").status == 0
    assert (tmp_path / "report.html").exists()


def test_recipes_lists_settings_as_they_are_typed(run):
    assert "priors=equal" in run("recipes").out
    listed = {
        row["name"]: row for row in map(json.loads, run("recipes", "--json").out.splitlines())
    }
    assert listed["dtcwt-lda"]["settings"]["frames"] == 5


def test_the_demo_leaves_a_report_and_a_model_that_works(run, tmp_path, small_demo):
    done = run("demo", "-o", tmp_path)
    assert done.status == 0 and "synthetic" in (tmp_path / "report.html").read_text()
    assert "For 2 clips of new synthetic patients" in done.out and "png: refused" in done.out
    *serve, model = done.out.splitlines()[-1].split()
    assert serve == ["pleura", "serve"] and pleura.load_model(model).recipe.name == "auto"
    assert run("demo", "-o", tmp_path).status == 1


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pleura", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in done.stdout
    assert "numpy" not in done.stderr and "pydantic" not in done.stderr


def test_inspect_loads_no_library_for_learning(film_manifest):
    film = film_manifest.parent / "0.png"
    command = [sys.executable, "-X", "importtime", "-m", "pleura", "inspect", film]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "170" in done.stdout
    assert "sklearn" not in done.stderr and "scipy" not in done.stderr


def test_a_file_with_a_semicolon_in_its_name_is_named_in_its_error(run, small_model, tmp_path):
    (scan := tmp_path / "left;right.png").write_text("no picture")
    assert "left;right.png: error" in run("predict", small_model, scan).err
