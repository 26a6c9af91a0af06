from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from unittest.mock import patch

import numpy as np
import pytest

from pleura.errors import PleuraError
from pleura.learning.samples import Samples
from pleura.learning.schedule import Schedule
from pleura.scans.scan import Modality

torch = pytest.importorskip("torch")

import onnx
import torchvision

from pleura.imaging.graphs import Graph
from pleura.networks import classification
from pleura.networks.augmentation import varied_channels
from pleura.networks.backbones import Transfer
from pleura.networks.classification import (
    FeatureSvm,
    NetworkClassifier,
)
from pleura.networks.export import between_exports, export_graph, graph_template, with_weights
from pleura.networks.multi_scale import multi_scale_network

PATIENTS = np.arange(60) // 2
LABELS = (PATIENTS % 3 == 0).astype(int)
SCHEDULE = Schedule(epochs=12, batch_size=12, learning_rate=0.01)


def bars(seed, channels=2, **clinical):
    """In the last channel only, class 1 has an upright bar and class 0 a level one."""
    pictures = np.random.default_rng(seed).normal(0, 0.3, (60, channels, 64, 64))
    pictures[LABELS == 1, -1, :, 28:36] += 1
    pictures[LABELS == 0, -1, 28:36, :] += 1
    samples = Samples.of_scans([pictures.astype(np.float16)], [{}], {})
    return Samples(samples.values, clinical, samples.pictures)


@pytest.mark.parametrize("fusion", ["early", "mid", "late"])
def test_each_fusion_learns_a_tiny_problem(fusion):
    build = partial(multi_scale_network, 2, fusion=fusion, width=2)
    fitted = NetworkClassifier(build, SCHEDULE).fit(bars(0), LABELS, PATIENTS)
    assert (fitted.predict(bars(1)) == LABELS).mean() > 0.9


def linear(classes):
    return torch.nn.Sequential(
        torch.nn.AvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(128, classes)
    )


def test_early_stopping_validates_on_whole_training_patients_with_classes_weighed_alike(
    monkeypatch,
):
    seen = {}

    def spy(network, load_batch, rows, schedule, *, validation_rows, **_):
        seen.update(rows=rows, validation=validation_rows, weights=load_batch(rows, None)[2])

    monkeypatch.setattr(classification, "fit", spy)
    NetworkClassifier(linear, SCHEDULE).fit(bars(0), LABELS, PATIENTS)
    assert len(seen["validation"]) == 12 and len(seen["rows"]) == 48
    assert set(PATIENTS[seen["rows"]]).isdisjoint(PATIENTS[seen["validation"]])
    assert np.bincount(LABELS[seen["rows"]], seen["weights"]) == pytest.approx([24, 24])


def test_the_svm_replaces_the_last_layer():
    fitted = FeatureSvm(linear).fit(bars(0), LABELS, PATIENTS)
    assert np.array_equal(fitted.predict(bars(1)), LABELS)


def test_clinical_values_count_beside_the_pictures():
    labels = PATIENTS % 2
    crp = np.random.default_rng(0).normal(labels * 9.0)
    fitted = FeatureSvm(linear).fit(bars(0, crp=crp), labels, PATIENTS)
    assert np.array_equal(fitted.predict(bars(1, crp=crp)), labels)


RESNET = Transfer(backbone="resnet18", weights="random", side=64)


@pytest.mark.parametrize(
    "build",
    [
        partial(multi_scale_network, 3, fusion="early", width=4),
        partial(RESNET.with_new_dense_layers, hidden=16, dropout=0.5),
    ],
    ids=["multi-scale", "resnet"],
)
def test_a_graph_agrees_with_pytorch_although_its_template_came_from_other_weights(build):
    torch.manual_seed(0)
    network, (example, other) = build(4), torch.randn(2, 1, 3, 64, 64)
    with torch.no_grad():  # Moves the statistics of batch normalisation.
        network(torch.randn(4, 3, 64, 64) * 3 + 1)
    graph = with_weights(graph_template(build(4), example, build), network)
    found = Graph(graph).run(other.numpy())
    np.testing.assert_allclose(found, network.eval()(other).detach(), atol=1e-4)
    assert np.ptp(found) > 0.01
    assert b".py" not in graph_text(graph)


def graph_text(graph):
    model = onnx.load_from_string(graph)
    for weights in model.graph.initializer:
        weights.ClearField("raw_data")
    return model.SerializeToString()


def test_an_export_waits_for_the_networks_that_are_running():
    with ThreadPoolExecutor(1) as pool:
        exported = Event()
        with patch.object(torch.onnx, "export", side_effect=lambda *_, **__: exported.set()):
            with between_exports():
                pool.submit(export_graph, linear(2), torch.zeros(1, 2, 64, 64))
                assert not exported.wait(0.2)
            assert exported.wait(30)


def test_alexnet_loads_a_file_in_torchvisions_layout(tmp_path):
    original = torchvision.models.alexnet().eval()
    torch.save(original.state_dict(), tmp_path / "alexnet.pth")
    transfer = Transfer(backbone="alexnet", weights=str(tmp_path / "alexnet.pth"), side=227)
    body, _ = transfer.with_new_output(4).eval()
    picture = torch.randn(1, 3, 227, 227)
    torch.testing.assert_close(original.classifier[-1](body(picture)), original(picture))
    (tmp_path / "alexnet.pth").unlink()


@pytest.mark.parametrize("backbone", ["alexnet", "resnet18"])
def test_weights_that_cannot_be_loaded_never_become_random_ones(backbone, tmp_path):
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "wrong.pth")
    with pytest.raises(PleuraError, match=r"could not be loaded with the weights .*wrong\.pth"):
        Transfer(backbone=backbone, weights=str(tmp_path / "wrong.pth"), side=227).with_new_output(
            2
        )


@pytest.mark.parametrize(("modality", "sides"), [(Modality.ULTRASOUND, 2), (Modality.CT, 1)])
def test_channels_move_together_and_only_ultrasound_is_mirrored(modality, sides):
    channels, random = np.zeros((2, 64, 64), np.float32), np.random.default_rng(0)
    channels[:, 28:36, 12:20] = 1
    varied = np.stack([varied_channels(channels, modality, random) for _ in range(20)])
    assert np.array_equal(varied[:, 0], varied[:, 1])
    assert len(set(varied[:, 0, :, :32].any(axis=(1, 2)))) == sides
