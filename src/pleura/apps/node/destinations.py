"""Where results go: a folder or a PACS."""

import re
from pathlib import Path
from typing import Protocol

from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.status import code_to_category

from pleura.apps.node import durable
from pleura.apps.node.access import parse_title
from pleura.apps.node.connections import hang_up
from pleura.errors import UsageError
from pleura.outputs import check_free

CONNECT_SECONDS = 10


class Unreachable(Exception):
    """Nothing can be delivered for now."""


class Rejected(Exception):
    """This result was not taken, though others may be."""


class Destination(Protocol):
    def send(self, result: Path) -> None:
        """Returns only when the result is safe there."""

    def close(self) -> None: ...


class Folder:
    def __init__(self, path: Path) -> None:
        check_free([path / "a result"], force=True)
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def send(self, result: Path) -> None:
        try:
            durable.make_folder(self._path)
            # One of the same name is the same result.
            if not (self._path / result.name).is_file():
                durable.write(self._path / result.name, result.read_bytes())
        except OSError as error:
            raise Unreachable(error.strerror) from None

    def close(self) -> None:
        pass


class Pacs:
    def __init__(self, address: str, own_title: str) -> None:
        parts = re.fullmatch(r"(.+)@\[?([^@\[\]\s]+?)\]?:([0-9]{1,5})", address)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise UsageError(f"--pacs {address!r}: give AE_TITLE@HOST:PORT.")
        self._title = parse_title(parts[1], "--pacs")
        self._host, self._port = parts[2], int(parts[3])
        self._entity = AE(own_title)
        self._entity.connection_timeout = CONNECT_SECONDS
        for kind in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
            syntaxes = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            self._entity.add_requested_context(kind, syntaxes)

    def __str__(self) -> str:
        return f"{self._title} at {self._host} port {self._port}"

    def send(self, result: Path) -> None:
        dataset = dcmread(result)
        try:
            association = self._entity.associate(self._host, self._port, ae_title=self._title)
        except (OSError, UnicodeError):
            raise Unreachable("its address was not found") from None
        if association.is_rejected:
            raise Unreachable(f"it turned {self._entity.ae_title} away; check both AE titles")
        if not association.is_established:
            is_up = bool(association.rejected_contexts)
            raise Unreachable("it takes neither reports nor images" if is_up else "no answer")
        try:
            if all(c.abstract_syntax != dataset.SOPClassUID for c in association.accepted_contexts):
                raise Rejected(f"it does not take {dataset.SOPClassUID.name}")
            status = association.send_c_store(dataset).get("Status")
        finally:
            association.release()
        if status is None:
            raise Rejected("it broke off")
        if code_to_category(status) not in ("Success", "Warning"):
            raise Rejected(f"status 0x{status:04X}")  # Its comment might name the patient.

    def close(self) -> None:
        hang_up(self._entity)
