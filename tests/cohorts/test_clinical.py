import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura import load_cohort
from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.numbers import parse_weeks
from pleura.errors import CohortError, UsageError

AGES = ["gestational_age", "corrected_age", "day_of_life"]


@pytest.fixture
def read(manifest):
    def read(headers, *rows, clinical=None, separator=","):
        lines = [f"path,label,subject,{headers}".replace(",", separator)]
        for name, row in zip("abcd", rows, strict=False):
            lines.append(separator.join([f"clips/{name}.mp4", "x", name, row]))
        cohort = load_cohort(manifest("\n".join(lines)), clinical=clinical or headers)
        return [value for entry in cohort for value in entry.clinical.values()]

    return read


@given(
    st.integers(20, 45),
    st.integers(0, 6),
    st.sampled_from(
        [
            "{}+{}",
            "{} + {}",
            "{}w{}d",
            "{}W {}D",
            "{}w{}",
            "{} weeks {} days",
            "{} {}/7",
            "{}+{}/40",
        ]
    ),
)
def test_weeks_and_days_as_clinicians_type_them(weeks, days, form):
    assert parse_weeks(form.format(weeks, days)) == pytest.approx(weeks + days / 7)


@pytest.mark.parametrize(("text", "weeks"), [("32", 32), ("32 wks", 32), ("32,5", 32.5)])
def test_plain_weeks(text, weeks):
    assert parse_weeks(text) == weeks


@pytest.mark.parametrize("row", ["32+4,34w0d,10", ",34w0d,10", "32+4,,10", "32+4,34w0d,"])
def test_any_age_follows_from_the_other_two(read, row):
    assert read("GA,CGA,DOL", row, clinical=AGES) == pytest.approx([32 + 4 / 7, 34, 10])


def test_a_whole_age_column_can_be_derived(read):
    assert read("GA (weeks),Day of life", "30+0,14", clinical=["corrected_age"]) == [32]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("32+9,34,1", "more than 6 days"),
        ("228,34,1", "outside 18 to 46"),
        ("soon,34,1", "not an age in weeks"),
        ("34,32,", "comes to -14 days"),
    ],
)
def test_an_impossible_age_is_named(read, row, message):
    with pytest.raises(CohortError, match=f"row 2.*{message}"):
        read("ga,cga,dol", row)


def test_weeks_and_days_are_known_under_any_header(read):
    assert read("born", "32+0", "40") == [32, 40]


def test_categories_ignore_letter_case_and_none_is_an_answer(read):
    assert read("support", "CPAP", "cpap ", "None", "n/a") == ["cpap", "cpap", "none", None]


def test_numbers_can_be_declared_categories(read):
    assert read("stage", "1", "2a", clinical="stage:category") == ["1", "2a"]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1.234", "2"], ",", [1.234, 2]),
        (["1,234", "2"], ";", [1.234, 2]),
        (["1,234", "2,100.5"], "\t", [1234, 2100.5]),
        (["1.234", "2.100,5"], ";", [1234, 2100.5]),
        (["1 234,5", "\N{MINUS SIGN}3", "95%", "1e3"], ";", [1234.5, -3, 95, 1000]),
    ],
)
def test_a_column_settles_its_own_decimal_mark(read, cells, separator, values):
    assert read("weight", *cells, clinical="weight:number", separator=separator) == values


@pytest.mark.parametrize(("cell", "separator"), [('"1,234"', ","), ("1.234", ";")])
def test_a_number_that_reads_two_ways_is_not_guessed(read, cell, separator):
    with pytest.raises(CohortError, match=r"could be 1\.234 or 1234"):
        read("weight", cell, "980", separator=separator)


@pytest.mark.parametrize(("row", "separator"), [("1.250\t4,5", "\t"), ("1,250;4.5", ";")])
def test_another_columns_decimal_mark_casts_doubt(read, row, separator):
    with pytest.raises(CohortError, match=r"could be 1\.25 or 1250"):
        read("weight,crp", row, clinical="weight", separator=separator)


def test_lists_in_another_column_cast_no_doubt(read):
    rows = "1.250\t1,2", "2.105\t1,2,4"
    assert read("weight,zones", *rows, clinical="weight", separator="\t") == [1.25, 2.105]


def test_numbers_with_units_do_not_pass_as_categories(read):
    with pytest.raises(CohortError, match="leave out units"):
        read("weight", "3 kg", "4 kg")


@pytest.mark.parametrize("column", ["label", "Subject", "file"])
def test_the_label_ids_and_paths_cannot_be_clinical(read, column):
    with pytest.raises(UsageError, match="cannot be in --clinical"):
        read("age", "3", clinical=column)


def test_an_unknown_column_lists_the_known_ones(read):
    with pytest.raises(CohortError, match=r"no column 'bmi'\. It has: path, label, subject, age"):
        read("age", "3", clinical="bmi")


def test_a_dash_is_a_result_beside_a_plus_and_a_gap_otherwise(read):
    assert read("pcr", "+", "-", "") == ["positive", "negative", None]
    assert read("pcr", "+", "\N{EN DASH}", "\N{MINUS SIGN}") == ["positive", *["negative"] * 2]
    assert read("sex", "f", "-") == ["f", None]


def test_a_dash_stays_a_result_among_scans_with_no_plus(read):
    assert read("pcr", "-", "not done", clinical="pcr:category") == ["negative", None]


def test_ages_that_cannot_all_be_true_are_named(read):
    with pytest.raises(CohortError, match=r"row 3.*32\+4.*33\+2 are 5 days.*life is 55"):
        read("ga,cga,dol", "32+4,33+2,5", "32+4,33+2,55", clinical="dol")
    kinds = {"gestational_age": "weeks", "corrected_age": "weeks"}
    typed = dict(zip(AGES, ["32+4", "33+2", 55], strict=True))
    assert "cannot all be true" in read_typed_values(typed, kinds)[1][0]
    assert "cannot both" in read_typed_values({"ga": "33+2", "cga": "30+1"}, kinds)[1][0]


def test_completed_weeks_and_a_first_day_of_one_are_no_contradiction(read):
    assert read("ga,cga,dol", "32,32,6", "32,33,1", "32+4,33+2,6", clinical="dol") == [6, 1, 6]


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ({"crp": "<5"}, "not_a_number"),
        ({"crp": "1,234"}, "ambiguous_number"),
        ({"ga": "32+9"}, "not_weeks"),
        ({"ga": "90"}, "age_out_of_range"),
        ({"ga": "36", "cga": "30"}, "ages_contradict"),
    ],
)
def test_a_problem_carries_its_code(typed, code):
    _, problems = read_typed_values(typed, dict.fromkeys(typed, "number"))
    assert [problem.code for problem in problems] == [code]
