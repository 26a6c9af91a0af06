import numpy as np
import pytest

from pleura.learning.schedule import Schedule
from pleura.runner import Runner

torch = pytest.importorskip("torch")

from pleura.networks.loop import Network, fit

INPUTS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
SCHEDULE = Schedule(epochs=30, batch_size=8, learning_rate=0.1, patience=3)


class Line(Network):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body = torch.nn.Sequential(torch.nn.Dropout(0.05), torch.nn.Linear(3, 1))

    def loss(self, inputs, targets):
        return ((self.body(inputs)[:, 0] - targets) ** 2).mean()


def batches(rows, random):
    """Rows from 32 on follow the opposite rule."""
    return INPUTS[rows], INPUTS[rows, 0] * np.where(rows < 32, 2, -2).astype(np.float32)


def train(load=batches, seed=0, **options):
    network = Line()
    history = fit(network, load, np.arange(32), SCHEDULE, seed=seed, runner=Runner(), **options)
    return network.body[1].weight.tolist()[0], history


def test_it_learns_and_follows_its_seed():
    weights, history = train()
    assert weights == pytest.approx([2, 0, 0], abs=0.25) and len(history.training) == 30
    assert train()[0] == weights != train(seed=1)[0]


def test_it_stops_early_and_keeps_the_best_weights():
    weights, history = train(validation_rows=np.arange(32, 40))
    assert len(history.validation) == 4 and history.validation[0] == min(history.validation)
    assert weights[0] < 1


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("pleura.networks.loop.SECONDS_BETWEEN_SAVES", 0)
    calls = []

    def interrupted(rows, random):
        calls.append(rows)
        if len(calls) == 42:
            raise KeyboardInterrupt
        return batches(rows, random)

    with pytest.raises(KeyboardInterrupt):
        train(interrupted, checkpoint=tmp_path / "run")
    assert train(interrupted, checkpoint=tmp_path / "run") == train()
    assert len(calls) == 30 * 4 + 2
