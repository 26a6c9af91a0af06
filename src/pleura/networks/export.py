"""A trained network to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import nn

OPSET = 17


def export_graph(network: nn.Module, example: torch.Tensor, *, any_batch: bool = False) -> bytes:
    buffer = io.BytesIO()
    # The tracing exporter is the one that torchvision's detectors are written for.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["pictures"],
            dynamic_axes={"pictures": {0: "batch"}} if any_batch else None,
        )
    return buffer.getvalue()


def with_metadata(graph: bytes, metadata: Mapping[str, str]) -> bytes:
    model = onnx.load_from_string(graph)
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()
