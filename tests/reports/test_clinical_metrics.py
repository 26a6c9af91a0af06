"""Each figure against scikit-learn or statsmodels, from the table of predictions alone."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn import metrics as oracle
from sklearn.neighbors import KNeighborsClassifier
from statsmodels.stats.proportion import proportion_confint

import pleura
from pleura.adaptation import AFTER, BEFORE
from pleura.evaluation.bootstrap import two_by_two_draws
from pleura.evaluation.subgroups import subgroups
from pleura.reports import wording


def rows_of(result, clinic):
    rows = result.predictions.merge(pd.read_csv(clinic), on="path", suffixes=("", "_listed"))
    return rows[rows["recipe"] == rows["recipe"][0]]


def one_against_rest(reports, clinic, kind, name):
    """The figures for one class or finding, with its truth, answers, probabilities and patients."""
    rows, found = rows_of(reports[kind], clinic), reports[kind].metrics
    found = next(iter(found["recipes"].values())) if "recipes" in found else found
    if kind == "findings":
        rows, found = rows.dropna(subset=f"label_{name}"), found["findings"][name]
        truth, said = rows[f"label_{name}"] == 1, rows["prediction"].str.contains(name)
    else:
        truth, said = rows["label"] == name, rows["prediction"] == name
    columns = truth, said, rows[f"p_{name}"], pd.factorize(rows["subject"])[0]
    return found["diagnostic"][name], *map(np.asarray, columns)


each_target = pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("two classes", "pneumonia"),
        ("validation", "pneumonia"),
        ("awkward", "normal"),
        ("findings", "mass"),
    ],
)


@each_target
def test_predictive_values_ratios_and_brier_score(reports, clinic, kind, name):
    found, truth, said, chances, _ = one_against_rest(reports, clinic, kind, name)
    ratios = oracle.class_likelihood_ratios(truth, said)
    expected = {
        "ppv": oracle.precision_score(truth, said),
        "npv": oracle.precision_score(~truth, ~said),
        "lr_positive": ratios[0],
        "lr_negative": ratios[1],
        "brier": oracle.brier_score_loss(truth, chances),
    }
    for metric, value in expected.items():
        assert found[metric]["value"] == pytest.approx(value)
        assert found[metric]["low"] <= value + 1e-12 < found[metric]["high"]
    assert found["average_precision"] == oracle.average_precision_score(truth, chances)


@each_target
def test_calibration_slope_and_intercept(reports, clinic, kind, name):
    found, truth, _, chances, patients = one_against_rest(reports, clinic, kind, name)
    family, logits = sm.families.Binomial(), logit(chances)
    models = {
        "calibration_slope": sm.GLM(truth, sm.add_constant(logits), family),
        "calibration_intercept": sm.GLM(truth, np.ones(len(truth)), family, offset=logits),
    }
    for metric, model in models.items():
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": patients, "use_correction": False})
        expected = [fit.params[-1], *fit.conf_int()[-1]]
        assert list(found[metric].values()) == pytest.approx(expected, abs=1e-5)


@each_target
def test_each_operating_point_is_the_best_that_meets_its_aim(reports, clinic, kind, name):
    found, truth, _, chances, _ = one_against_rest(reports, clinic, kind, name)
    alarms, hits, _ = oracle.roc_curve(truth, chances, drop_intermediate=False)
    curve = {"sensitivity": hits, "specificity": 1 - alarms}
    assert len(found["operating_points"]) == 6
    for point in found["operating_points"]:
        said, (aimed, aim) = chances > point["threshold"], point["aim"].split()
        assert point["sensitivity"]["value"] == pytest.approx(oracle.recall_score(truth, said))
        assert point["specificity"]["value"] == pytest.approx(oracle.recall_score(~truth, ~said))
        (other,) = curve.keys() - {aimed}
        assert point[aimed]["value"] >= float(aim) - 1e-9
        best = curve[other][curve[aimed] >= float(aim) - 1e-9].max()
        assert point[other]["value"] == pytest.approx(best)


def test_figures_at_a_prevalence_are_those_of_reweighted_scans(reports, clinic):
    found, truth, said, chances, _ = one_against_rest(reports, clinic, "two classes", "pneumonia")
    weights = np.where(truth, 0.05 / truth.mean(), 0.95 / (~truth).mean())
    for metric, side in (("ppv", True), ("npv", False)):
        value = oracle.precision_score(truth, said, pos_label=side, sample_weight=weights)
        ours = found[f"{metric}_at_prevalence"]
        assert ours["low"] < ours["value"] == pytest.approx(value) and value < ours["high"]
    (diagnostic,) = reports["two classes"].evaluation.results[0].questions[0].diagnostics
    assert diagnostic.at_prevalence(chances, truth.mean()).mean() == pytest.approx(truth.mean())
    here, rarer = (diagnostic.at_prevalence(chances, one) for one in (truth.mean(), 0.05))
    assert rarer == pytest.approx(expit(logit(here) + np.log(weights.min() / weights.max())))
    for threshold in (0.1, 0.4):
        _, alarms, _, hits = oracle.confusion_matrix(
            truth, chances > threshold, normalize="all"
        ).flat
        benefit = hits - alarms * threshold / (1 - threshold)
        assert diagnostic.net_benefit(np.array([threshold])) == pytest.approx([benefit])


def test_intervals_are_clopper_pearsons_and_draw_whole_patients():
    cases, called, patients = (
        np.arange(60) < 30,
        np.arange(60) % 5 < np.repeat([4, 1], 30),
        np.arange(60),
    )
    (once,) = two_by_two_draws(cases, [called], patients, seed=0)
    (often,) = two_by_two_draws(cases.repeat(9), [called.repeat(9)], patients.repeat(9), seed=0)
    for draws in (once["npv"], often["npv"]):
        ends = draws.estimate.low, draws.estimate.high
        assert ends == pytest.approx(proportion_confint(24, 30, method="beta"), abs=0.015)


def test_subgroups_and_folds(reports, clinic):
    rows, found = rows_of(reports["two classes"], clinic), reports["two classes"].metrics
    bands = found["subgroups"]["age"]
    low, _, _, high = list(bands)[1].split()
    parts = {
        ("age", f"{low} to under {high}"): rows[
            rows["age"].between(float(low), float(high), "left")
        ],
        ("age", f"{high} or more"): rows[rows["age"] >= float(high)],
        ("sex", "f"): rows[rows["sex"] == "F"],
        ("test fold", "Fold 2"): rows[rows["fold"] == 2],
    }
    for (column, name), own in parts.items():
        ours, ill = found["subgroups"][column][name], own["label"] == "pneumonia"
        assert ours["auc"]["value"] == pytest.approx(oracle.roc_auc_score(ill, own["p_pneumonia"]))
        found_share = oracle.recall_score(ill, own["prediction"] == "pneumonia")
        assert ours["sensitivity"]["value"] == pytest.approx(found_share)
    own = rows_of(reports["score"], clinic).query(f"age < {low}")
    ours = reports["score"].metrics["subgroups"]["age"][f"under {low}"]["spearman"]["value"]
    assert ours == pytest.approx(spearmanr(own["label"], own["prediction"]).statistic)


def test_a_subgroup_of_one_class_still_has_its_specificity(study_of, clinic):
    result = study_of(by="effusion")
    well = rows_of(result, clinic).query("effusion == 0")
    found = result.metrics["subgroups"]["effusion"]["0"]
    assert set(found) == {"accuracy", "specificity"}
    assert found["specificity"]["value"] == pytest.approx((well["prediction"] == "normal").mean())


@pytest.mark.parametrize(
    "values", [[f"site {n % 130}" for n in range(300)], [1.5 * n or None for n in range(300)]]
)
def test_subgroups_add_up(values):
    groups = subgroups(values, np.arange(300))
    assert sorted(np.concatenate(list(groups.values()))) == list(range(300))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "agee"}, "agee"),
        ({"by": "subject"}, "ids and paths"),
        ({"by": "path"}, "ids and paths"),
        ({"prevalence": 0.1, "columns": {"score": "grade"}}, "A score has no cases"),
    ],
)
def test_a_wrong_option_is_told_before_any_scan_is_read(study_of, monkeypatch, options, words):
    monkeypatch.delattr("pleura.experiment.extract_cohort")
    with pytest.raises(pleura.PleuraError, match=words):
        study_of(**options)


def test_a_wrong_column_is_told_before_a_validation(screening, clinic, monkeypatch):
    monkeypatch.delattr("pleura.validation.extract_cohort")
    with pytest.raises(pleura.PleuraError, match="agee"):
        pleura.validate(screening, clinic, by="agee")


def test_the_learning_curve_ends_at_the_uncalibrated_result(reports, study_of):
    curve = reports["two classes"].metrics["learning_curve"]
    plain = study_of(settings={"calibrate": False}, learning_curve=False).metrics
    assert curve["patients"] == [21, 43, 64] and "learning_curve" not in plain
    assert curve["estimates"][-1] == pytest.approx(plain["scan"]["auc"])
    assert curve["estimates"][0] != curve["estimates"][-1]
    assert "learning_curve" not in reports["validation"].metrics


def test_an_estimator_that_needs_more_patients_still_gets_its_report(study_of):
    result = study_of(estimator=KNeighborsClassifier(60), learning_curve=True)
    assert "There is no learning curve" in result.html


def test_two_classes_lead_with_sensitivity_and_what_undermines_it(reports):
    result = reports["two classes"]
    headline = wording.headline(result.evaluation, result.evaluation.results[0])
    assert f"sensitivity of {result.metrics['scan']['sensitivity']['value']:.0%}" in headline
    assert "than chance" not in headline and "undermines this result (picture outside" in headline


def test_a_validation_opens_with_its_verdict_and_speaks_of_no_folds(reports):
    page = reports["validation"].html.partition("<body>")[2]
    order = [
        "holds on these patients",
        "audit undermines",
        "On its card",
        "worse than reader",
        "Contents",
    ]
    assert sorted(order, key=page.index) == order
    assert "fold" not in re.sub("base64,[^>]+", "", page.partition('id="settings"')[0]).lower()
    assert "no weight, calibration or threshold was fitted" in page


def test_an_adaptation_is_worded_as_one(reports, screening):
    after = replace(screening.evaluation.results[0], title=AFTER)
    before = replace(reports["validation"].evaluation.results[0], title=BEFORE)
    study = replace(
        screening.evaluation, results=[after, before], saved=screening, notes=["A note."]
    )
    result = pleura.Result(study)
    assert "before and after adapting</h1>" in result.html and "was updated by" in result.html
    assert "patients, the model before adapting had" in repr(result)
    assert result.html.index("A note.") < result.html.index("Contents")
    assert "A note." in repr(result) and result.metrics["notes"] == ["A note."]


def test_every_plot_and_table_is_saved_and_none_names_a_patient(reports, clinic, tmp_path):
    result = reports["two classes"]
    reports["awkward"].save(tmp_path)
    (tmp_path / "tables" / "mine.csv").write_text("kept")
    result.save(tmp_path, force=True)
    files = {f"{file.parent.name}/{file.name}": file for file in tmp_path.glob("*/*")}
    assert files.pop("tables/mine.csv") and all(f'"{name}"' in result.html for name in files)
    assert len(list(tmp_path.glob("plots/*.svg"))) == result.html.count("<img") > 5
    shared = [result.html, json.dumps(result.metrics), *(one.read_text() for one in files.values())]
    assert not any(word in "".join(shared).lower() for word in ("quixley", "mrn-0", "s1.png"))

    metrics = pd.read_csv(files["tables/metrics.csv"])
    assert metrics["AUC (low)"][0] == pytest.approx(result.metrics["scan"]["auc"]["low"])
    assert [name.split()[1] for name in metrics.iloc[:, 0]] == ["scan", "patient"]
    right = pd.read_csv(files["tables/by-source-right.csv"])
    assert len(right) == 40 and right["All (of)"].sum() == 160
    ages = pd.read_csv(clinic).drop_duplicates("subject")["age"]
    participants = pd.read_csv(files["tables/participants.csv"], index_col=0)["All"]
    assert participants["age, mean (SD)"] == f"{ages.mean():.1f} ({ages.std():.1f})"
    assert participants["sex: f"] == "39 (49%)"


@pytest.mark.parametrize(("beside", "shown"), [("Weight", True), ("Width", False)])
def test_a_pictures_height_is_not_given_as_the_patients(clinic, beside, shown):
    listing = pd.read_csv(clinic).head(40)
    listing["path"] = [str(clinic.parent / path) for path in listing["path"]]
    listing["Height"] = listing[beside] = 150 + np.arange(40)
    result = pleura.evaluate(listing, recipe="kurtosis-entropy")
    assert ("Height, mean (SD)" in result.html) == shown


def test_a_table_in_the_way_stops_the_whole_save(reports, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "flow.csv").write_text("mine")
    with pytest.raises(pleura.PleuraError, match="already exists"):
        reports["score"].save(tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


def test_leaving_sources_out_names_rows_by_source(study_of):
    page = study_of(cv="leave-one-source-out", settings={"calibrate": False}).html
    assert page.count("synthetic-39") == 2 and "Fold " not in page


def test_the_report_gives_each_finding_of_the_audit_its_verdict(reports, tmp_path):
    reports["findings"].save(tmp_path)
    table = pd.read_csv(tmp_path / "tables" / "audit.csv")
    told = [(one["text"], one["verdict"]) for one in reports["findings"].metrics["audit"]]
    assert list(zip(table["Finding"], table["Undermines"], strict=True)) == told


def test_repeated_holdouts_survive_a_finding_that_some_splits_barely_test(clinic):
    table = pd.read_csv(clinic)
    patient = table.index // 2
    table["path"] = [str(clinic.parent / name) for name in table["path"]]
    table["rare"] = (patient % 8 == 1).astype(int)
    table["seldom_known"] = [number % 2 if number < 4 else None for number in patient]
    cohort = pleura.load_cohort(table, findings="effusion,rare,seldom_known")
    recipe = "kurtosis-entropy:lungs=none,refuse_unfamiliar=false,calibrate=false"
    options = {"modality": "xray", "stress": 0, "jobs": 1, "learning_curve": False}
    result = pleura.evaluate(cohort, recipe, cv="holdout", repeats=3, seed=4, **options)
    common, rare, seldom = result.evaluation.results[0].questions
    assert len(seldom.runs) == 1
    assert "the mean of 3 runs" in wording.repeated_runs(common)
    assert "the mean of 2 runs" in wording.repeated_runs(rare)
    assert wording.repeated_runs(seldom).startswith("Too few runs")
