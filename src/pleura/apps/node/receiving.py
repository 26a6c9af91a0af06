"""The listening side: C-ECHO, and C-STORE into the spool."""

import errno
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socketserver import BaseServer
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, evt, register_uid
from pynetdicom.pdu_primitives import UserIdentityNegotiation
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from pleura.apps import durable
from pleura.apps.node.network import PDU_BYTES, SILENCE_SECONDS, Access, TransferLimits, hang_up
from pleura.apps.node.origin import is_our_result
from pleura.apps.node.spool import SERIES, SINGLE, Job, QueueFull, Spool
from pleura.apps.service import file_digest, log
from pleura.errors import Message, PleuraError, ScanError
from pleura.scans.dicom.examination import is_localizer, patient_of
from pleura.scans.dicom.header import hiding_header_values, read_header, text
from pleura.scans.dicom.pixel_data import SYNTAXES
from pleura.scans.dicom.series import series_key, slice_identity
from pleura.scans.source import Source

RETIRED_CLASSES = (uid.UID("1.2.840.10008.5.1.4.1.1.6"), uid.UID("1.2.840.10008.5.1.4.1.1.3"))
"""The ultrasound still and cine of older scanners."""

STORAGE_CLASSES = (
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    *RETIRED_CLASSES,
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    # Handheld probes and film digitisers send these.
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)

_LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    *uid.UncompressedTransferSyntaxes,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
)
TRANSFER_SYNTAXES = tuple(dict.fromkeys([*_LOSSLESS, *SYNTAXES, *uid.MPEGTransferSyntaxes]))
"""Best first, so that a sender that offers a choice is never asked to compress with loss."""

# Without these, no report could say what it is about.
_REQUIRED = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")

MOST_ASSOCIATIONS = 10
SUCCESS, OUT_OF_RESOURCES, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xC000
# Result, source and reason of an A-ASSOCIATE-RJ.
_CALLER_UNKNOWN, _CALLED_UNKNOWN = (1, 1, 3), (1, 1, 7)
# The kinds of user identity that need no ticket in reply (PS3.7, D.3.3.7).
_USER_NAME, _PASSCODE = 1, 2


for retired in RETIRED_CLASSES:  # pynetdicom aborts on a class that it does not know.
    register_uid(retired, retired.keyword, StorageServiceClass)


class _Server(ThreadedAssociationServer):
    """pynetdicom's server, changed so that it never shares its port or blocks on one caller."""

    daemon_threads = True

    def server_bind(self) -> None:
        """On Windows, pynetdicom's SO_REUSEADDR would let two nodes listen on one port."""
        if durable.WINDOWS and self.socket:
            self.socket.bind(self.server_address)
            self.server_address = self.socket.getsockname()
        else:
            super().server_bind()

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """Accept without the TLS handshake, in which one silent caller would block the others."""
        assert self.socket
        link, address = self.socket.accept()
        link.settimeout(SILENCE_SECONDS)
        if tls := self.ssl_context:
            link = tls.wrap_socket(link, server_side=True, do_handshake_on_connect=False)
        return link, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Do the TLS handshake in the connection's own thread, and then serve it."""
        try:
            if self.ssl_context:
                request.do_handshake()
        except OSError as error:
            reason = getattr(error, "reason", None) or type(error).__name__
            log.warning("Turned away %s: its TLS handshake failed (%s).", client_address[0], reason)
            request.close()
        else:
            super().finish_request(request, client_address)


