"""Optional packages."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pleura.errors import PleuraError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = install_advice(extra, _origin())
        raise PleuraError(
            f"{purpose} needs {error.name}, which is not installed. {advice}"
        ) from error


def install_advice(extra: str, origin: dict[str, Any]) -> str:
    """The command that installs an extra from where this copy came from, as PEP 610 records it."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    pip, url = f"{python} -m pip install", origin.get("url", "")
    quoted_on_windows = sys.platform == "win32" and " " in sys.executable
    hint = " (in PowerShell, with & in front)" if quoted_on_windows else ""
    path = Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None
    gone = not url or (path and not path.exists())
    if gone or "dir_info" in origin:
        return f'In {"a clone of Pleura" if gone else path}, run{hint}:\n  {pip} ".[{extra}]"'
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # Older pips insist on a host.
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f'Run{hint}:\n  {pip} "pleura[{extra}] @ {url}"'


def _origin() -> dict[str, Any]:
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError, ValueError):
        return json.loads(metadata.distribution("pleura").read_text("direct_url.json") or "")
    return {}
