import sys

import numpy as np
import pytest
from PIL import Image

import pleura
from pleura.imaging.lung_masks import dice
from pleura.imaging.segmenter import BUILT_IN_FILE


def test_the_built_in_segmenter_is_small_and_gives_credit():
    assert BUILT_IN_FILE.stat().st_size < 5e6
    credit = BUILT_IN_FILE.with_suffix(".credit.txt").read_text().strip()
    assert pleura.load_segmenter().card["credit"] == credit


def test_segment_writes_masks_and_refuses_what_has_no_lungs(run, film, write_dicom, tmp_path):
    Image.fromarray(film[0]).save(tmp_path / "film.jpg")
    Image.fromarray(film[0] * 0).save(tmp_path / "blank.png")
    write_dicom(film[0], "1.2.840.7", Modality="CR")
    write_dicom(film[0], "echo.dcm", Modality="US")
    done = run("segment", *sorted(tmp_path.iterdir()), "-o", tmp_path / "masks")
    assert (
        done.status == 1 and "blank.png: refused: " in done.err and "this is ultrasound" in done.err
    )
    masks = {file.name: np.asarray(Image.open(file)) for file in (tmp_path / "masks").iterdir()}
    assert set(masks) == {"film.png", "1.2.840.7.png"}
    assert min(dice(masks["film.png"], film[1])) > 0.7


def test_masks_never_replace_films_or_each_other(run, film, tmp_path):
    for name in ("a.png", "A.jpg"):
        Image.fromarray(film[0]).save(tmp_path / name)
    assert "would share a name" in run("segment", tmp_path, "-o", tmp_path / "masks").err
    assert (
        "would replace the films"
        in run("segment", tmp_path / "a.png", "-o", tmp_path, "--force").err
    )
    assert np.array_equal(Image.open(tmp_path / "a.png"), film[0])


def test_a_damaged_segmenter_is_named(run, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(BUILT_IN_FILE.read_bytes()[:5000])
    done = run("segment", "film.png", "--segmenter", tmp_path / "cut.onnx", "-o", tmp_path)
    assert done.status == 1 and "cut.onnx cannot be used as a segmenter" in done.err


def test_training_without_the_extra_gives_the_install_line(
    run, film_manifest, tmp_path, monkeypatch
):
    monkeypatch.delitem(sys.modules, "pleura.networks.export", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    done = run("train-segmenter", film_manifest, "--epochs=1", "-o", tmp_path / "s.onnx")
    assert done.status == 1 and 'pip install ".[deep]"' in done.err


def test_a_users_segmenter_learns_and_travels_inside_a_model(run, film_manifest, film, tmp_path):
    pytest.importorskip("torch")
    path = tmp_path / "mine.onnx"
    done = run(
        "train-segmenter",
        film_manifest,
        "--epochs",
        14,
        "--jobs=1",
        "--credit",
        "Synthetic",
        "-o",
        path,
    )
    assert done.status == 0 and "Dice on 6 unseen patients" in done.out
    segmenter = pleura.load_segmenter(path)
    assert segmenter.card["dice"]["all"]["left"]["value"] > 0.85
    assert (
        b"synthetic-1" not in segmenter.content and str(tmp_path).encode() not in segmenter.content
    )

    model = pleura.train(film_manifest, "kurtosis-entropy", settings={"lungs": path})
    model.save(tmp_path / "m.pleura")
    path.unlink()
    loaded, scan = pleura.load_model(tmp_path / "m.pleura"), pleura.Scan.from_array(film[0] / 255)
    assert loaded.recipe.lungs == segmenter
    assert loaded.predict(scan) == model.predict(scan) and loaded.predict(scan).status == "ok"


def test_the_built_in_segmenter_on_films_from_other_hospitals(shared_data):
    films = pleura.load_cohort(shared_data / "cxr-masks").entries
    unseen = [entry for entry in films if entry.source == "montgomery"][:20]
    scores = [
        dice(pleura.segment(entry.path), np.asarray(Image.open(entry.mask))) for entry in unseen
    ]
    assert np.mean(scores, axis=0)[0] > 0.88
