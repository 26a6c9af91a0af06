from collections import Counter

import cv2
import numpy as np
import pytest
from chest_films import synthetic_film

import pleura
from pleura.imaging.descriptor import describe, image_descriptor
from pleura.scans.scan import Modality
from pleura.scans.simulator import Condition, simulate_clip
from pleura.uncertainty.modality_rules import REASONS, faults, looks_like, misfit

MODALITIES = (Modality.ULTRASOUND, Modality.XRAY, Modality.CT)


def synthetic_slice(seed):
    picture = np.zeros((256, 256), np.float32)
    cv2.ellipse(picture, (128, 128), (115, 85), 0, 0, 360, 0.7, -1)
    for across in (80, 176):
        cv2.ellipse(picture, (across, 128), (34 + seed, 55), 0, 0, 360, 0.1, -1)
    return picture


def synthetic_look(modality, seed):
    if modality == Modality.ULTRASOUND:
        return image_descriptor(simulate_clip(list(Condition)[seed], seed=seed, frames=1).scan)
    if modality == Modality.CT:
        return describe(synthetic_slice(seed))
    return describe(synthetic_film(seed, mottled=seed % 2)[0] / np.float32(255))


def lettered(paper, ink, lines):
    page = np.full((600, 500), paper, np.uint8)
    for line in range(1, lines + 1):
        cv2.putText(page, f"No signal on input {line**3}, try again", (9, 24 * line), 0, 0.7, ink)
    return page / 255


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("modality", MODALITIES)
def test_a_synthetic_scan_fits_its_own_modality(modality, seed):
    look = synthetic_look(modality, seed)
    assert looks_like(look) == modality
    assert misfit(look, modality) == ""
    other = Modality.XRAY if modality != Modality.XRAY else Modality.ULTRASOUND
    assert misfit(look, other) == REASONS[f"not-{other}"]


@pytest.mark.parametrize(
    ("picture", "fault"),
    [
        (np.full((64, 64), 0.5), "blank"),
        (lettered(0, 255, 2), "blank"),
        (np.random.default_rng(0).random((300, 300)) * 0.03, "blank"),
        (np.random.default_rng(0).random((200, 200)), "grainy"),
        (lettered(255, 0, 24), "grainy"),
        (np.add.outer(np.arange(200), np.arange(200)) / 400, "drawn"),
    ],
)
def test_what_is_no_scan_fits_nothing(picture, fault):
    look = describe(picture.astype(np.float32))
    assert {misfit(look, modality) for modality in (*MODALITIES, None)} == {REASONS[fault]}
    assert looks_like(look) == (None if fault == "blank" else Modality.OTHER)


def test_many_looks_are_judged_as_each_alone():
    looks = np.array([synthetic_look(kind, seed) for kind in MODALITIES for seed in range(2)])
    for modality in MODALITIES:
        for fault, found in faults(looks, modality).items():
            assert found.tolist() == [faults(look, modality)[fault] for look in looks]


@pytest.mark.parametrize(
    ("name", "modality"),
    [
        ("lus", Modality.ULTRASOUND),
        ("lus-blues", Modality.ULTRASOUND),
        ("cxr-pneumonia", Modality.XRAY),
        ("cxr-multi", Modality.XRAY),
        ("ct", Modality.CT),
    ],
)
def test_public_sets_are_told_by_majority(shared_data, name, modality):
    entries = pleura.load_cohort(shared_data / name).entries
    sample = entries[:: len(entries) // 12]
    votes = Counter(looks_like(image_descriptor(pleura.read(entry.path))) for entry in sample)
    assert votes[modality] > 0.75 * len(sample)


def test_a_scene_in_grey_is_not_ultrasound():
    """Bright sky over a busy ground, where echoes would fade with depth."""
    ground = cv2.GaussianBlur(np.random.default_rng(0).random((256, 256), np.float32), (0, 0), 3)
    scene = np.tile(np.linspace(0.6, 0.9, 256, dtype=np.float32), (256, 1))
    scene[150:] = (4 * (ground[150:] - 0.5) + 0.35).clip(0, 1)
    assert misfit(describe(scene), Modality.ULTRASOUND) == REASONS["not-ultrasound"]


@pytest.mark.parametrize("size", [(96, 112), (288, 320)])
@pytest.mark.parametrize("condition", ["rds", "cld", "consolidation"])
def test_white_or_lopsided_lung_is_still_ultrasound(condition, size):
    for seed in range(20):
        clip = simulate_clip(condition, seed=seed, frames=1, size=size, probe="linear")
        assert not misfit(image_descriptor(clip.scan), Modality.ULTRASOUND), seed
