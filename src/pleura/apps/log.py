"""The operator's log. It holds no token, file name, header value or clinical value."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("pleura.apps")


def fault(error: BaseException) -> str:
    """An error's kind and place. Its text may hold a patient's data, or a URL with a token."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return type(error).__name__ + f" at {places}" * bool(places)


@contextmanager
def logging_to(write: Callable[[str], None]) -> Iterator[None]:
    """Give `write` each line with its time, from one thread at a time."""

    class Writer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            write(self.format(record))

    handler = Writer()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def silence(*libraries: str) -> None:
    """For those whose own logs quote what was sent."""
    for name in libraries:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
