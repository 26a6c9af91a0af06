import numpy as np
import pytest
from chest_films import synthetic_film
from pydantic import ValidationError

import pleura
from pleura.imaging.descriptor import DESCRIPTOR_SIZE, describe, image_descriptor
from pleura.scans.scan import Modality
from pleura.scans.simulator import Condition, simulate_clip
from pleura.uncertainty.modality_rules import REASONS, misfit
from pleura.uncertainty.out_of_distribution import (
    MOST_DESCRIPTORS,
    REFUSALS,
    OutOfDistributionDetector,
    _upside_down,
)

BLANK = describe(np.zeros((8, 8), np.float32))


@pytest.fixture(scope="module")
def films():
    pictures = (synthetic_film(seed, mottled=seed % 2)[0] for seed in range(40))
    return np.array([describe(picture / np.float32(255)) for picture in pictures])


@pytest.fixture(scope="module")
def clips():
    clips = (simulate_clip(one, seed=seed, frames=1) for seed, one in enumerate([*Condition] * 6))
    return np.array([image_descriptor(clip.scan) for clip in clips])


def fit(looks, modality=None):
    return OutOfDistributionDetector.fit(
        looks, np.arange(len(looks)) % 2, np.arange(len(looks)), modality, 0
    )


def refused(known, looks):
    return np.mean([bool(known.refusal(look)) for look in looks])


@pytest.mark.parametrize("patients", [1, 2, 6, 20])
def test_new_patients_pass_and_other_scans_do_not_even_without_rules(films, clips, patients):
    known = fit(films[:patients])
    assert refused(known, films[20:]) == 0
    assert refused(known, clips) == 1


def test_every_synthetic_condition_passes(clips):
    assert refused(fit(clips[:24], Modality.ULTRASOUND), clips[24:]) == 0


def test_an_upside_down_scan_is_doubted(clips):
    known = fit(clips[:24])
    reasons = {known.refusal(look) for look in _upside_down(clips[24:])}
    assert REFUSALS[-1] in reasons
    assert refused(known, _upside_down(clips[24:])) > 0.7


def test_a_rule_that_the_training_scans_break_is_dropped():
    noise = np.random.default_rng(0).random((12, 96, 96), np.float32)
    looks = np.array([describe(picture) for picture in noise])
    assert misfit(looks[-1], Modality.XRAY)
    known = fit(looks[:8], Modality.XRAY)
    assert refused(known, looks[8:]) == 0
    assert known.refusal(BLANK) == REASONS["blank"]


def test_a_stray_training_picture_neither_drops_a_rule_nor_moves_the_centre(films):
    known = fit(np.vstack([films[:10], BLANK]), Modality.XRAY)
    assert known.refusal(BLANK) == REASONS["blank"]
    np.testing.assert_array_equal(known.centre, fit(films[:10]).centre)


def test_limits_come_from_unseen_patients_not_from_their_copies(clips):
    copies = np.repeat(clips[:6], 10, axis=0)
    by_patient = OutOfDistributionDetector.fit(
        copies, np.arange(60) // 30, np.arange(60) // 10, None, 0
    )
    assert by_patient.limits[1] > 1.3 * fit(copies).limits[1]


def test_a_large_cohort_leaves_totals_of_the_same_size(films):
    rows = np.random.default_rng(0).integers(20, size=2 * MOST_DESCRIPTORS)
    known = OutOfDistributionDetector.fit(films[rows], rows % 2, rows, Modality.XRAY, 0)
    assert known.whitening.shape == fit(films[:6]).whitening.shape
    assert refused(known, films[20:]) == 0


@pytest.mark.parametrize(
    "damage",
    [
        {"centre": np.zeros(DESCRIPTOR_SIZE + 1)},
        {"centre": np.full(DESCRIPTOR_SIZE, "0")},
        {"whitening": np.zeros(DESCRIPTOR_SIZE)},
        {"limits": np.full(len(REFUSALS), np.nan)},
        {"limits": np.zeros(len(REFUSALS))},
    ],
)
def test_damaged_values_are_rejected(films, damage):
    with pytest.raises(ValidationError):
        OutOfDistributionDetector.model_validate(dict(fit(films)) | damage)


def test_childrens_films_against_ct_and_ultrasound(shared_data):
    def sample(name, step):
        entries = pleura.load_cohort(shared_data / name).entries[::step]
        looks = [image_descriptor(pleura.read(entry.path)) for entry in entries]
        ill = [int(entry.label == "pneumonia") for entry in entries]
        return np.array(looks), np.array(ill), np.array([entry.subject for entry in entries])

    known = OutOfDistributionDetector.fit(*sample("cxr-pneumonia", 5), Modality.XRAY, 0)
    assert refused(known, sample("cxr-pneumonia/full-size", 2)[0]) == 0
    assert refused(known, [*sample("ct", 15)[0], *sample("lus-blues", 15)[0]]) == 1
