"""What the servers share: a log without patient data, TLS, model warm-up and a clean stop."""

import hashlib
import logging
import signal
import ssl
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np

from pleura.errors import ScanError, UsageError
from pleura.features.signs import measure_signs
from pleura.models.model import Model
from pleura.outputs import STOP_SIGNALS
from pleura.scans.scan import Modality, Scan

log = logging.getLogger("pleura.apps")


def error_summary(error: BaseException) -> str:
    """An error's type and location, without its text, which may hold patient data or a token."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}" if places else type(error).__name__


@contextmanager
def logging_to(write: Callable[[str], None]) -> Iterator[None]:
    """Send each log line to `write`, with a timestamp, from one thread at a time."""

    class Writer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            write(self.format(record))

    handler = Writer()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def silence(*libraries: str) -> None:
    """Turn off the logs of libraries that would quote what was sent."""
    for name in libraries:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


@contextmanager
def stopped_by_signals(stop: Callable[..., object]) -> Iterator[None]:
    """Within the block, call `stop` on Ctrl-C, SIGTERM or a closed terminal."""
    # nohup asks that a closed terminal be ignored.
    numbers = [
        n for n in STOP_SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def file_digest(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tls_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """A server's context from PEM files, or None if no certificate is given."""
    if certificate is None:
        if key:
            raise UsageError("--key needs --certificate.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password at all, OpenSSL would wait at the terminal for one.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        files = f"{certificate} and {key}" if key else certificate
        raise UsageError(
            f"{files} must hold a PEM certificate and its own private key, with no password."
        ) from error
    return context


def warm_up(model: Model) -> None:
    """Load the readers, kernels and graphs now, so that the first patient does not wait."""
    for reader in ("stills", "video", "dicom.reading"):
        import_module(f"pleura.scans.{reader}")
    # Two dark lungs in a bright body, so that a segmenter lets it through to the later steps.
    chest = np.full((256, 256), 0.7, np.float32)
    for across in (80, 176):
        cv2.ellipse(chest, (across, 120), (36, 78), 0, 0, 360, (0.25,), -1)
    moving = model.modality == Modality.ULTRASOUND
    noise = np.random.default_rng(0).uniform(-0.05, 0.05, (16 if moving else 1, *chest.shape))
    scan = Scan.from_array(chest + noise, frame_rate=20)
    model.predict(scan, dict.fromkeys(model.clinical))
    if moving:
        with suppress(ScanError):
            measure_signs(scan)
