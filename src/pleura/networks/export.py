"""A trained network to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping
from threading import Lock

import onnx
import torch
from torch import nn

OPSET = 17

_exporter = Lock()  # It keeps its state in globals.
# For the whole process, since a filter around the call is not safe among threads.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)  # type: ignore[attr-defined]
warnings.filterwarnings("ignore", module=r"torch(vision)?\.|pleura\.networks\.export")


def export_graph(network: nn.Module, example: torch.Tensor) -> bytes:
    buffer = io.BytesIO()
    # The tracing exporter is the one that torchvision's detectors are written for.
    with _exporter, torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["pictures"],
        )
    return buffer.getvalue()


def with_metadata(graph: bytes, metadata: Mapping[str, str]) -> bytes:
    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()
