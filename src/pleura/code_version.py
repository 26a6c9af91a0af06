"""A hash of the source itself, which no one can forget to raise."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("av", "nibabel", "numba", "numpy", "onnxruntime", "pillow", "pydicom", "pywavelets")


@cache
def code_version(*folders: str) -> str:
    """Of these folders of the package, and of the libraries that read and measure scans."""
    import cv2

    code = hashlib.sha256(repr([cv2.__version__, *map(metadata.version, _LIBRARIES)]).encode())
    for folder in folders:
        for source in sorted((Path(__file__).parent / folder).rglob("*.*")):
            if source.suffix in (".py", ".onnx"):
                code.update(source.read_bytes())
    return code.hexdigest()
