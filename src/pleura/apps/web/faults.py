"""Logging a fault of ours without what was sent."""

import logging
import traceback
from pathlib import Path

_log = logging.getLogger("pleura.serve")


def log_fault(error: BaseException) -> None:
    """The kind and the place only, since a message may quote a name or a value."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    _log.error("A fault in Pleura: %s at %s", type(error).__name__, places)
