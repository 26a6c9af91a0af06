"""Pictures as PNG or JPEG bytes, or as data URLs."""

import base64
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""Grey, RGB or RGBA."""

_SETTINGS = {"png": [], "jpeg": [cv2.IMWRITE_JPEG_QUALITY, 82]}
_TO_OPENCV = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}


def encoded(picture: Pixels, kind: Literal["png", "jpeg"] = "png") -> bytes:
    """A picture as a file's bytes. OpenCV writes PNG in a third of Pillow's time."""
    ordered = cv2.cvtColor(picture, _TO_OPENCV[picture.shape[2]]) if picture.ndim == 3 else picture
    return cv2.imencode(f".{kind}", ordered, _SETTINGS[kind])[1].tobytes()


def picture_url(picture: Pixels, kind: Literal["png", "jpeg"] = "png") -> str:
    """A picture as a data URL."""
    return data_url(encoded(picture, kind), kind)


def data_url(content: bytes, kind: str) -> str:
    """An image file's bytes as a data URL."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
