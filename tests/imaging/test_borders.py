from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from chest_films import synthetic_film
from hypothesis import given, settings
from hypothesis import strategies as st
from model_parts import with_parts
from PIL import Image

import pleura
from pleura.extraction.extractor import Extractor
from pleura.imaging.borders import Box, content_box
from pleura.recipes.registry import make_recipe, recipe_names, recipe_type
from pleura.scans.scan import Modality, Scan
from pleura.scans.simulator import simulate_clip

RELEASED = Path(__file__).parents[1] / "models" / "released"
WIDTHS = st.integers(0, 40)
LAYERS = st.lists(
    st.tuples(st.sampled_from([0, 255]) | st.integers(0, 255), st.tuples(*[WIDTHS] * 4)),
    min_size=1,
    max_size=3,
)
FILM = synthetic_film(0)[0][None]
CLIP = (simulate_clip("rds", seed=0, frames=8).scan.frames() * 255).round().astype(np.uint8)


def padded(frames, layers):
    for grey, (top, bottom, left, right) in layers:
        frames = np.pad(frames, ((0, 0), (top, bottom), (left, right)), constant_values=grey)
    return frames


def scan_of(frames):
    return Scan.from_array(frames / 255)


def margins(box):
    return np.array([box.top, box.whole[0] - box.bottom, box.left, box.whole[1] - box.right])


def every_recipe():
    for name in recipe_names():
        own = recipe_type(name).modality
        for modality in [own] if own else [Modality.XRAY, Modality.ULTRASOUND, Modality.CT]:
            yield name, modality


