"""Who may talk to the server."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_SERVE_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")


@dataclass(frozen=True, kw_only=True)
class Access:
    token: str = field(default="", repr=False)
    names: frozenset[str] = frozenset()
    """What the server may be called, besides localhost and an address."""
    shared: bool = False
    """Whether other computers can reach it."""

    @classmethod
    def for_host(cls, host: str, names: Iterable[str], token: str) -> Self:
        known = {name.lower() for name in names}
        for name in known:
            if _name_in(name) != name:
                raise UsageError(f"--allow-host takes a name such as lab.example, not {name!r}.")
        # A name on loopback means that a proxy passes others on.
        shared = bool(known) or not _is_loopback(host.lower())
        if (shared or token) and not _TOKEN.fullmatch(token):
            why = "Other computers could reach this server, so it needs an access token. " * shared
            raise UsageError(
                f"{why}Set {TOKEN_VARIABLE} to 16 or more ASCII characters without spaces, such "
                'as those from:\n  python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return cls(token=token, names=frozenset(known | {host.lower()}), shared=shared)

    def knows_host(self, header: str) -> bool:
        """A stranger's page can point its own name at us, but it cannot do so with an address."""
        name = _name_in(header.lower())
        if not name:
            return False
        return _is_loopback(name) or name in self.names or (self.shared and bool(_address(name)))

    def accepts(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        # Digests are of one length, so the time does not tell the token's length either.
        digests = (hashlib.sha256(text.encode()).digest() for text in (given.strip(), self.token))
        return not self.token or (hmac.compare_digest(*digests) and scheme.lower() == "bearer")


def is_own_origin(origin: str | None, host: str) -> bool:
    """Programs send no origin. A browser sends that of the page which asks."""
    return origin is None or origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")


def _name_in(header: str) -> str:
    match = _HOST.fullmatch(header)
    return (match[1] or match[2]) if match else ""


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
