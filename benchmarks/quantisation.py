"""`python -m benchmarks.quantisation` shows what 8-bit arithmetic gains and costs in each network.

A network would be quantised if it gave the same decision for 99.5% of new patients' scans, with an
AUC within 0.003. Weights have 7 bits where they are signed, since without VNNI 8 would overflow.
"""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from onnxruntime import quantization
from sklearn.metrics import roc_auc_score

import pleura
from benchmarks.accuracy import DATA
from benchmarks.timing import best_times
from pleura.cohorts.cohort import Cohort, Entry
from pleura.imaging.graphs import Graph
from pleura.runner import Runner

MOST_TESTED, CALIBRATION_SCANS = 300, 24
SIGNED, UNSIGNED = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
SCHEMES = {
    "dynamic, matrix products only": None,
    "static, signed weights": {"weight_type": SIGNED, "reduce_range": True},
    "static, unsigned weights": {"weight_type": UNSIGNED},
}
RUN = Graph.run


def quantised(graph: bytes, static: dict | None, inputs: Sequence[np.ndarray]) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        Path(file := f"{folder}/graph.onnx").write_bytes(graph)
        quantization.quant_pre_process(file, file, skip_symbolic_shape=True)
        if static:
            feeds = ({"pictures": one} for one in inputs)
            reader = SimpleNamespace(get_next=partial(next, feeds, None))
            layers = ["Conv", "MatMul", "Gemm", "Add", "Relu", "MaxPool"]
            options = {"op_types_to_quantize": layers, "activation_type": UNSIGNED, **static}
            quantization.quantize_static(file, file, reader, per_channel=True, **options)
        else:
            quantization.quantize_dynamic(file, file, ["MatMul"], True, reduce_range=True)
        return Graph(Path(file).read_bytes())


def running(graph: bytes, instead: Callable) -> AbstractContextManager:
    """Within this, `instead(session, batch)` takes the place of that one graph."""

    def run(session: Graph, batch: np.ndarray) -> np.ndarray:
        return (instead if session._content == graph else RUN)(session, batch)

    return patch.object(Graph, "run", run)


def rows(
    name: str, model: pleura.Model, graph: bytes, known: Cohort, new: Cohort, disease: str
) -> Iterator[str]:
    def answers(entries: Sequence[Entry]) -> list[pleura.Prediction]:
        return list(Runner(progress=False).map(model.predict, [one.path for one in entries], ""))

    def auc(found: Sequence[pleura.Prediction]) -> float:
        pairs = zip(tested, found, strict=True)
        scored = [(e.label == disease, a.probabilities[disease]) for e, a in pairs if a.prediction]
        return roc_auc_score(*zip(*scored, strict=True))

    inputs, tested = [], new.entries[:: -(-len(new) // MOST_TESTED)]
    with running(graph, lambda session, batch: inputs.append(batch) or RUN(session, batch)):
        answers(known.entries[:: -(-len(known) // CALIBRATION_SCANS)])
    exact = answers(tested)
    for scheme, static in SCHEMES.items():
        small = quantised(graph, static, inputs)
        before, after = best_times(*(partial(one.run, inputs[0]) for one in (Graph(graph), small)))
        with running(graph, lambda _, batch, small=small: RUN(small, batch)):
            found = answers(tested)
        same = np.mean([a.prediction == b.prediction for a, b in zip(exact, found, strict=True)])
        figures = f"{before / after:.2f}x | {same:.1%} | {auc(found) - auc(exact):+.3f}"
        yield f"| {name} | {scheme} | {len(tested)} | {figures} |"


def halves(cohort: Cohort) -> list[Cohort]:
    """Of whole patients."""
    owners = sorted({entry.group or entry.subject for entry in cohort})
    parts = (set(owners[::2]), set(owners[1::2]))
    return [
        replace(cohort, entries=tuple(one for one in cohort if (one.group or one.subject) in part))
        for part in parts
    ]


def main() -> Iterator[str]:
    quick = {"stress": 0, "folds": 2, "progress": False}
    films = halves(pleura.load_cohort(DATA / "cxr-indiana"))
    chest = pleura.load_model("xray-chest")
    yield from rows("Chest encoder", chest, chest.recipe.chest.encoder, *films, "abnormal")
    model = pleura.train(films[0], "auto:chest=none,embedding=dinov2,copies=0", **quick)
    yield from rows("`dinov2`", model, model.recipe.embedding.graph, *films, "abnormal")
    slices = halves(pleura.load_cohort(DATA / "ct" / "manifest_iqoth.csv"))
    model = pleura.train(slices[0], "wavelet-cnn:calibrate=false", **quick)
    yield from rows("`wavelet-cnn`", model, model.classifier.predictor.graph, *slices, "malignant")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Network | Scheme | Scans | Speed | Same decision | Change in AUC |")
    print("| --- " * 6 + "|")
    for row in main():
        print(row, flush=True)