@pytest.mark.parametrize(("name", "modality"), list(every_recipe()))
@settings(max_examples=4)
@given(layers=LAYERS, wide=st.booleans())
def test_padding_changes_nothing_that_any_recipe_measures(name, modality, layers, wide):
    """An answer and a refusal depend on these arrays alone, and so does a training copy."""
    recipe = make_recipe(name, None).settled(modality)
    frames = CLIP if modality == Modality.ULTRASOUND else FILM
    if modality == Modality.CT:
        frames = padded(np.stack([synthetic_film(n)[0] for n in range(3)]), [(0, (9, 9, 5, 5))])
    framed = padded(frames, layers)
    if wide:
        spare = max(0, framed.shape[1] * 16 // 9 - framed.shape[2]) // 2
        framed = padded(framed, [(0, (0, 0, spare, spare))])
    for alteration in [None, *recipe.augmentations()[:1]]:
        plain, found = (
            Extractor(recipe, modality).extract(scan_of(one), None, alteration)[0]
            for one in (frames, framed)
        )
        np.testing.assert_array_equal(found.values, plain.values)
        np.testing.assert_array_equal(found.descriptor, plain.descriptor)


@given(layers=LAYERS, clip=st.booleans())
def test_the_crop_is_the_same_under_any_padding_and_leaves_nothing_to_crop(layers, clip):
    frames = CLIP if clip else FILM
    plain, framed = (
        content_box(one).crop(one) for one in map(scan_of, (frames, padded(frames, layers)))
    )
    np.testing.assert_array_equal(framed.frames(), plain.frames())
    assert content_box(framed).is_whole


@pytest.mark.parametrize("borders", ["all", "added"])
@given(
    grey=st.integers(0, 120) | st.just(255),
    widths=st.tuples(*[st.integers(3, 40)] * 4),
    quality=st.integers(60, 95),
)
def test_a_border_is_found_after_jpeg(borders, grey, widths, quality):
    film = cv2.imencode(
        ".jpg", padded(FILM, [(grey, widths)])[0], [cv2.IMWRITE_JPEG_QUALITY, quality]
    )[1]
    box = content_box(scan_of(cv2.imdecode(film, 0)), borders, Modality.XRAY)
    # The synthetic film's body is flat too, so `all` goes on to its lungs.
    own = margins(content_box(scan_of(FILM), borders, Modality.XRAY))
    assert (margins(box) >= widths).all()
    assert borders == "all" or (margins(box) - widths - own <= 2).all()


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_border_is_found_after_video_compression(tmp_path, grey):
    frames = padded(CLIP, [(grey, (10, 22, 70, 30))])
    with av.open(tmp_path / "clip.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, {"crf": "23", "threads": "1"})
        stream.height, stream.width = frames.shape[1:]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        file.mux(stream.encode())
    found, own = (
        margins(content_box(one)) for one in (pleura.read(tmp_path / "clip.mp4"), scan_of(CLIP))
    )
    assert abs(found - own - (10, 22, 70, 30)).max() <= 0.02 * max(CLIP.shape)


@pytest.mark.parametrize("borders", ["all", "added"])
def test_lettering_on_a_border_goes_with_it(borders):
    (screen,) = padded(FILM, [(0, (30, 30, 90, 90))])
    for place in (5, 20), (5, 100), (270, 200):
        cv2.putText(screen, "W 2000", place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    box = content_box(scan_of(screen), borders, Modality.XRAY)
    assert margins(box).tolist() == [
        30,
        30,
        90,
        90,
    ]


def test_one_box_holds_every_frame_and_a_blank_frame_has_no_say():
    frames = np.zeros((3, 100, 100))
    frames[1, 10:60, 20:70] = np.random.default_rng(0).random((50, 50))
    frames[2, 30:80, 25:75] = frames[1, 10:60, 20:70]
    assert content_box(Scan.from_array(frames)) == Box((100, 100), 10, 80, 20, 75)


@pytest.mark.parametrize("borders", ["all", "added"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (17, 17), (200, 200)])
def test_a_blank_or_tiny_picture_is_left_whole(borders, shape):
    frame = np.zeros(shape)
    frame[:3, :3] = 1
    assert content_box(Scan.from_array(frame), borders, Modality.XRAY).is_whole


def test_a_few_marks_on_a_blank_screen_are_not_taken_for_the_picture():
    screen = np.zeros((400, 400), np.uint8)
    cv2.putText(screen, "No signal", (40, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)
    cv2.circle(screen, (200, 200), 25, 255, -1)
    assert content_box(scan_of(screen)).is_whole


def test_an_older_model_keeps_a_scans_own_surroundings_and_sheds_an_added_border():
    model = pleura.load_model(RELEASED / "synthetic-format-1-auto-ultrasound.pleura")
    assert model.recipe.borders == "added" != make_recipe("auto", None).borders
    assert not content_box(scan_of(CLIP)).is_whole
    assert content_box(scan_of(CLIP), "added", Modality.ULTRASOUND).is_whole
    framed = scan_of(padded(CLIP, [(255, (5, 6, 7, 8))]))
    assert margins(content_box(framed, "added", Modality.ULTRASOUND)).tolist() == [5, 6, 7, 8]


def test_a_mask_and_overlay_regions_are_in_the_files_own_pixels(tmp_path):
    mask = synthetic_film(0)[1]
    layers, extractor = (
        [(255, (30, 0, 50, 4))],
        Extractor(make_recipe("kurtosis-entropy:lungs=built-in", None)),
    )
    Image.fromarray(mask).save(tmp_path / "plain.png")
    Image.fromarray(padded(mask[None], [(0, layers[0][1])])[0]).save(tmp_path / "framed.png")
    _, plain = extractor.extract(scan_of(FILM), tmp_path / "plain.png")
    _, framed = extractor.extract(scan_of(padded(FILM, layers)), tmp_path / "framed.png")
    np.testing.assert_array_equal(framed.lungs, plain.lungs)

    def view(frames, regions):
        recipe = make_recipe("dtcwt-lda", {"overlay_regions": regions})
        return Extractor(recipe).extract(scan_of(frames))[1].frames

    cleaned = view(CLIP, "0,0,150,90")
    assert not np.array_equal(cleaned, view(CLIP, ""))
    np.testing.assert_array_equal(view(padded(CLIP, layers), "0,0,200,120;0,0,9,9"), cleaned)


def test_signs_and_lungs_are_the_same_and_lie_on_the_whole_picture():
    layers = [(255, (30, 0, 50, 4))]
    ((plain,), (framed,)) = (pleura.signs_of(scan_of(one)) for one in (CLIP, padded(CLIP, layers)))
    assert framed.row() == plain.row() and plain.signs
    places = [np.array(one.signs.fan.to_pixels(0.3, 0.6)) for one in (plain, framed)]
    assert places[1] - places[0] == pytest.approx([30, 50])
    assert framed.signs.fan.shape == padded(CLIP, layers).shape[1:]

    film = (pleura.read(RELEASED / "synthetic-film.png").frames() * 255).round().astype(np.uint8)
    expected = padded(pleura.segment(scan_of(film))[None], [(0, layers[0][1])])[0]
    np.testing.assert_array_equal(pleura.segment(scan_of(padded(film, layers))), expected)


def test_an_explanation_is_the_same_and_lies_on_the_whole_picture(small_model, synthetic_manifest):
    model = pleura.load_model(small_model)
    model = with_parts(model, recipe=model.recipe.model_copy(update={"borders": "all"}))
    clip = pleura.read(pleura.load_cohort(synthetic_manifest).entries[0].path).frames()
    wide = padded(clip, [(1, (0, 0, clip.shape[2], 0))])
    plain, framed = (pleura.explain(model, Scan.from_array(one)) for one in (clip, wide))
    assert framed.prediction == plain.prediction and framed.reasons == plain.reasons
    assert framed.scan.shape == framed.signs.fan.shape == wide.shape[1:]
    left, right = np.hsplit(framed.evidence, 2)
    halved = cv2.resize(plain.evidence, right.shape[::-1], interpolation=cv2.INTER_AREA)
    assert not left.any() and np.corrcoef(right.ravel(), halved.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("name", ["normal-black-border", "pneumonia-white-border"])
def test_the_built_in_model_answers_a_bordered_film_as_the_clean_one(shared_data, name):
    model, label = pleura.load_model("xray-pneumonia"), name.split("-")[0]
    clean, framed = (
        model.predict(shared_data / "faults" / f"{n}.jpg") for n in (f"{label}-clean", name)
    )
    assert (framed.prediction, framed.status) == (label, "ok")
    # The two files were compressed apart, so their pixels differ a little.
    assert framed.probabilities == pytest.approx(clean.probabilities, abs=0.005)


@given(st.integers(0, 1000), st.floats(0.02, 0.07))
def test_a_grainy_background_around_a_bright_patch_is_no_border(seed, grain):
    picture = np.random.default_rng(seed).normal(0.4, grain, (64, 64))
    picture[20:40, 8:30] += 0.4
    assert content_box(pleura.Scan.from_array(picture.clip(0, 1))).is_whole
