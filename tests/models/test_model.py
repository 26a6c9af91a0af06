import subprocess
import sys
import zipfile

import numpy as np
import pytest

import pleura
from pleura.errors import PleuraError, UsageError

CLINICAL = ["gestational_age", "day_of_life", "probe"]


@pytest.fixture(scope="module")
def cohort(synthetic_manifest):
    return pleura.load_cohort(synthetic_manifest, clinical=CLINICAL)


@pytest.fixture(scope="module")
def model(cohort, quick):
    return pleura.train(cohort, "dtcwt-lda", settings=quick)


def test_a_saved_model_predicts_exactly_as_before(model, cohort, tmp_path):
    model.save(tmp_path / "m.pleura")
    loaded = pleura.load_model(tmp_path / "m.pleura")
    assert list(loaded.predict_each(cohort, cache=False)) == list(model.predict_each(cohort))
    assert (loaded.card, loaded.recipe) == (model.card, model.recipe)
    assert loaded.to_bytes() == model.to_bytes()
    with pytest.raises(PleuraError, match="already exists"):
        model.save(tmp_path / "m.pleura")


def test_a_model_file_holds_no_path_patient_or_pickle(model, cohort, tmp_path):
    model.save(tmp_path / "m.pleura")
    with zipfile.ZipFile(tmp_path / "m.pleura") as archive:
        assert all(name.endswith((".json", ".npy")) for name in archive.namelist())
        content = b"".join(map(archive.read, archive.namelist()))
    private = [text for e in cohort for text in (e.subject, e.path.name, e.path.parent.name)]
    assert not any(text.encode() in content for text in private)


def test_one_scan_gets_the_same_answer_by_every_route(model, cohort):
    entry, expected = cohort.entries[0], next(model.predict_each(cohort))
    for scan in (entry.path, pleura.read(entry.path)):
        assert model.predict(scan, entry.clinical).probabilities == expected.probabilities
    assert sum(expected.probabilities.values()) == pytest.approx(1)


def test_clinical_values_are_typed_and_derived_as_in_a_manifest(model, cohort):
    path = cohort.entries[0].path
    stated = model.predict(path, {"gestational_age": 30, "day_of_life": 14, "probe": "linear"})
    derived = model.predict(path, {"GA": "30+0", "CGA": "32w0d", "Probe": "Linear"})
    assert stated == derived


def test_missing_clinical_values_are_never_filled_in_silence(model, cohort):
    path = cohort.entries[0].path
    with pytest.raises(UsageError, match="gestational_age, day_of_life, probe"):
        model.predict(path)
    with pytest.raises(UsageError, match="manifest"):
        model.predict_each(path)
    answer = model.predict(path, {"ga": None, "dol": 3, "probe": "phased"})
    assert answer.status == "ok" and answer.reason.endswith("gestational_age, probe")
    wrong = model.predict(path, {"ga": "32+9", "dol": 3, "probe": "linear"})
    assert (wrong.status, wrong.prediction, wrong.probabilities) == ("error", None, {})


def test_a_blank_picture_is_refused(small_model):
    answer = pleura.load_model(small_model).predict(pleura.Scan.from_array(np.zeros((80, 80))))
    assert (answer.status, answer.prediction) == ("refused", None)


def test_predicting_loads_none_of_the_libraries_that_only_training_needs(small_model, cohort):
    script = (
        "import sys, pleura\n"
        "assert pleura.load_model(sys.argv[1]).predict(sys.argv[2]).status == 'ok'\n"
        "print(*{'sklearn', 'pandas', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, small_model, cohort.entries[0].path]
    assert subprocess.check_output(command, text=True).strip() == ""
