import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from chest_films import synthetic_film
from model_parts import with_parts
from PIL import Image

import pleura
from pleura.errors import PleuraError
from pleura.extraction.extractor import Extractor
from pleura.recipes.auto import Auto
from pleura.scans.scan import Modality
from pleura.scans.simulator import simulate_clip

QUIET = {"stress": 0, "progress": False}
# The chest encoder knows only real films, so it is tested in test_chest_models.py.
AS_IT_IS = "auto:chest=none"
ILL = {"ill": ["viral", "bacterial"]}


@pytest.fixture(scope="module")
def film_model(film_manifest):
    return pleura.train(pleura.load_cohort(film_manifest, merge=ILL), AS_IT_IS, stress=8)


def test_it_is_the_default_and_tells_the_modality_from_the_pictures(film_model, synthetic_manifest):
    assert (film_model.recipe.name, film_model.modality) == ("auto", "xray")
    clips = pleura.evaluate(synthetic_manifest, **QUIET).metrics
    assert clips["modality"] == "ultrasound" and clips["scan"]["auc"]["low"] > 0.6
    assert "measured signs and motion" in clips["evidence"]


def test_the_report_names_what_was_used_and_how_far_to_trust_it(film_model):
    page = pleura.Result.of(film_model).html
    for words in ("Texture of the lungs", "calibration error", "224"):
        assert words in page
    assert sum(film_model.card.evidence.values()) == pytest.approx(1)
    assert film_model.card.altered["untouched"] == 1


