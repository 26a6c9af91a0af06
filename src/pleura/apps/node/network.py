"""Who may call the node, and how much memory and disk a connection may use."""

import hmac
import re
import shutil
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any, Self

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu import P_DATA_TF

from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_NODE_TOKEN"
LEAST_TOKEN_LENGTH = 16

Address = IPv4Address | IPv6Address

SILENCE_SECONDS = 60
PDU_BYTES = 1 << 18
# For one PDU, and for a message that is not streamed to disk.
MOST_BYTES_IN_MEMORY = 1 << 22
# Left free, so that the results of waiting scans can still be written.
RESERVED_DISK_BYTES = 200_000_000
# Bits of the first byte of a message's fragment (PS3.8, E.2).
_COMMAND, _LAST = 1, 2


def parse_title(text: str, option: str) -> str:
    """A valid AE title, or a `UsageError` that names the option."""
    title = text.strip(" ")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise UsageError(
            f"{option} {text!r}: an AE title is 1 to 16 ASCII characters, with no backslash."
        )
    return title


def _parse_address(text: str, option: str) -> Address:
    try:
        address = ip_address("127.0.0.1" if text == "localhost" else text.strip("[]"))
    except ValueError:
        raise UsageError(f"{option}: {text!r} is not an IP address.") from None
    return getattr(address, "ipv4_mapped", None) or address


@dataclass(frozen=True)
class _Caller:
    title: str
    address: Address | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """`TITLE`, or `TITLE@IP` for one that is pinned to its address."""
        title, pinned, address = text.rpartition("@")
        if not pinned:
            return cls(parse_title(text, "--caller"), None)
        return cls(parse_title(title, "--caller"), _parse_address(address, "--caller"))


@dataclass(frozen=True)
class Access:
    """The node's own title and address, and who may call it."""

    title: str
    host: Address
    callers: tuple[_Caller, ...]
    token: str = field(repr=False)

    @classmethod
    def parse(cls, title: str, host: str, callers: Sequence[str], token: str = "") -> Self:
        """Parse the options. Off loopback, each caller needs a pinned address or the token."""
        listed, address = tuple(map(_Caller.parse, callers)), _parse_address(host, "--host")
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

    def rejection(self, calling: str, peer: str, passcode: bytes) -> str:
        """Why this caller is rejected. Empty if it is accepted."""
        addresses = [caller.address for caller in self.callers if caller.title == calling]
        if not addresses:
            return "it is not a listed caller"
        if _parse_address(peer, "The caller") in addresses:
            return ""
        if None not in addresses:
            return "it is pinned to another address"
        if self.token and not hmac.compare_digest(passcode, self.token.encode()):
            return "its passcode is not the token"
        return ""


class TransferLimits:
    """Bounds a connection's memory and disk use, by seeing each read before it happens."""

    def __init__(self, association: Association, folder: Path, most_object_bytes: int) -> None:
        self._messages, self._folder, self._most = association.dimse, folder, most_object_bytes
        self._object_bytes = 0
        # It stays set, so that an object that lost its end is not kept if room is made meanwhile.
        self._disk_was_full = False
        link: Any = association.dul.socket
        link.socket.settimeout(SILENCE_SECONDS)
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._receive, link.recv = link.recv, self._limited_receive
        association.bind(evt.EVT_PDU_RECV, self._drop_excess)

    def rejection(self, size: int) -> str:
        """Why an object of this size cannot be kept. Empty if it can."""
        if size > self._most:
            return f"the object is over the limit of {self._most / 1e6:g} MB"
        self._disk_was_full |= shutil.disk_usage(self._folder).free < RESERVED_DISK_BYTES
        return "the disk is nearly full" if self._disk_was_full else ""

    def _limited_receive(self, count: int) -> bytearray:
        message: Any = self._messages.message
        held = message.encoded_command_set.tell() + message.data_set.tell() if message else 0
        if held + count > MOST_BYTES_IN_MEMORY:
            raise ConnectionError("the message is too long")
        return self._receive(count)

    def _drop_excess(self, event: evt.Event) -> None:
        """Past a limit, an object is read and thrown away, so that the sender can be told why."""
        if not isinstance(event.pdu, P_DATA_TF):
            return
        for item in event.pdu.presentation_data_value_items:
            fragment = item.presentation_data_value
            if not fragment or fragment[0] & _COMMAND:
                continue
            if self.rejection(self._object_bytes):
                item.presentation_data_value = fragment[:1]
            is_last = fragment[0] & _LAST
            self._object_bytes = 0 if is_last else self._object_bytes + len(fragment) - 1


def hang_up(entity: AE) -> None:
    """Drop every connection at once. An orderly abort would wait for a stalled peer."""
    for association in entity.active_associations:
        link: Any = association.dul.socket
        with suppress(OSError, TypeError):  # It may be closed already, or be None.
            # Not `SSLSocket.shutdown`, which drops the encryption before the connection.
            socket.socket.shutdown(link.socket, socket.SHUT_RDWR)
        association.dul.kill_dul()
