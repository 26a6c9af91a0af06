from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleura.cohorts.cohort import Entry
from pleura.cohorts.targets import Classes
from pleura.errors import CohortError
from pleura.evaluation.splits import NEVER_TESTED, Protocol, Scheme, assign_folds, training_rows
from pleura.extraction.roster import Roster


def roster(rows, digests=None):
    entries = [
        Entry(name=str(index), path=Path(row["subject"]), **row) for index, row in enumerate(rows)
    ]
    digests = digests or [entry.name for entry in entries]
    return Roster.build(entries, Classes().settled(entries), [False] * len(rows), digests)


def patients(**counts):
    return [
        {"label": label, "subject": f"{label}{number}"}
        for label, count in counts.items()
        for number in range(count)
    ]


@pytest.mark.parametrize("scheme", [Scheme.KFOLD, Scheme.PATIENT, Scheme.SOURCE, Scheme.HOLDOUT])
@given(seed=st.integers(0, 10_000))
def test_no_patient_group_or_copy_is_ever_on_both_sides(scheme, seed):
    random = np.random.default_rng(seed)
    rows = [
        {
            "label": "abc"[patient % 3 if random.random() < 0.95 else 0],
            "subject": f"p{patient}",
            "group": f"g{random.integers(6)}" if random.random() < 0.1 else "",
            "source": f"s{patient % 4 if random.random() < 0.95 else 0}",
        }
        for patient in random.integers(60, size=150)
    ]
    digests = [str(digest) for digest in random.integers(2000, size=150)]
    people = roster(rows, digests)
    folds = assign_folds(people, Protocol(scheme=scheme, seed=seed))
    assert scheme == Scheme.HOLDOUT or NEVER_TESTED not in folds
    for fold in set(folds) - {NEVER_TESTED}:
        held = np.flatnonzero(folds == fold)
        train = training_rows(people.units, held)
        assert len(train) > 0
        for ties in ([row["subject"] for row in rows], [row["group"] for row in rows], digests):
            assert {ties[row] for row in held} & {ties[row] for row in train} <= {""}


def test_folds_are_stratified_and_follow_the_seed_not_the_row_order():
    rows = patients(a=5, b=20)
    people = roster(rows)
    folds = assign_folds(people, Protocol())
    assert all(np.bincount(people.labels[folds == fold]).tolist() == [1, 4] for fold in range(5))
    assert np.array_equal(assign_folds(roster(rows[::-1]), Protocol()), folds[::-1])
    assert not np.array_equal(assign_folds(people, Protocol(seed=1)), folds)


def test_a_holdout_takes_its_share_of_each_class():
    people = roster(patients(a=6, b=40))
    held = assign_folds(people, Protocol(scheme=Scheme.HOLDOUT)) == 0
    assert np.bincount(people.labels[held]).tolist() == [3, 10]


def test_too_few_patients_get_a_message_with_the_counts():
    with pytest.raises(CohortError, match=r"(?s)too few patients.*a: 2.*b: 9"):
        assign_folds(roster(patients(a=2, b=9)), Protocol())


def test_a_group_column_that_repeats_the_label_is_explained():
    rows = [row | {"group": row["label"]} for row in patients(a=5, b=5)]
    with pytest.raises(CohortError, match="share a 'group'"):
        assign_folds(roster(rows), Protocol())


def test_a_source_that_holds_a_whole_class_of_two_cannot_be_left_out():
    rows = [row | {"source": f"site {row['label']}"} for row in patients(a=5, b=5)]
    with pytest.raises(CohortError, match="Without the source 'site a'"):
        assign_folds(roster(rows), Protocol(scheme=Scheme.SOURCE))


def test_ids_that_may_be_one_patient_typed_twice_stay_together():
    people = roster(
        [{"label": "a", "subject": name} for name in ("007", "7", "7.0", "70", "P-01", "p1")]
    )
    assert len(set(people.patients)) == 6
    assert [np.count_nonzero(people.units == unit) for unit in people.units] == [3, 3, 3, 1, 2, 2]
