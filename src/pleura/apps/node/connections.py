"""Limits on what a connection may take of memory, disk and time. pynetdicom sets none."""

import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from pynetdicom import AE
from pynetdicom.association import Association

SILENCE_SECONDS = 60
PDU_BYTES = 1 << 18
# For one PDU, and for a message that is not streamed to disk.
MOST_BYTES_IN_MEMORY = 1 << 22
# Left free, so that the results of waiting scans can still be written.
RESERVED_DISK_BYTES = 200_000_000


class Meter:
    """Sees each read from the socket before it happens."""

    def __init__(self, association: Association, folder: Path, most_object_bytes: int) -> None:
        self._messages, self._folder, self._most = association.dimse, folder, most_object_bytes
        self._dropped: dict[Path, str] = {}
        link: Any = association.dul.socket
        link.socket.settimeout(SILENCE_SECONDS)
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._receive, link.recv = link.recv, self._metered

    def objection(self, file: Path) -> str:
        """Why a received object cannot be kept, or nothing."""
        return self._dropped.pop(file, "") or self._excess(file.stat().st_size)

    def _excess(self, size: int) -> str:
        if size > self._most:
            return f"the object is over the limit of {self._most / 1e6:g} MB"
        is_full = shutil.disk_usage(self._folder).free < RESERVED_DISK_BYTES
        return "the disk is nearly full" * is_full

    def _metered(self, count: int) -> bytearray:
        message: Any = self._messages.message
        held = message.encoded_command_set.tell() + message.data_set.tell() if message else 0
        if held + count > MOST_BYTES_IN_MEMORY:
            raise ConnectionError("the message is too long")
        if message and (file := message._data_set_file):
            path = Path(file.name)
            if reason := self._dropped.get(path) or self._excess(file.tell()):
                # The rest is read and thrown away, so that the sender can be told why.
                self._dropped[path] = reason
                file.seek(0)
                file.truncate()
        return self._receive(count)


def hang_up(entity: AE) -> None:
    """At once. An orderly abort would wait for a peer that has stalled."""
    for association in entity.active_associations:
        link: Any = association.dul.socket
        with suppress(OSError, AttributeError):
            link.socket.shutdown(socket.SHUT_RDWR)
        association.dul.kill_dul()
