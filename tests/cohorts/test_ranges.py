import numpy as np
import pytest

from pleura import load_cohort
from pleura.cohorts.ranges import ClinicalRanges, inliers
from pleura.errors import CohortError

COLUMNS = {
    "spo2": np.linspace(88, 100, 24).round(),
    "temp": np.linspace(36.2, 39.7, 24).round(1),
    "age": np.linspace(23, 87, 24).round(),
    "crp": np.geomspace(1.3, 110, 24).round(1),
    "base_excess": np.linspace(-6, 4, 24).round(1),
    "fio2": np.linspace(21, 80, 24).round(),
    "grams": np.linspace(1200, 4100, 24).round(),
}
WRONG = {
    "spo2": [950, 0.98, -99, 9.8, 0, 120],
    "temp": [379, 98.2, 3.79, 99],
    "age": [-60, -1, 600, 999],
    "crp": [-99, 999],
    "base_excess": [-99],
    "fio2": [0.4],
    "grams": [2.5, 9999],
}
SICK = {
    "spo2": [78, 55],
    "temp": [31, 42.5],
    "age": [16, 99, 104],
    "crp": [0, 420],
    "base_excess": [-25, -9],
    "fio2": [100],
    "grams": [999, 480],
}


def fitted(name, values):
    return ClinicalRanges.fit([{name: float(value)} for value in values], {name: "number"})


@pytest.mark.parametrize("name", COLUMNS)
def test_slips_are_named_and_sick_patients_are_not(name):
    column = COLUMNS[name]
    older = ClinicalRanges.from_moments({name: (column.mean(), column.std())})
    for ranges in (fitted(name, column), older):
        assert all(
            f"{name} {value:g} is far" in ranges.problem({name: value}) for value in WRONG[name]
        )
        assert not any(ranges.problem({name: value}) for value in [*SICK[name], *column, None])


@pytest.mark.parametrize("name", COLUMNS)
def test_a_slip_in_training_does_not_widen_the_range(name):
    for value in WRONG[name]:
        assert fitted(name, [*COLUMNS[name], value]) == fitted(name, COLUMNS[name])


def test_the_range_is_rounded_and_is_plain_data():
    ranges = fitted("age", COLUMNS["age"])
    assert ranges.problem({"age": -60.0}).endswith("about 20 to 90")
    assert ClinicalRanges.model_validate_json(ranges.model_dump_json()) == ranges


def test_a_third_of_a_column_in_fahrenheit_is_found():
    assert inliers("temp", [*COLUMNS["temp"], *np.linspace(97, 103, 12)])[-1] == 39.7


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dol", [0, 1, 2, 3, 1, 2, 60]),
        ("smoker", [0] * 30 + [1]),
        ("pack_years", [0, 0, 15, 20, 25, 30, 40, 45, 60]),
        ("fio2", [21] * 20 + [25, 30, 40, 100]),
    ],
)
def test_real_gaps_are_kept(name, values):
    assert inliers(name, values) == sorted(set(values))


def test_training_names_outliers_and_codes_by_row_and_column(tmp_path):
    def load(last, clinical):
        rows = [f"{n}.png,x,p{n},{value}" for n, value in enumerate([*COLUMNS["crp"], *last])]
        (tmp_path / "manifest.csv").write_text("\n".join(["path,label,subject,crp", *rows]))
        return load_cohort(tmp_path, clinical=clinical, allow_missing_files=True)

    with pytest.raises(CohortError, match=r"(?s)row 26.*crp 4000 is far.*row 27.*crp -99 looks"):
        load([4000, -99], "crp")
    assert load([4000], "crp:number").entries[-1].clinical == {"crp": 4000}
    with pytest.raises(CohortError, match="crp 999 looks like a code"):
        load([999], "crp:number")
