"""Running a trained network, stored as an ONNX graph, without PyTorch."""

import os

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.resizing import resize

MAX_SIDE = 1024
# Keeps the noise of a nearly flat picture from being raised to full contrast.
_LEAST_SPREAD = 0.01


class Graph:
    """One float32 input and one output. Threads may share it. Bad bytes raise `ValueError`."""

    def __init__(self, content: bytes) -> None:
        # Read at import. Without it, ONNX Runtime reports its start to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._content = content
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Scans run side by side, and one thread gives the same sums on every machine size.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, ["CPUExecutionProvider"], enable_fallback=False
            )
            (self._input,) = self._session.get_inputs()
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ValueError("not a usable ONNX graph") from error

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """For a cluster's workers, since a session does not pickle."""
        return type(self), (self._content,)

    @property
    def input_shape(self) -> tuple[int | None, ...]:
        """With None for a size that the graph leaves open."""
        return _fixed(self._input.shape)

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        """As the graph declares it. `run_as_declared` holds it to that."""
        return _fixed(self._session.get_outputs()[0].shape)

    def square_side(self, most: int) -> int:
        """Of the one square grey picture that it must take."""
        match self._input.shape:
            case (1, 1, int(rows), int(columns)) if 0 < rows == columns <= most:
                return rows
        raise ValueError("the graph does not take one square grey picture")

    @property
    def metadata(self) -> dict[str, str]:
        """The keys and values that the graph's author attached to it."""
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        """The graph's first output."""
        try:
            return self._session.run(None, {self._input.name: batch})[0]
        except Exception as error:
            raise ValueError("the ONNX graph failed to run") from error

    def run_as_declared(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        """As `run`, for a graph whose `output_shape` has been relied on."""
        if np.shape(output := self.run(batch)) != self.output_shape:
            raise ValueError("the ONNX graph's output is not of the shape that it declares")
        return output


def _fixed(shape: list[object]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in shape)


def standardised_square(frame: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Squeezed to `side` pixels each way, with mean 0 and standard deviation 1."""
    square = resize(frame, side, side)
    mean, spread = (np.float32(moment.item()) for moment in cv2.meanStdDev(square))
    return (square - mean) / max(spread, np.float32(_LEAST_SPREAD))
