import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pleura.learning.samples import NO_COPY, Samples
from pleura.uncertainty.out_of_distribution import ReconstructionError

FEATURES = np.arange(40)
BUILD, OTHER_PEOPLE = np.ones(40), np.resize([1, -1], 40)


def patients(count, seed):
    """They differ in build, which moves all features together, and a little in each by itself."""
    random = np.random.default_rng(seed)
    values = 2 * random.normal(size=(count, 1)) * BUILD + random.normal(size=(count, 40))
    return values.astype(np.float32)


def fit(values, units=None, labels=None, **parts):
    units = np.arange(len(values)) if units is None else units
    labels = units % 2 if labels is None else labels
    return ReconstructionError.fit(Samples(values, **parts), FEATURES, labels, units, 0)


def test_new_patients_pass_at_the_stated_rates_and_other_people_do_not():
    spread, new = fit(patients(1000, 0)), patients(2000, 1)
    assert np.mean(spread.distances(new) > spread.usual) == pytest.approx(0.04, abs=0.02)
    assert 0 < np.mean(spread.distances(new) > spread.known) < 0.02
    assert np.mean(spread.distances(new + 1.5 * OTHER_PEOPLE) > spread.known) > 0.95
    assert np.mean(spread.distances(new + 1.5 * BUILD) > spread.known) < 0.03


@given(st.integers(0, 1000), st.integers(10, 30), st.integers(1, 4))
def test_a_few_patients_do_not_make_new_ones_strangers(seed, count, scans_each):
    units = np.repeat(np.arange(count), scans_each)
    spread = fit(patients(count, seed)[units], units)
    assert np.mean(spread.distances(patients(100, seed + 1)) > spread.known) <= 0.05


def test_altered_copies_are_known_too():
    values, new = patients(200, 0), patients(200, 1) + 1.5 * OTHER_PEOPLE
    spread = fit(values, copies=((values + 1.5 * OTHER_PEOPLE).astype(np.float32),))
    assert np.mean(spread.distances(new) > spread.known) < 0.03


def test_copies_of_a_few_scans_count_as_much_as_copies_of_all():
    values, new = patients(1000, 0), patients(200, 1) + 1.5 * OTHER_PEOPLE
    copy = (values[:20] + 1.5 * OTHER_PEOPLE).astype(np.float32)
    places = np.where(np.arange(1000) < 20, np.arange(1000), NO_COPY)
    spread = fit(values, copies=(copy,), copy_rows=places)
    assert np.mean(spread.distances(new) > spread.usual) < 0.3


def test_a_small_class_that_varies_more_is_not_refused_for_it():
    refused, ill = [], (np.arange(60) >= 54).astype(int)
    for seed in range(20):
        spread = fit(patients(60, seed) * (1 + ill[:, None]).astype(np.float32), labels=ill)
        refused.append(np.mean(spread.distances(2 * patients(100, 99)) > spread.known))
    assert np.mean(refused) < 0.02


def test_a_constant_feature_does_not_decide_alone():
    values, new = patients(200, 0), patients(50, 1)
    values[:, 0], new[:, 0] = 0, 0.1
    spread = fit(values)
    assert np.mean(spread.distances(new) > spread.known) < 0.1


def test_nothing_is_kept_of_too_few_patients():
    assert fit(patients(90, 0), np.arange(90) % 9) is None


def test_arrays_that_do_not_fit_together_are_rejected():
    stored = fit(patients(20, 0)).model_dump()
    with pytest.raises(ValidationError, match="do not fit"):
        ReconstructionError.model_validate(stored | {"centre": stored["centre"][1:]})
