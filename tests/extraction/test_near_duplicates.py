import cv2
import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import pleura
from pleura.cohorts.cohort import Cohort, Entry
from pleura.errors import CohortError
from pleura.extraction import near_duplicates
from pleura.extraction.intake import extract_cohort
from pleura.imaging.perceptual_hash import nearest
from pleura.runner import Runner
from pleura.scans.scan import Modality

CHANGES = {
    "recompressed.jpg": lambda film: film,
    "other-type.tiff": lambda film: film,
    "resized.png": lambda film: cv2.resize(film, None, fx=0.7, fy=0.7, interpolation=3),
    "brightened.png": lambda film: film * 1.15 + 12,
    "gamma.png": lambda film: 255 * (film / 255) ** 0.7,
    "mirrored.png": lambda film: film[:, ::-1],
    "cropped.png": lambda film: film[6:-4, 8:-5],
    "padded.png": lambda film: np.pad(film, ((20, 20), (35, 5))),
}


def save(path, pixels):
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path, quality=90)
    return path


def cohort_of(paths):
    """Each file under a patient of its own."""
    entries = [Entry(name=path.name, path=path, label="a", subject=str(path)) for path in paths]
    return Cohort("scans", tuple(entries))


def admitted(cohort, test=None, modality=Modality.XRAY, cache=False):
    return extract_cohort(cohort, test, [], modality, Runner(jobs=1, cache=cache, progress=False))


def tied(roster):
    names = np.array([entry.path.name for entry in roster.entries])
    units = [set(names[roster.units == unit]) for unit in np.unique(roster.units)]
    return sorted((unit for unit in units if len(unit) > 1), key=min)


@pytest.fixture
def films(tmp_path):
    return [save(tmp_path / f"{seed}.png", synthetic_film(seed)[0]) for seed in range(10)]


def test_each_kind_of_copy_is_tied_to_its_original_and_no_other(films, tmp_path):
    copies = [
        save(tmp_path / name, change(synthetic_film(seed)[0]))
        for seed, (name, change) in enumerate(CHANGES.items())
    ]
    expected = [{f"{seed}.png", name} for seed, name in enumerate(CHANGES)]
    assert tied(admitted(cohort_of(films + copies)).roster) == expected


def textured_film(seed):
    """Like a real film, it has markings of its own at every scale."""
    noise = np.random.default_rng(seed).normal(size=(2, 300, 340))
    markings = 90 * cv2.GaussianBlur(noise[0], (0, 0), 4) + 12 * cv2.GaussianBlur(
        noise[1], (0, 0), 1
    )
    return (synthetic_film(seed, shape=(300, 340))[0] + markings).astype(np.float32)


@settings(max_examples=8)
@given(
    angle=st.integers(-30, 30),
    zoom=st.floats(0.85, 1.2),
    shift=st.integers(-25, 25),
    shear=st.floats(-0.1, 0.1),
    corners=st.sampled_from([cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE]),
    quarters=st.integers(0, 3),
    flip=st.sampled_from([1, -1]),
)
def test_an_augmented_copy_is_tied_to_its_original_and_no_other(
    tmp_path, angle, zoom, shift, shear, corners, quarters, flip
):
    warp = cv2.getRotationMatrix2D((170, 150), angle, zoom)
    warp += [[0, shear, shift - 150 * shear], [0, 0, -shift]]
    turned = cv2.warpAffine(textured_film(0), warp, (340, 300), borderMode=corners)
    copy = np.pad(np.rot90(turned, quarters)[:, ::flip] * 0.9 + 10, 20)
    paths = [save(tmp_path / f"{seed}.png", textured_film(seed)) for seed in range(4)]
    paths.append(save(tmp_path / "copy.jpg", copy))
    assert tied(admitted(cohort_of(paths)).roster) == [{"0.png", "copy.jpg"}]


