"""The process of a node: its settings, and its main loop."""

import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydicom import config as pydicom_settings
from pynetdicom import _config as pynetdicom_settings

from pleura.apps.node.answering import Answerer
from pleura.apps.node.spool import Spool
from pleura.apps.service import error_summary, log, silence, stopped_by_signals

_SWEEP_EVERY_SECONDS = 300
_WAIT_FOR_DISK_SECONDS = 10


@contextmanager
def process_settings(spool: Spool) -> Iterator[None]:
    """Apply the libraries' process-wide settings for the block, and end quietly on a signal."""
    silence("pynetdicom", "highdicom", "pydicom")
    settings = [
        (
            threading,
            "excepthook",
            lambda e: log.error("A thread failed (%s).", error_summary(e.exc_value)),
        ),
        (pynetdicom_settings, "LOG_HANDLER_LEVEL", "none"),
        # An odd UID of the scan's must be cited as it is.
        (pydicom_settings.settings, "writing_validation_mode", pydicom_settings.IGNORE),
        # Objects stream to a temporary file, which must be private and on the spool's disk.
        (pynetdicom_settings, "STORE_RECV_CHUNKED_DATASET", True),
        (tempfile, "tempdir", str(spool.incoming.absolute())),
    ]
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    try:
        for setting in settings:
            setattr(*setting)
        with (
            warnings.catch_warnings(action="ignore"),  # They quote header values.
            stopped_by_signals(signal.default_int_handler),
            suppress(KeyboardInterrupt),
        ):
            yield
    finally:
        for setting in before:
            setattr(*setting)


def answer_for_ever(answerer: Answerer) -> None:
    """Answer each job that is ready, and wait if the disk is full."""
    spool, next_sweep = answerer.spool, time.monotonic()
    while True:
        try:
            if time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + _SWEEP_EVERY_SECONDS
                spool.sweep()
            if job := spool.take(wait_seconds=1):
                answerer.handle(job)
        except OSError as error:
            log.error("%s cannot be written: %s. Waiting.", spool.folder, error.strerror)
            time.sleep(_WAIT_FOR_DISK_SECONDS)
