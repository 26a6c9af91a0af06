"""Limits on what a connection may take of memory, disk and time. pynetdicom sets none."""

import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu import P_DATA_TF

SILENCE_SECONDS = 60
PDU_BYTES = 1 << 18
# For one PDU, and for a message that is not streamed to disk.
MOST_BYTES_IN_MEMORY = 1 << 22
# Left free, so that the results of waiting scans can still be written.
RESERVED_DISK_BYTES = 200_000_000
# Bits of the first byte of a message's fragment (PS3.8, E.2).
_COMMAND, _LAST = 1, 2


class Meter:
    """Sees each read from the socket before it happens, and each fragment before it is written."""

    def __init__(self, association: Association, folder: Path, most_object_bytes: int) -> None:
        self._messages, self._folder, self._most = association.dimse, folder, most_object_bytes
        self._object_bytes = 0
        # It stays set, so that an object that lost its end is not kept if room is made meanwhile.
        self._disk_was_full = False
        link: Any = association.dul.socket
        link.socket.settimeout(SILENCE_SECONDS)
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._receive, link.recv = link.recv, self._metered
        association.bind(evt.EVT_PDU_RECV, self._drop_excess)

    def objection(self, size: int) -> str:
        """Why an object of this size cannot be kept, or nothing."""
        if size > self._most:
            return f"the object is over the limit of {self._most / 1e6:g} MB"
        self._disk_was_full |= shutil.disk_usage(self._folder).free < RESERVED_DISK_BYTES
        return "the disk is nearly full" * self._disk_was_full

    def _metered(self, count: int) -> bytearray:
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
            if self.objection(self._object_bytes):
                item.presentation_data_value = fragment[:1]
            is_last = fragment[0] & _LAST
            self._object_bytes = 0 if is_last else self._object_bytes + len(fragment) - 1


def hang_up(entity: AE) -> None:
    """At once. An orderly abort would wait for a peer that has stalled."""
    for association in entity.active_associations:
        link: Any = association.dul.socket
        with suppress(OSError, AttributeError):
            link.socket.shutdown(socket.SHUT_RDWR)
        association.dul.kill_dul()
