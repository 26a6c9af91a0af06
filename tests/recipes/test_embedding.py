import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import pleura
from pleura.errors import PleuraError, UsageError
from pleura.recipes import embedding
from pleura.recipes.auto import Auto
from pleura.recipes.embedding import fetch_embedder
from pleura.recipes.settings import FROM_MODEL_FILE
from pleura.scans.scan import Modality

torch = pytest.importorskip("torch")

from pleura.networks.export import traced_graph  # noqa: E402

QUICK = {"stress": 0, "folds": 2, "progress": False}
MEAN, STD = 0.5307, 0.2583


def noise(side):
    return np.random.default_rng(1).random((side, side), np.float32)


def write_preprocessor(folder, side):
    config = {"crop_size": {"height": side, "width": side}, "size": {"shortest_edge": side + 9}}
    config |= {"image_mean": [MEAN] * 3, "image_std": [STD] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))


def write_onnx(path, network, colours=3):
    path.write_bytes(traced_graph(network, torch.zeros(1, colours, 64, 64)))
    return str(path)


@pytest.fixture
def tiny_dino(tmp_path):
    """Laid out like RAD-DINO, with its size, mean and spread, but with few, random weights."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=518, **sizes)).eval()
    model.save_pretrained(tmp_path / "dino")
    write_preprocessor(tmp_path / "dino", 518)
    return SimpleNamespace(model=model, folder=tmp_path / "dino")


def test_none_is_used_unless_asked_for():
    assert Auto().settled(Modality.XRAY).embedding is None


def test_a_transformers_folder_gives_its_own_features_with_its_own_preprocessing(tiny_dino):
    embedder, picture = fetch_embedder(str(tiny_dino.folder)), noise(518)
    pixels = torch.from_numpy((picture - MEAN) / STD).expand(1, 3, -1, -1)
    tokens = tiny_dino.model(pixels).last_hidden_state[0, 1:].detach()
    np.testing.assert_allclose(embedder.maps(picture), tokens.T.reshape(8, 37, 37), atol=1e-4)
    assert embedder.source == "dino"


def test_a_timm_folder_gives_its_own_features(tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet").eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    embedder, config = fetch_embedder(str(tmp_path)), model.pretrained_cfg
    picture = noise(config["input_size"][-1])
    mean, std = torch.tensor([config["mean"], config["std"]])[..., None, None]
    wanted = model.forward_features(((torch.from_numpy(picture) - mean) / std)[None])[0]
    np.testing.assert_allclose(embedder.maps(picture), wanted.detach(), atol=1e-4)


def test_converting_leaves_pytorch_out_of_the_users_process_and_tells_its_errors(tmp_path):
    (weights := tmp_path / "model.safetensors").write_bytes(b"not weights")
    (script := tmp_path / "script.py").write_text(
        "import sys, pleura\n"
        "from pleura.recipes.embedding import fetch_embedder\n"
        "try:\n"
        "    fetch_embedder(sys.argv[1])\n"
        "except pleura.PleuraError as error:\n"
        "    print('torch' in sys.modules, error)\n"
    )
    done = subprocess.run([sys.executable, script, weights], capture_output=True, text=True)
    (line,) = done.stdout.splitlines()
    assert line.startswith("False The embedding") and "header" in line


def test_a_revision_is_resolved_to_a_commit_that_keys_the_cache(tiny_dino, tmp_path, monkeypatch):
    commits, asked = {None: "a" * 40, "v1": "b" * 40}, []

    def download(name, file, revision):
        asked.append((file, revision))
        tiny_dino.folder = tiny_dino.folder.rename(tmp_path / commits.get(revision, revision))
        return tiny_dino.folder / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    latest, tagged = (Auto(embedding=f"lab/x{at}").settled(Modality.CT) for at in ("", "@v1"))
    assert [one.embedding.source for one in (latest, tagged)] == [
        f"lab/x@{commit}" for commit in commits.values()
    ]
    assert latest.cache_identity() != tagged.cache_identity()
    assert {at for file, at in asked if file != "config.json"} == set(commits.values())
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert fetch_embedder(tagged.embedding.source) == tagged.embedding


def test_code_in_a_folder_is_never_run(tiny_dino, tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    config = {"model_type": "own", "auto_map": classes}
    (tiny_dino.folder / "config.json").write_text(json.dumps(config))
    (tiny_dino.folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(PleuraError, match="custom code"):
        fetch_embedder(str(tiny_dino.folder))
    assert not (tmp_path / "ran").exists()


def test_missing_weights_never_become_random_ones(tiny_dino):
    tiny_dino.model.config.num_hidden_layers = 2
    tiny_dino.model.config.save_pretrained(tiny_dino.folder)
    with pytest.raises(PleuraError, match="weights lack"):
        fetch_embedder(str(tiny_dino.folder))


def test_an_onnx_file_needs_no_extra_and_travels_in_the_model(film_manifest, tmp_path, monkeypatch):
    path = write_onnx(tmp_path / "net.onnx", torch.nn.Conv2d(3, 6, 8, 8))
    for name in ("torch", "onnx", "huggingface_hub", "pleura.networks.embeddings"):
        monkeypatch.setitem(sys.modules, name, None)
    embedder = fetch_embedder(path)
    monkeypatch.undo()
    model = pleura.train(film_manifest, settings={"embedding": path, "copies": 0}, **QUICK)
    model.save(tmp_path / "m.pleura")
    (tmp_path / "net.onnx").unlink()
    loaded, film = pleura.load_model(tmp_path / "m.pleura"), film_manifest.parent / "0.png"
    assert loaded.recipe.embedding == embedder and embedder.source == "net.onnx"
    assert sum(name.startswith("embedding.") for name in loaded.recipe.feature_names()) == 6 * 4
    assert loaded.predict(film) == model.predict(film)


@pytest.mark.parametrize(
    ("colours", "preprocessor", "mean", "std"),
    [(1, False, 0, 1), (3, False, 0.485, 0.229), (1, True, MEAN, STD), (3, True, MEAN, STD)],
)
def test_an_onnx_files_pixels_are_standardised(colours, preprocessor, mean, std, tmp_path):
    if preprocessor:
        write_preprocessor(tmp_path, 64)
    embedder = fetch_embedder(write_onnx(tmp_path / "net.onnx", torch.nn.Identity(), colours))
    np.testing.assert_allclose(embedder.maps(noise(64))[0], (noise(64) - mean) / std, atol=1e-5)


def test_a_vector_is_a_map_of_one_patch(tmp_path):
    pooled = torch.nn.Sequential(torch.nn.AvgPool2d(64), torch.nn.Flatten())
    assert fetch_embedder(write_onnx(tmp_path / "n.onnx", pooled)).maps(noise(64)).shape == (
        3,
        1,
        1,
    )


def test_a_released_models_bare_graph_takes_pixels_as_they_are():
    graph = traced_graph(torch.nn.Identity(), torch.zeros(1, 1, 64, 64))
    settings = {"embedding": graph, "lungs": None, "chest": None}
    recipe = Auto.model_validate(settings, context=FROM_MODEL_FILE)
    assert np.array_equal(recipe.embedding.maps(noise(64))[0], noise(64))


def test_dinov2_is_fetched_and_converted(film):
    try:
        embedder = fetch_embedder("dinov2")
    except PleuraError:
        pytest.skip("needs facebook/dinov2-small from Hugging Face")
    maps = embedder.maps(np.asarray(Image.fromarray(film[0]).resize((196, 196)), np.float32) / 255)
    assert maps.shape == (3 * 384, 14, 14) and embedder.source == embedding.DINOV2_ON_THE_HUB
    # Trained weights see that the two lungs are alike, and unlike the spine between them.
    right, spine, left = (maps[-384:, 6, column] for column in (4, 7, 9))
    assert np.corrcoef(right, left)[0, 1] > np.corrcoef(right, spine)[0, 1]


@pytest.mark.parametrize("name", ["model.safetensors", "net.onnx", ""])
def test_one_that_was_asked_for_is_never_left_out_in_silence(name, tmp_path):
    (tmp_path / (name or "notes.txt")).write_bytes(b"not weights")
    with pytest.raises(PleuraError, match="could not be loaded"):
        Auto(embedding=tmp_path / name).settled(Modality.XRAY)


def test_one_too_large_for_a_model_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "MAX_BYTES", 10)
    with pytest.raises(PleuraError, match="over the limit"):
        fetch_embedder(write_onnx(tmp_path / "net.onnx", torch.nn.Identity()))


@pytest.mark.parametrize("typed", ["resnet", "auto", "nets/gone.onnx", "../gone", "C:\\gone\\net"])
def test_a_mistyped_file_is_not_looked_for_online(typed, film_manifest):
    with pytest.raises(UsageError, match=f"{re.escape(typed)} is not"):
        pleura.train(film_manifest, f"auto:embedding={typed}")
