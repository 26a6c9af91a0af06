"""Running a trained network, stored as an ONNX graph, without PyTorch."""

import os

import numpy as np
from numpy.typing import NDArray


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

    def square_side(self, most: int) -> int:
        """Of the one square grey picture that it must take."""
        match self._input.shape:
            case (1, 1, int(rows), int(columns)) if 0 < rows == columns <= most:
                return rows
        raise ValueError("the graph does not take one square grey picture")

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            return self._session.run(None, {self._input.name: batch})[0]
        except Exception as error:
            raise ValueError("the ONNX graph failed to run") from error
