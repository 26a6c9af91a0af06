"""Optional packages."""

from collections.abc import Iterator
from contextlib import contextmanager

from pleura.errors import PleuraError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PleuraError(
            f"{purpose} needs {error.name}, which is not installed. In Pleura's folder, run:\n"
            f'  pip install ".[{extra}]"'
        ) from error
