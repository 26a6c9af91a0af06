"""Pseudonyms for patient ids. Without the user's key, trying record numbers reveals nothing."""

import hmac
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from platformdirs import user_config_path

_KEY_BYTES = 32

_passing_key: ContextVar[bytes] = ContextVar("pseudonym key", default=b"")


@contextmanager
def keyed_by(key: bytes) -> Iterator[None]:
    """Within this block and thread, `key` takes the place of the user's."""
    token = _passing_key.set(key)
    try:
        yield
    finally:
        _passing_key.reset(token)


def pseudonym(text: str) -> str:
    return pseudonyms([text])[0]


def pseudonyms(texts: Iterable[str]) -> list[str]:
    key = (
        _passing_key.get()
        or os.fsencode(os.environ.get("PLEURA_PSEUDONYM_KEY", ""))
        or _stored_key()
    )
    digests = (hmac.digest(key, text.encode(errors="replace"), "sha256") for text in texts)
    return [f"patient-{digest.hex()[:12]}" for digest in digests]


@cache
def _stored_key() -> bytes:
    """The key in the file, made if need be. Failing that, one for this process only."""
    path = user_config_path("pleura", appauthor=False) / "pseudonym.key"
    fresh = secrets.token_hex(_KEY_BYTES).encode()
    with suppress(OSError):
        if not path.exists():
            _publish(path, fresh)
    with suppress(OSError):
        return path.read_bytes().strip() or fresh
    return fresh


def _publish(path: Path, key: bytes) -> None:
    """A link appears whole and never replaces a file, so the first of several processes wins."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # Only its owner may read it.
        draft.write(key)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
