"""The operator's log. It holds no token, file name, clinical value or answer."""

import logging
import traceback
from pathlib import Path

log = logging.getLogger("pleura.bot")


def fault(error: BaseException) -> str:
    """An error's kind and place. Its text may hold a URL, and so the token, or a patient's data."""
    places = traceback.extract_tb(error.__traceback__)
    where = f" at {Path(places[-1].filename).name}:{places[-1].lineno}" if places else ""
    return type(error).__name__ + where
