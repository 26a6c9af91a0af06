import numpy as np
import pytest
from PIL import Image
from scipy.spatial import distance

from pleura import Scan
from pleura.errors import Refusal, ScanError
from pleura.imaging.lung_masks import dice, implausibility, largest_piece, read_mask


def test_dice_equals_scipys(film):
    _, mask = film
    shifted = np.roll(mask, 4, axis=1)
    expected = [1 - distance.dice((mask == v).ravel(), (shifted == v).ravel()) for v in (1, 2)]
    assert dice(shifted, mask) == pytest.approx(expected)


def test_islands_go_and_holes_are_filled(film):
    lung = film[1] == 1
    spoiled = lung.copy()
    spoiled[70:73, 50:53], spoiled[:3, :3] = False, True
    assert np.array_equal(largest_piece(spoiled), lung)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda mask: mask, ""),
        (lambda mask: mask * 0, "no lung was found"),
        (lambda mask: mask % 2, "the left lung would cover 0% of the picture"),
        (lambda mask: np.maximum(mask, 1), "the right lung would cover 85% of the picture"),
        (lambda mask: mask[:, ::-1], "the two lungs would not lie side by side"),
        (lambda mask: mask.T, "the two lungs would not lie side by side"),
    ],
)
def test_an_implausible_mask_has_a_reason(film, change, reason):
    assert implausibility(np.ascontiguousarray(change(film[1]))) == reason


@pytest.fixture
def read(film, tmp_path):
    def read(pixels, name="mask.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        return read_mask(tmp_path / name, Scan.from_array(film[0] / 255))

    return read


def test_a_labelled_mask_is_used_as_it_is_even_with_sides_swapped(film, read):
    assert np.array_equal(read(film[1][:, ::-1]), film[1][:, ::-1])


@pytest.mark.parametrize(
    ("values", "name"), [((0, 1, 1), "m.png"), ((0, 255, 255), "m.jpg"), ((0, 200, 90), "m.png")]
)
def test_other_masks_are_split_by_position(film, read, values, name):
    assert min(dice(read(np.uint8(values)[film[1]], name), film[1])) > 0.995


def test_a_mask_that_does_not_fit_its_film_is_named(film, read):
    with pytest.raises(ScanError, match="its mask is 150 x 170, but the film is 170 x 150"):
        read(film[1].T)
    with pytest.raises(Refusal, match="does not show two lungs"):
        read(film[1] % 2)
