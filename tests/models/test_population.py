import pytest
from chest_films import synthetic_film

import pleura

RECIPE = "kurtosis-entropy:side=64"


@pytest.fixture
def write_film(write_dicom):
    def write(number, **header):
        pixels = synthetic_film(number, mottled=number % 2 == 1)[0]
        return write_dicom(pixels, f"{number}.dcm", Modality="DX", PatientID=f"p{number}", **header)

    return write


@pytest.fixture
def manifest(write_film, tmp_path):
    lines = ["path,label,spo2"]
    for number in range(16):
        path = write_film(number, ViewPosition="AP", PatientAge=f"00{1 + number % 5}Y")
        lines.append(f"{path},{('normal', 'ill')[number % 2]},{99 - number % 2 * 7 - number % 3}")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    return tmp_path / "manifest.csv"


def test_a_header_that_contradicts_the_training_headers_is_refused(manifest, write_film, tmp_path):
    pleura.train(manifest, RECIPE, stress=0).save(tmp_path / "m.pleura")
    model = pleura.load_model(tmp_path / "m.pleura")
    for header in ({}, {"ViewPosition": "AP", "PatientAge": "007Y"}):
        assert model.predict(write_film(20, **header)).prediction == "normal"
    for words, header in {
        "view is lateral": {"ViewPosition": "LL"},
        "view is PA": {"ViewPosition": "PA"},
        "older than the model is for (up to 11 years)": {"PatientAge": "067Y"},
    }.items():
        answer = model.predict(write_film(20, **header))
        assert answer.status == "refused" and words in answer.reason


def test_stated_ages_and_views_take_the_place_of_the_headers(manifest, write_film):
    model = pleura.train(manifest, f"{RECIPE},ages=3-40,views=PA,AP", stress=0)
    assert model.predict(write_film(20, ViewPosition="PA", PatientAge="030Y")).prediction
    assert "younger" in model.predict(write_film(20, PatientAge="006M")).reason


def test_an_impossible_clinical_value_gets_no_answer_and_a_sick_one_does(manifest, write_film):
    model = pleura.train(pleura.load_cohort(manifest, clinical="spo2"), RECIPE, stress=0)
    for value in (950, 0.98, -99):
        answer = model.predict(write_film(21), {"spo2": value})
        assert answer.prediction is None and f"spo2 {value}" in answer.reason
    assert model.predict(write_film(21), {"spo2": 78}).prediction == "ill"