class Receiver:
    """The storage SCP, which puts each object that it accepts in the spool."""

    def __init__(self, access: Access, spool: Spool, most_object_bytes: int) -> None:
        self._access, self._spool, self._most_object_bytes = access, spool, most_object_bytes

    @contextmanager
    def listening(self, port: int, tls: ssl.SSLContext | None = None) -> Iterator[int]:
        """Listen during the block, and give the port, which the system chooses if it is 0."""
        entity, host = AE(self._access.title), str(self._access.host)
        entity.maximum_associations, entity.maximum_pdu_size = MOST_ASSOCIATIONS, PDU_BYTES
        entity.network_timeout = SILENCE_SECONDS
        entity.add_supported_context(Verification)
        for kind in STORAGE_CLASSES:
            entity.add_supported_context(kind, list(TRANSFER_SYNTAXES))
        try:
            handlers: Any = [(evt.EVT_CONN_OPEN, self._connected)]
            server = entity.make_server(
                (host, port), ssl_context=tls, evt_handlers=handlers, server_class=_Server
            )
        except OSError as error:
            advice = "--host" if error.errno == errno.EADDRNOTAVAIL else "--port"
            raise PleuraError(
                f"Cannot listen on {host} port {port}: {error.strerror}. Give another {advice}."
            ) from None
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            BaseServer.shutdown(server)  # pynetdicom's own suits only `start_server`.
            server.server_close()
            hang_up(entity)

    def _connected(self, event: evt.Event) -> None:
        limits = TransferLimits(event.assoc, self._spool.incoming, self._most_object_bytes)
        event.assoc.bind(evt.EVT_REQUESTED, self._requested, [limits])

    def _requested(self, event: evt.Event, limits: TransferLimits) -> None:
        """Check the caller. pynetdicom ignores an error here, so C-STORE is bound only after."""
        peer = event.assoc.requestor
        request: Any = peer.primitive
        identity = peer.user_identity
        passcode = getattr(identity, "secondary_field", None) or b""
        rejection = self._access.rejection(request.calling_ae_title, peer.address, passcode)
        if not rejection and request.called_ae_title == self._access.title:
            event.assoc.bind(evt.EVT_C_STORE, self._store, [limits])
            is_simple = identity and identity.user_identity_type in (_USER_NAME, _PASSCODE)
            if identity and is_simple and identity.positive_response_requested:
                response = UserIdentityNegotiation()  # pynetdicom replies only to tickets.
                response.server_response = b""
                event.assoc.acceptor.add_negotiation_item(response)
            return
        reason = rejection or f"it called {request.called_ae_title!r}"
        log.warning("Turned away %r at %s: %s.", request.calling_ae_title, peer.address, reason)
        event.assoc.acse.send_reject(*(_CALLER_UNKNOWN if rejection else _CALLED_UNKNOWN))
        event.assoc.kill()

    def _store(self, event: evt.Event, limits: TransferLimits) -> Dataset:
        reply = Dataset()
        reply.Status, reason = self._outcome(event, limits)
        if reason:
            reply.ErrorComment = reason[:64]
            log.warning("Declined an object from %r: %s.", event.assoc.requestor.ae_title, reason)
        return reply

    def _outcome(self, event: evt.Event, limits: TransferLimits) -> tuple[int, str]:
        file: Path | None = event.dataset_path
        if file is None:
            return NOT_UNDERSTOOD, "the request holds no object"
        try:
            # Windows moves no open file, and no public call closes this one.
            event.request._dataset_file.close()  # type: ignore[union-attr]
            if rejection := limits.rejection(file.stat().st_size):
                return OUT_OF_RESOURCES, rejection
            if enqueue(self._spool, file) is None:
                log.info("Ignored a result of Pleura's that was sent back.")
        except ScanError as error:
            return NOT_UNDERSTOOD, error.reason
        except QueueFull as error:
            return OUT_OF_RESOURCES, str(error)
        except OSError as error:
            return OUT_OF_RESOURCES, f"the spool cannot be written ({error.strerror})"
        return SUCCESS, ""


def enqueue(spool: Spool, file: Path) -> Job | None:
    """Move a file into its scan's job, unless it is our own result. Raises `ScanError`."""
    with hiding_header_values(file.name):
        header = read_header(Source.from_file(str(file)))
        if missing := [keyword for keyword in _REQUIRED if not text(header.dataset, keyword)]:
            raise ScanError(file.name, Message("no_uid", "it has no {uid}", uid=missing[0]))
        if is_our_result(header):
            return None
        series = None if is_localizer(header) else series_key(header)
        patient = patient_of(header.dataset).pseudonym
        marks = slice_identity(header)
    if series is None:
        name = spool.name_for(file_digest(file))
        return spool.keep(file, SINGLE + name, name)
    name = spool.name_for(marks or file_digest(file))
    return spool.keep(file, SERIES + spool.name_for((series, patient)), name)
