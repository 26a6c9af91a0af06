from pathlib import Path

import cv2
import numpy as np
import pytest
from chest_films import synthetic_film

import pleura
from pleura.imaging import thorax
from pleura.imaging.chest_encoder import (
    BUILT_IN_FILE,
    FINDINGS,
    GRID,
    ChestEncoder,
    is_frontal_chest,
    may_have_trained_on,
)

ENCODER = ChestEncoder(BUILT_IN_FILE.read_bytes())
FILM = synthetic_film(0, shape=(300, 340))[0] / np.float32(255)


def look(picture):
    found = thorax.built_in_locator().locate(picture)
    return found, ENCODER.encode(found.frame)


def test_each_logit_is_the_pooling_of_its_map():
    _, seen = look(FILM)
    assert seen.maps.shape == (len(FINDINGS), GRID, GRID)
    np.testing.assert_allclose(seen.logits, np.log(np.exp(seen.maps).mean((1, 2))), atol=1e-4)
    assert seen.embedding.shape == (7 * 192 + len(FINDINGS),)
    assert seen.embedding.dtype == np.float32


@pytest.mark.parametrize("centre", [(105, 130), (235, 150)])
def test_a_synthetic_mass_raises_its_logit_and_draws_the_peak(centre):
    lump = cv2.GaussianBlur(cv2.circle(np.zeros_like(FILM), centre, 18, 0.4, -1), (0, 0), 2)
    (found, seen), mass = look(FILM + lump), FINDINGS.index("mass")
    assert seen.logits[mass] > look(FILM)[1].logits[mass]
    drawn = found.on_picture(seen.maps[mass], FILM.shape, fill=-100)
    assert np.unravel_index(drawn.argmax(), FILM.shape)[::-1] == pytest.approx(centre, abs=18)


def test_noise_is_not_a_chest():
    assert not is_frontal_chest(*look(np.random.default_rng(0).random((200, 200), np.float32)))


def test_another_graph_is_not_an_encoder():
    with pytest.raises(ValueError, match="graph"):
        ChestEncoder(thorax.BUILT_IN_FILE.read_bytes())


def test_real_films_are_accepted_and_children_are_told_from_adults(shared_data):
    adult = pleura.read(shared_data / "cxr-nih/images/00000002_000.jpg").frames()[0]
    child = pleura.read(shared_data / "cxr-pneumonia/images/normal/IM-0115-0001.jpg").frames()[0]
    assert is_frontal_chest(*look(adult))
    assert is_frontal_chest(*look(child))
    assert look(adult)[1].child < 0 < look(child)[1].child
    found, seen = look(1 - adult)
    assert found.inverted
    np.testing.assert_allclose(seen.logits, look(adult)[1].logits, atol=0.5)


@pytest.mark.parametrize("name", ["cxr-nih", "cxr-tbx11k"])
def test_only_the_training_patients_are_recognised(shared_data, name):
    training = pytest.importorskip("pleura.networks.chest_training")
    for film in training.read_table(shared_data, name).itertuples():
        copy = Path(f"copy of {Path(film.file).stem}.PNG")
        assert may_have_trained_on(copy, "") == (film.part == "training")
        if name == "cxr-nih":
            assert may_have_trained_on(Path("1.png"), film.subject) == (film.part == "training")


def test_a_clinics_own_names_are_not_taken_for_public_films():
    for number in range(1, 29):
        for name in (f"202401{number:02}_001.jpg", f"mtb00{number:02}.png", f"IM-{number:04}.dcm"):
            assert not may_have_trained_on(Path(name), str(number))
