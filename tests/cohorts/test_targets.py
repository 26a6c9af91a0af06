from pathlib import Path

import pytest

from pleura.cohorts.cohort import Entry
from pleura.cohorts.targets import Classes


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
