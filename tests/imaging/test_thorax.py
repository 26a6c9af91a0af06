import pickle

import cv2
import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given
from hypothesis import strategies as st

import pleura
from pleura.imaging import thorax
from pleura.imaging.lung_masks import dice
from pleura.imaging.segmenter import BUILT_IN_FILE
from pleura.imaging.thorax import ThoraxLocator, built_in_locator, standard_frame

FILM, MASK = synthetic_film(0, shape=(300, 340))
FILM = FILM / np.float32(255)


def test_a_film_in_a_corner_of_a_screen_gives_the_same_frame_and_lungs(shared_data):
    (film,) = pleura.read(shared_data / "cxr-nih/images/00000002_000.jpg").frames()
    margins = ((40, 200), (500, 90))
    screen = np.pad(film, margins, constant_values=-1)
    clutter = np.random.default_rng(0).uniform(0.1, 0.3, screen.shape).astype(np.float32)
    screen = np.where(screen < 0, clutter, screen)
    alone, framed = (built_in_locator().locate(picture) for picture in (film, screen))
    assert np.corrcoef(alone.frame.ravel(), framed.frame.ravel())[0, 1] > 0.9
    assert min(dice(pleura.segment(screen), np.pad(pleura.segment(film), margins))) > 0.93


def test_a_map_is_drawn_where_its_frame_came_from():
    picture = cv2.circle(np.pad(FILM, ((0, 90), (200, 0))), (310, 120), 5, 1.0, -1)
    found = built_in_locator().locate(picture)
    drawn = found.on_picture(cv2.GaussianBlur(found.frame, (0, 0), 2), picture.shape, fill=-9)
    assert np.unravel_index(drawn.argmax(), drawn.shape) == pytest.approx((120, 310), abs=3)
    assert drawn[-1, 0] == -9


@given(st.floats(0.2, 1), st.floats(0, 1))
def test_neither_contrast_nor_what_lies_outside_reaches_the_frame(contrast, outside):
    to_picture, changed = np.diag([0.8, 0.8, 1]), FILM * np.float32(contrast)
    changed[:, :20] = changed[-20:] = changed[:50, :60] = outside
    expected = standard_frame([FILM], to_picture)
    np.testing.assert_allclose(standard_frame([changed], to_picture), expected, atol=1e-3)


@pytest.mark.parametrize("margin", [0, 1300])
def test_a_large_films_frame_is_the_same_as_without_the_pyramid(margin):
    picture = np.pad(cv2.resize(FILM, (1501, 1403)), ((0, 0), (margin, 0)))
    found = built_in_locator().locate(picture)
    np.testing.assert_array_equal(found.frame, standard_frame([picture], found.to_picture))


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 200)])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_picture_with_no_chest_has_no_confidence(shape, noise):
    found = built_in_locator().locate(noise * np.random.default_rng(0).random(shape, np.float32))
    assert found.confidence < 0.2
    assert found.frame.shape == (thorax.FRAME_SIDE,) * 2
    assert np.isfinite(found.frame).all()


def test_a_locator_can_be_sent_to_a_worker():
    copy = pickle.loads(pickle.dumps(built_in_locator()))
    np.testing.assert_array_equal(copy.locate(FILM).frame, built_in_locator().locate(FILM).frame)


def test_another_graph_is_not_a_locator():
    with pytest.raises(ValueError, match="graph"):
        ThoraxLocator(BUILT_IN_FILE.read_bytes())
