import numpy as np
import pytest

from pleura.features.signs.network import SignMaps, sign_maps
from pleura.imaging.graphs import Graph
from pleura.scans.simulator.scenes import MAPS, SHAPE, draw_scene


def test_training_gives_a_graph_with_a_map_for_each_sign():
    training = pytest.importorskip("pleura.networks.sign_training")
    graph = Graph(training.train(scenes=4, steps=2))
    maps = graph.run(np.zeros((1, 1, *SHAPE), np.float32))
    assert maps.shape == (1, len(SignMaps._fields), SHAPE[0] // 2, SHAPE[1] // 2)
    assert SignMaps._fields == MAPS


def test_the_shipped_network_finds_the_line_and_other_organs_in_unseen_synthetic_scenes():
    random, on_line, told = np.random.default_rng(1), [], []
    for _ in range(40):
        frame, truth = draw_scene(random)
        maps = sign_maps(frame.repeat(2, axis=1)[None])
        told.append((maps.organ.mean() > 0.5) == truth[-1].all())
        if truth[0].max() > 0.9:
            row, ray = np.unravel_index(maps.pleura.argmax(), maps.pleura.shape)
            on_line.append(truth[0, row, ray // 2] > 0.2)
    assert np.mean(on_line) > 0.85 and np.mean(told) > 0.85
