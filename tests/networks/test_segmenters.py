import numpy as np
import pytest

from pleura.imaging.graphs import Graph
from pleura.imaging.lung_masks import resize_mask
from pleura.imaging.resizing import resize
from pleura.learning.schedule import Schedule
from pleura.runner import Runner

torch = pytest.importorskip("torch")

from pleura.networks.augmentation import FilmBatches
from pleura.networks.export import traced_graph
from pleura.networks.loop import fit
from pleura.networks.segmentation import MaskRcnn


@pytest.fixture
def batches(film):
    return FilmBatches(resize(film[0], 96, 96)[None], resize_mask(film[1], 96, 96)[None], 64, 0)


def test_augmentation_moves_the_mask_with_the_film_and_keeps_the_right_lung_on_the_left(batches):
    pictures, masks = batches(np.zeros(30, int), np.random.default_rng(0))
    assert len({picture.tobytes() for picture in pictures}) == 30
    across = (masks * np.arange(64)).sum(axis=(2, 3)) / masks.sum(axis=(2, 3))
    assert (across[:, 0] < across[:, 1]).all()
    lungs = masks.any(axis=1, keepdims=True)
    assert pictures[lungs].mean() < pictures[~lungs].mean() - 0.7


def test_mask_rcnn_learns_a_film_and_its_graph_agrees(batches):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network, rows = MaskRcnn(64, "random"), np.zeros(2, int)
    schedule = Schedule(epochs=50, batch_size=2, learning_rate=2e-3)
    fit(network, lambda rows, _: batches(rows, None), rows, schedule, seed=0, runner=Runner(jobs=1))
    pictures, masks = batches(rows[:1], None)
    # Traced on another picture, so that a graph which froze its detections would show.
    graph = Graph(traced_graph(network, torch.from_numpy(np.roll(pictures, 3, axis=3))))
    maps = graph.run(pictures)
    np.testing.assert_allclose(maps, network(torch.from_numpy(pictures)).detach(), atol=1e-4)
    assert 2 * ((maps > 0) & masks).sum() / ((maps > 0).sum() + masks.sum()) > 0.8