def test_a_saved_model_answers_alike_and_without_heavy_libraries(film_model, tmp_path):
    film_model.save(tmp_path / "m.pleura")
    Image.fromarray(synthetic_film(99, mottled=True)[0]).save(tmp_path / "film.png")
    answer = film_model.predict(tmp_path / "film.png")
    assert (answer.prediction, answer.status) == ("ill", "ok")
    assert pleura.load_model(tmp_path / "m.pleura").predict(tmp_path / "film.png") == answer
    script = (
        "import sys, pleura; pleura.load_model('m.pleura').predict('film.png');"
        "print({'numba', 'pandas', 'scipy', 'sklearn', 'torch'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"set()"


def test_a_model_refuses_what_it_does_not_know(film_model, synthetic_manifest):
    clip = pleura.load_cohort(synthetic_manifest).entries[0].path
    noise = np.random.default_rng(0).random((200, 200))
    upside_down = synthetic_film(99)[0][::-1] / 255
    for scan in (clip, *map(pleura.Scan.from_array, (noise, 0 * noise, 1 - upside_down))):
        answer = film_model.predict(scan)
        assert (answer.status, answer.prediction, answer.probabilities) == ("refused", None, {})
        assert answer.reason


def test_outlines_beyond_the_usual_are_uncertain_and_beyond_the_known_refused(film_model):
    film = pleura.Scan.from_array(synthetic_film(99, mottled=True)[0] / 255)
    known, recipe = film_model.classifier.detector, film_model.recipe
    (distance,) = known.reconstruction_error.distances(recipe.extract(recipe.view(film)))

    def with_limits(*shares):
        limits = dict(zip(("usual", "known"), (distance * share for share in shares), strict=True))
        error = known.reconstruction_error.model_copy(update=limits)
        return with_parts(
            film_model, detector=known.model_copy(update={"reconstruction_error": error})
        )

    usual, unusual, unknown = (
        with_limits(*shares).predict(film) for shares in ((1.1, 1.2), (0.9, 1.1), (0.8, 0.9))
    )
    assert (usual.status, unusual.status, unknown.status) == ("ok", "uncertain", "refused")
    assert unusual.probabilities == usual.probabilities and "few of the scans" in unusual.reason
    assert "outlines" in unknown.reason
    assert film_model.pool([unusual, unknown]).status == "uncertain"
    assert film_model.pool([unusual, usual]).status == "ok"


def test_no_frame_is_decoded_twice_and_only_a_moving_clip_has_motion():
    recipe, calls = Auto(embedding="none").settled(Modality.ULTRASOUND), []
    clip = simulate_clip("normal", seed=0, frames=30).scan
    watched = replace(clip, decode=lambda numbers: calls.append(numbers) or clip.decode(numbers))
    motion = np.char.startswith(recipe.feature_names(), "motion.")
    moving, frozen = (
        Extractor(recipe).extract(scan)[0].values
        for scan in (watched, pleura.Scan.from_array(clip.frames([0] * 30)))
    )
    assert calls[0] == [0] and len(calls) == 2  # The first looks for a border.
    assert sum(map(len, calls)) == len(set().union(*calls))
    assert np.isfinite(moving).all() and np.isnan(frozen[:, motion]).all() and motion.any()
    assert np.isfinite(frozen[:, recipe.ood_features()]).all()


def test_random_labels_and_hidden_copies_score_at_chance(tmp_path):
    rows, figures = [], []
    for patient in range(40):
        film = Image.fromarray(synthetic_film(patient, mottled=True)[0])
        for name, copy in (("png", film), ("jpg", film.point(lambda grey: 0.9 * grey))):
            copy.save(tmp_path / f"{patient}.{name}", quality=92)
            rows.append((f"{patient}.{name}", f"synthetic-{name}-{patient}"))
    for seed in range(6):  # One draw of 40 labels can be far from chance by luck.
        labels = np.repeat(np.random.default_rng(seed).permutation(["a", "b"] * 20), 2)
        table = pd.DataFrame(rows, columns=["path", "subject"]).assign(label=labels)
        table.to_csv(tmp_path / "manifest.csv")
        result = pleura.evaluate(tmp_path, AS_IT_IS, **QUIET)
        figures.append(result.metrics["scan"]["balanced_accuracy"]["value"])
    assert np.mean(figures) < 0.62
    assert (result.predictions.groupby(np.arange(80) // 2)["fold"].nunique() == 1).all()
    assert "more than one patient" in result.metrics["cautions"][0]
    assert (result.predictions["status"] == "uncertain").mean() > 0.7


def with_rows(manifest, folder, *rows):
    table = pd.read_csv(manifest)[["path", "label", "subject"]]
    table["path"] = f"{manifest.parent}/" + table["path"]
    pd.concat([table, pd.DataFrame(rows, columns=table.columns)]).to_csv(folder / "manifest.csv")
    return folder


def test_another_recipe_or_a_stray_header_does_not_set_the_modality(
    film_manifest, film, tmp_path, write_dicom
):
    both = pleura.evaluate(
        film_manifest, ["dtcwt-lda:rows=64,columns=64,levels=1", "auto"], **QUIET
    )
    assert both.metrics["modality"] == "xray"
    write_dicom(film[0], "stray.dcm", Modality="CT")
    with pytest.raises(PleuraError, match=r"stray.dcm.*this is CT"):
        pleura.train(with_rows(film_manifest, tmp_path, ("stray.dcm", "normal", "stray")))


def test_clips_among_films_are_told_at_the_top(film_manifest, synthetic_manifest, tmp_path):
    clips = pleura.load_cohort(synthetic_manifest).entries[:8:2]
    rows = [(entry.path, "normal", f"clip-{entry.subject}") for entry in clips]
    model = pleura.train(with_rows(film_manifest, tmp_path, *rows), AS_IT_IS, **QUIET)
    assert any("do not look like xray: 4 of 34" in caution for caution in model.card.cautions)


def test_one_mistyped_label_does_not_spoil_the_calibration(film_manifest, tmp_path):
    Image.fromarray(synthetic_film(77)[0]).save(tmp_path / "typo.png")
    folder = with_rows(film_manifest, tmp_path, ("typo.png", "nromal", "synthetic-77"))
    model = pleura.train(pleura.load_cohort(folder, merge=ILL), AS_IT_IS, **QUIET)
    assert model.predict(film_manifest.parent / "0.png").probabilities["normal"] > 0.8


def test_a_cohort_too_large_for_memory_is_refused_before_it_is_measured(film_manifest, monkeypatch):
    monkeypatch.setattr("pleura.extraction.intake.physical_memory", lambda: 10**6)
    monkeypatch.delattr("pleura.experiment.extract_cohort")
    with pytest.raises(PleuraError, match="GB of memory"):
        pleura.evaluate(film_manifest)


def test_a_large_cohort_has_the_same_share_of_each_class_augmented(film_manifest, monkeypatch):
    monkeypatch.setattr("pleura.extraction.intake.MOST_AUGMENTED", 10)
    cohort = pleura.load_cohort(film_manifest, merge=ILL)
    study = pleura.evaluate(cohort, AS_IT_IS, cv="holdout", **QUIET).evaluation
    samples = study.results[0].validation.data.samples
    assert np.bincount(study.roster.labels[samples.originals[30:]]).tolist() == [5, 5]


def test_the_cache_changes_no_byte_of_a_model(film_manifest):
    models = [pleura.train(film_manifest, cache=cache, **QUIET) for cache in (True, False)]
    assert models[0].to_bytes() == models[1].to_bytes()


def test_a_series_is_decided_by_its_least_normal_slices(tmp_path):
    random, lines = np.random.default_rng(0), ["path,label,subject"]

    def ct_slice(tumour):
        picture = random.normal(0.4, 0.03, (64, 64))
        picture[20:34, 14:28] += 0.4 * tumour
        return picture.clip(0, 1)

    for number in range(16):
        Image.fromarray(np.uint8(255 * ct_slice(number % 2))).save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{('normal', 'tumour')[number % 2]},synthetic-{number}")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    model = pleura.train(tmp_path, "auto:refuse_unfamiliar=false", modality="ct", **QUIET)
    answer = model.predict(pleura.Scan.from_array([ct_slice(n in (4, 5)) for n in range(12)]))
    assert (answer.prediction, answer.frames) == ("tumour", (4, 5))
    long = model.predict(pleura.Scan.from_array([ct_slice(95 <= n < 104) for n in range(300)]))
    assert "tumour" in long.possible and set(long.frames) < set(range(95, 104))
    clear = model.predict(pleura.Scan.from_array([ct_slice(False) for _ in range(300)]))
    assert clear.prediction == "normal"
    assert model.pool([clear, answer, clear]).probabilities == answer.probabilities


def test_slices_beyond_the_lungs_are_left_out():
    down, across = np.indices((96, 96)) - 48
    body, grain = np.hypot(down, across) < 44, np.random.default_rng(0).normal(0, 0.02, (96, 96))
    radii = (0, 2, 5, 16, 16, 12, 2, 5)
    series = [0.1 + 0.6 * body * (np.hypot(down, abs(across) - 20) >= radius) for radius in radii]
    recipe = Auto(embedding="none").settled(Modality.CT)
    assert recipe.view(pleura.Scan.from_array(series + grain)).numbers == [2, 3, 4, 5]
    assert recipe.view(pleura.Scan.from_array(series[:1] * 2 + grain)).numbers == [0, 1]


def test_features_have_a_name_each(film_manifest):
    table = pleura.extract_features(film_manifest, AS_IT_IS)
    assert len(table) == 30 and table.filter(like="lungs.").notna().all(axis=None)
    inside = pleura.extract_features(film_manifest, f"{AS_IT_IS},whole=false")
    assert inside.equals(table.drop(columns=table.filter(like="picture.").columns))
