"""Who may call the node."""

import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_NODE_TOKEN"
LEAST_TOKEN_LENGTH = 16

Address = IPv4Address | IPv6Address


def parse_title(text: str, option: str) -> str:
    title = text.strip(" ")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise UsageError(
            f"{option} {text!r}: an AE title is 1 to 16 ASCII characters, with no backslash."
        )
    return title


def parse_address(text: str, option: str) -> Address:
    try:
        address = ip_address("127.0.0.1" if text == "localhost" else text.strip("[]"))
    except ValueError:
        raise UsageError(f"{option}: {text!r} is not an IP address.") from None
    return getattr(address, "ipv4_mapped", None) or address


@dataclass(frozen=True)
class Caller:
    title: str
    address: Address | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """`TITLE`, or `TITLE@IP` for one that is pinned to its address."""
        title, pinned, address = text.rpartition("@")
        if not pinned:
            return cls(parse_title(text, "--caller"), None)
        return cls(parse_title(title, "--caller"), parse_address(address, "--caller"))


@dataclass(frozen=True)
class Access:
    title: str
    host: Address
    callers: tuple[Caller, ...]
    token: str = field(repr=False)

    @classmethod
    def parse(cls, title: str, host: str, callers: Sequence[str], token: str = "") -> Self:
        listed, address = tuple(map(Caller.parse, callers)), parse_address(host, "--host")
        if not listed:
            raise UsageError("List who may send scans, with --caller AE_TITLE for each.")
        if 0 < len(token) < LEAST_TOKEN_LENGTH:
            raise UsageError(f"{TOKEN_VARIABLE} must have {LEAST_TOKEN_LENGTH} characters or more.")
        unpinned = [caller.title for caller in listed if caller.address is None]
        if unpinned and not token and not address.is_loopback:
            raise UsageError(
                f"Other computers can reach {address}, and anyone can claim an AE title. Set "
                f"{TOKEN_VARIABLE} to a token that callers send as their passcode, or pin each "
                f"to its address: --caller {unpinned[0]}@IP."
            )
        return cls(parse_title(title, "--title"), address, listed, token)

    def objection(self, calling: str, peer: str, passcode: bytes) -> str:
        """Why this caller is turned away, or nothing."""
        addresses = [caller.address for caller in self.callers if caller.title == calling]
        if not addresses:
            return "it is not a listed caller"
        if parse_address(peer, "The caller") in addresses:
            return ""
        if None not in addresses:
            return "it is pinned to another address"
        if self.token and not hmac.compare_digest(passcode, self.token.encode()):
            return "its passcode is not the token"
        return ""
