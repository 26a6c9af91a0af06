"""From a PyTorch network to an ONNX graph.

Graphs stay in float32, since 8-bit arithmetic changes too many decisions.
"""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import Lock, Semaphore
from typing import Any

import onnx
import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

_OPTIONS: dict[str, Any] = {"opset_version": 18, "input_names": ["pictures"]}
_MOST_THREADS = 4096
_exporter, _running = Lock(), Semaphore(_MOST_THREADS)
_templates: dict[str, bytes] = {}

# For the whole process, since a filter around the call is not safe among threads.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)  # type: ignore[attr-defined]
warnings.filterwarnings("ignore", module=r"torch(vision)?\.|copyreg|pleura\.networks\.export")


def export_graph(network: nn.Module, example: Tensor) -> bytes:
    """The network as an ONNX graph, for inputs shaped like `example`."""
    with _exporter:
        template = _without_weights(network, example)
    return with_weights(template, network)


def graph_template(network: nn.Module, example: Tensor, maker: object) -> bytes:
    """The graph without its weights. That takes seconds, so all folds of one design share it.

    The `repr` of the network and that of its `maker` must together tell its design. Do not call
    this within `between_exports`.
    """
    design = repr((maker, network, example.shape))
    with _exporter:
        if design not in _templates:
            _templates[design] = _without_weights(network, example)
        return _templates[design]


def with_weights(template: bytes, network: nn.Module) -> bytes:
    """A whole, optimised graph, from a template and a network of its design."""
    model, weights = ir.from_proto(onnx.load_from_string(template)), _wrapped(network).state_dict()
    for name, value in model.graph.initializers.items():
        if name in weights:
            value.const_value = ir.tensor(weights[name].contiguous().numpy(), name=name)
    with _exporter:
        optimizer.optimize(model)
    # The exporter notes where each step came from, with the paths of this computer's files.
    graph = model.graph
    noted: list[Any] = [graph, *graph.inputs, *graph.initializers.values()]
    noted += [part for node in graph.all_nodes() for part in (node, *node.outputs)]
    for part in noted:
        part.metadata_props.clear()
    return ir.to_proto(model).SerializeToString()


@contextmanager
def between_exports() -> Iterator[None]:
    """Threads build and run networks within this, since an export changes PyTorch for them all."""
    with _running:
        yield


def traced_graph(network: nn.Module, example: Tensor) -> bytes:
    """As `export_graph`, by PyTorch's deprecated exporter. Only that can export Mask R-CNN."""
    buffer = io.BytesIO()
    with _exporter, torch.no_grad():
        torch.onnx.export(network.eval(), (example,), buffer, dynamo=False, **_OPTIONS)  # type: ignore[arg-type]
    return buffer.getvalue()


def with_metadata(graph: bytes, metadata: Mapping[str, str]) -> bytes:
    """The graph with these keys and values attached."""
    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _without_weights(network: nn.Module, example: Tensor) -> bytes:
    with ExitStack() as alone:  # Taking every place waits for all who are `between_exports`.
        for _ in range(_MOST_THREADS):
            alone.enter_context(_running)
        # Optimising would merge weights, which then could not be told by name.
        program: Any = torch.onnx.export(
            _wrapped(network).eval(),
            (example,),
            dynamo=True,
            optimize=False,
            verbose=False,
            **_OPTIONS,
        )
    model, names = program.model_proto, set(_wrapped(network).state_dict())
    for weights in model.graph.initializer:
        if weights.name in names:
            weights.ClearField("raw_data")
    return model.SerializeToString()


def _wrapped(network: nn.Module) -> nn.Module:
    """This prefixes the weights' names. One called `mean` would clash with the step so called."""
    return nn.Sequential(network)
