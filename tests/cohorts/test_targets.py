from dataclasses import replace
from pathlib import Path

import pytest

from pleura.cohorts.cohort import Entry
from pleura.cohorts.loading import load_cohort, load_for_model
from pleura.cohorts.reader_answers import reader_answers
from pleura.cohorts.targets import Classes, Findings, Score
from pleura.errors import CohortError


def settled(labels, positive=None):
    return Classes().settled([Entry(name="", path=Path(), label=one) for one in labels], positive)


@pytest.mark.parametrize(
    ("ill", "well"),
    [
        *(("covid", "non_covid"), ("pneumonia", "normal"), ("1", "0"), ("ill", "None")),
        *(("Malignant cases", "Normal cases"), ("doente", "saudavel"), ("covid", "well")),
        *(("肺炎", "正常"), ("krank", "Gesund"), ("anormal", "normale")),
    ],
)
def test_the_disease_is_the_positive_class(ill, well):
    target = settled([ill, well])
    assert (target.names[target.positive], target.names[target.well]) == (ill, well)
    assert target.names[settled([ill, well], well.upper()).positive] == well


@pytest.mark.parametrize(
    "labels", [("abnormal", "non-small cell"), ("well differentiated", "poor"), ("kipeä", "terve")]
)
def test_no_class_is_taken_for_healthy_unless_that_is_plain(labels):
    assert settled(labels).well is None


def test_numbers_in_labels_sort_by_their_value():
    assert settled(["11", "2", "grade 10", "grade 9"]).names == ("2", "11", "grade 9", "grade 10")


@pytest.mark.parametrize("dash", ["-", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"])
def test_a_dash_beside_plus_signs_is_a_no_for_findings_and_readers(manifest, dash):
    rows = f"path,subject,effusion,reader\nclips/a.mp4,1,+,{dash}\nclips/b.mp4,2,{dash},+"
    cohort = load_cohort(manifest(rows), findings="effusion")
    assert [entry.values for entry in cohort] == [{"effusion": 1}, {"effusion": 0}]
    assert reader_answers(cohort, "reader") == {2: [(1, 0)], 3: [(0, 1)]}


@pytest.mark.parametrize("target", [Findings(names=("y",)), Score(column="y")])
@pytest.mark.parametrize("label", ["", "y"])
def test_a_loaded_cohort_takes_a_models_column_by_row(manifest, target, label):
    """Even if rows were left out, or the entries are in another order."""
    rows = f"path,subject,label,y\nclips/a.mp4,1,y,0\nclips/b.mp4,2,{label},0\nclips/c.mp4,3,z,1"
    cohort = load_cohort(manifest(rows))
    cohort = load_for_model(replace(cohort, entries=cohort.entries[::-1]), target, {})
    values = {entry.path.stem: entry.values["y"] for entry in cohort}
    assert (values["a"], values["c"]) == (0, 1)


def test_findings_are_never_taken_for_a_score(manifest):
    cohort = load_cohort(manifest("path,subject,y\nclips/a.mp4,1,1"), findings="y")
    with pytest.raises(CohortError, match="no column 'grade'"):
        load_for_model(cohort, Score(column="grade"), {})
