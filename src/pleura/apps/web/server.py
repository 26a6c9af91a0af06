"""The listening socket, and Uvicorn's settings."""

import asyncio
import errno
import os
import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from pleura.apps.service import silence, tls_context
from pleura.apps.web.limits import Limits
from pleura.errors import PleuraError

GRACE_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """A listening socket, or an error that says which option to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except (OSError, UnicodeError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise PleuraError(f"Port {port} is in use. Choose another with --port.") from error
        why = os.strerror(number) if number > 0 else "there is no such address"
        raise PleuraError(
            f"Cannot listen on {host!r}, port {port}: {why}. Check --host and --port."
        ) from error


def address_of(listener: socket.socket, scheme: str = "http") -> str:
    """The URL at which this computer reaches the server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def prepared_server(
    app: FastAPI, limits: Limits, certificate: Path | None = None, key: Path | None = None
) -> uvicorn.Server:
    """A server for `app`. Start it with `run([listener])`, and stop it with `should_exit`."""
    silence("python_multipart", "uvicorn.error")
    tls_context(certificate, key)  # Uvicorn would report a bad file late, with a traceback.
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        http=_with_timeout(limits.patience_seconds),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def _with_timeout(seconds: float) -> type[H11Protocol]:
    class TimeoutProtocol(H11Protocol):
        """Uvicorn would wait for ever for headers, and for the rest of a rejected upload."""

        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            # Otherwise a reply's body waits 40 ms for its headers to be acknowledged.
            with suppress(OSError):
                peer = transport.get_extra_info("socket")
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._expect_request()

        def on_response_complete(self) -> None:
            self._expect_request()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._timer:
                self._timer.cancel()
            super().connection_lost(exc)

        def _expect_request(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(seconds, self._close_if_still, self.cycle)

        def _close_if_still(self, last_request: object) -> None:
            if self.cycle is last_request:
                self.transport.close()

    return TimeoutProtocol
