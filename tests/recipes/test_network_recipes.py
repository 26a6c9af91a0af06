import json
import subprocess
import sys

import numpy as np
import pytest
import pywt
from model_parts import with_parts
from PIL import Image

import pleura
from pleura.cache import cache_folder
from pleura.errors import UsageError
from pleura.recipes.phase_cnn import PhaseCnn
from pleura.recipes.wavelet_cnn import WaveletCnn

TINY_PHASE = "phase-cnn:side=64,crop_side=64,width=2,frames=2,epochs=2,inputs=plain,symmetry1"
TINY_WAVELET = "wavelet-cnn:side=32,backbone=test_resnet,weights=random"


def test_the_presets_hold_the_papers_settings_and_give_way_to_the_users():
    phase, wavelet = PhaseCnn(preset="paper"), WaveletCnn(preset="paper", side=300)
    assert (phase.crop_side, phase.side, phase.learning_rate, phase.augment) == (
        334,
        512,
        1e-5,
        False,
    )
    assert (wavelet.backbone, wavelet.optimiser, wavelet.patience, wavelet.side) == (
        "alexnet",
        "sgd",
        5,
        300,
    )
    assert WaveletCnn(method="svm").channels == "plain" != WaveletCnn().channels


def test_any_subset_of_the_five_images():
    scan = pleura.Scan.from_array(np.random.default_rng(0).random((90, 120)))
    every, some = (PhaseCnn(inputs=names) for names in ("all", "symmetry2, enhanced"))
    assert some.inputs == ("enhanced1", "enhanced2", "symmetry2")
    assert np.array_equal(
        some.extract(some.view(scan)), every.extract(every.view(scan))[:, [1, 2, 4]]
    )


@pytest.mark.parametrize(
    "channels", ["LL-LH-HL", "LL-HH-HH", "LL-LL-LL", "LL-LL-HH", "LH-HL-HH", "plain"]
)
def test_each_channel_combination(channels):
    image = np.random.default_rng(0).random((128, 128))
    ((low, details),) = pywt.swt2(image, "db2", 1)
    bands = dict(zip(("plain", "LL", "LH", "HL", "HH"), (image, low, *details), strict=True))
    recipe = WaveletCnn(channels=channels, side=128)
    (found,) = recipe.extract(recipe.view(pleura.Scan.from_array(image)))
    np.testing.assert_allclose(
        found,
        np.broadcast_to([bands[name] for name in channels.split("-")], found.shape),
        atol=2e-3,
    )


def test_a_network_has_no_table_of_features(synthetic_manifest):
    with pytest.raises(UsageError, match="learns from pictures"):
        pleura.extract_features(synthetic_manifest, "phase-cnn")


def test_a_trained_network_predicts_the_same_without_pytorch(synthetic_manifest, tmp_path):
    pytest.importorskip("torch")
    model = pleura.train(synthetic_manifest, TINY_PHASE, folds=2, settings={"calibrate": False})
    result = pleura.Result.of(model)
    assert "Loss during training" in result.html and "Accuracy during training" in result.html
    for history in result.metrics["losses"]:
        assert len(history["training_accuracy"]) == len(history["training"])
        assert len(history["validation_accuracy"]) == len(history["validation"])
    model.save(tmp_path / "m.pleura")
    clip = pleura.load_cohort(synthetic_manifest).entries[0].path
    script = "import sys; sys.modules['torch'] = None; from pleura.__main__ import main; main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "predict", tmp_path / "m.pleura", clip, "--json"]
    )
    assert json.loads(printed)["p_rds"] == model.predict(clip).probabilities["rds"]


def ct_slice(random, tumour):
    picture = random.normal(0.25, 0.03, (32, 32))
    picture[10:22, 10:22] += 0.6 * tumour
    return picture.clip(0, 1)


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    pytest.importorskip("torch")
    folder, random = tmp_path_factory.mktemp("synthetic-ct"), np.random.default_rng(0)
    for number in range(24):
        path = folder / ("tumour" if number % 2 else "normal") / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray((ct_slice(random, number % 2) * 255).astype(np.uint8)).save(path)
    return pleura.load_cohort(folder, each_file_a_patient=True)


@pytest.fixture(scope="module")
def ct_model(slices):
    return pleura.train(slices, f"{TINY_WAVELET},method=svm", folds=2)


def test_a_volume_gets_one_answer_from_the_slices_that_show_disease(ct_model):
    random = np.random.default_rng(1)
    volume = [ct_slice(random, number in (6, 7)) for number in range(20)]
    answer = ct_model.predict(pleura.Scan.from_array(volume))
    assert (answer.prediction, answer.frames) == ("tumour", (6, 7))
    assert answer.reason == "decided by slices 7, 8"
    assert ct_model.predict(pleura.Scan.from_array(volume[8:])).prediction == "normal"
    assert b'"random"' not in ct_model.to_bytes()[:4000]


def test_a_real_series_and_volume_go_through_predict(ct_model, shared_data):
    files = [shared_data / "formats" / name for name in ("ct_series", "nifti")]
    assert {answer.status for answer in ct_model.predict_each(files)} == {"refused"}
    unguarded = with_parts(ct_model, detector=None)  # It has seen only synthetic slices.
    series, volume = unguarded.predict_each(files)
    assert (series.status, len(series.frames), volume.status, len(volume.frames)) == (
        "ok",
        2,
        "ok",
        3,
    )


def test_networks_give_the_same_result_for_any_jobs(slices):
    recipe = f"{TINY_WAVELET},epochs=2"
    one, many = (pleura.evaluate(slices, recipe, folds=2, jobs=jobs).metrics for jobs in (1, 2))
    assert one == many


def test_an_interrupted_evaluation_does_not_train_its_finished_folds_again(slices, monkeypatch):
    from pleura.networks.loop import _Trainer

    recipe = f"{TINY_WAVELET},epochs=3,calibrate=false"
    epochs, train_epoch = [], _Trainer.train_epoch

    def interrupted(*arguments):
        epochs.append(1)
        if len(epochs) == 5:
            raise KeyboardInterrupt
        train_epoch(*arguments)

    monkeypatch.setattr(_Trainer, "train_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pleura.evaluate(slices, recipe, folds=2, jobs=1)
    resumed = pleura.evaluate(slices, recipe, folds=2, jobs=1)
    assert len(epochs) == 5 + 3
    assert not list(cache_folder().glob("*.checkpoint"))
    assert resumed.metrics == pleura.evaluate(slices, recipe, folds=2, cache=False).metrics