@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), suffix=st.sampled_from(["png", "jpg"]))
def test_films_that_differ_only_in_their_grain_are_not_tied(tmp_path, seed, suffix):
    smooth = cv2.GaussianBlur(synthetic_film(seed)[0], (0, 0), 2)
    grains = np.random.default_rng(seed).normal(0, 3, (3, *smooth.shape))
    paths = [save(tmp_path / f"{n}.{suffix}", smooth + grain) for n, grain in enumerate(grains)]
    assert not tied(admitted(cohort_of(paths)).roster)


def test_a_still_and_a_trimmed_clip_are_tied_to_their_clips(synthetic_manifest, tmp_path):
    clips = [entry.path for entry in pleura.load_cohort(synthetic_manifest)][::2]
    # Frame 3 of 8 is not a key frame.
    still = save(tmp_path / "z-still.jpg", pleura.read(clips[0]).frames([3])[0] * 255)
    frames = (pleura.read(clips[1]).frames(range(2, 6)) * 255).astype(np.uint8)
    first, *rest = map(Image.fromarray, frames)
    first.save(trimmed := tmp_path / "z-trimmed.gif", save_all=True, append_images=rest)
    roster = admitted(cohort_of([*clips, still, trimmed]), modality=Modality.ULTRASOUND).roster
    assert tied(roster) == [{clips[0].name, still.name}, {clips[1].name, trimmed.name}]


def test_a_near_copy_in_the_test_set_is_an_error(films, tmp_path):
    copy = save(tmp_path / "mirrored.jpg", synthetic_film(2)[0][:, ::-1])
    with pytest.raises(CohortError, match=r"(?s)near-duplicate.*mirrored\.jpg") as error:
        admitted(cohort_of(films[:8]), cohort_of([*films[8:], copy]))
    assert "9.png" not in str(error.value)


def test_blank_and_tiny_pictures_tie_nothing(films, tmp_path):
    blanks = [save(tmp_path / f"blank-{n}.png", np.zeros((50, 50))) for n in range(2)]
    tiny = [save(tmp_path / f"tiny-{n}.png", [[0, 200 + n]]) for n in range(2)]
    roster = admitted(cohort_of([films[0], *blanks, *tiny])).roster
    assert len(roster.entries) == 5 and not tied(roster)


def test_a_file_whose_pixels_are_cut_short_is_named(films):
    films[1].write_bytes(films[1].read_bytes()[:3000])
    with pytest.raises(CohortError, match=r"1\.png: the file is damaged"):
        admitted(cohort_of(films[:5]))


def test_a_second_run_decodes_nothing_and_finds_the_same(films, tmp_path, monkeypatch):
    cohort = cohort_of([*films[:4], save(tmp_path / "copy.jpg", synthetic_film(0)[0])])
    first = tied(admitted(cohort, cache=True).roster)
    monkeypatch.delattr(near_duplicates, "read")
    monkeypatch.delattr(near_duplicates, "agreement")
    assert tied(admitted(cohort, cache=True).roster) == first == [{"0.png", "copy.jpg"}]


def test_twins_are_found_among_more_points_than_one_leaf_holds():
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 48)).astype(np.float32)
    points[:100] = points[100:200] + random.normal(0, 0.1, (100, 48))
    owners = np.arange(3000)
    owners[0] = 100
    found, _ = nearest(points, owners)
    assert (found[:100] == np.arange(100, 200)[:, None]).any(axis=1).tolist() == [0] + [1] * 99


def test_the_two_pictures_that_lus_holds_twice_are_found(shared_data):
    folder = shared_data / "lus" / "pneumonia"
    clips = ["Pneu_Avi_Video_002.mp4", "Pneu_northumbria_1009_vid1.avi"]
    paths = [*folder.glob("*_img*"), *(folder / name for name in clips)]
    stills = {"Pneu_northumbria_0409_set4_img2.jpg", "Pneu_northumbria_0409_set6_img6.jpg"}
    roster = admitted(cohort_of(paths), modality=Modality.ULTRASOUND).roster
    assert tied(roster) == [set(clips), stills]
