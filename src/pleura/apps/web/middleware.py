"""ASGI middleware: access control, security headers and a lingering close."""

import asyncio
import hashlib
import hmac
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.apps.service import error_summary, log
from pleura.apps.web.limits import RETRY_SOON
from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_SERVE_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")

LINGER_SECONDS = 2

_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": (
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'"
    ),
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}
# The page must load before it can ask for the token. None of these says anything of a model.
_OPEN_PATHS, _OPEN_FOLDER = ("/", "/health", "/openapi.json"), "/static/"


@dataclass(frozen=True, kw_only=True)
class Access:
    """Who may use the server."""

    token: str = field(default="", repr=False)
    names: frozenset[str] = frozenset()
    """What the server may be called, besides localhost and an address."""
    shared: bool = False
    """Whether other computers can reach it."""

    @classmethod
    def for_host(cls, host: str, names: Iterable[str]) -> Self:
        """The rules for `--host` and `--allow-host`. A shared server must have a token."""
        known, token = {name.lower() for name in names}, os.environ.get(TOKEN_VARIABLE, "")
        for name in known:
            if _name_in(name) != name:
                raise UsageError(f"--allow-host takes a name such as lab.example, not {name!r}.")
        # A host name for a server on loopback means that a proxy forwards other computers.
        shared = bool(known) or not _is_loopback(host.lower())
        if (shared or token) and not _TOKEN.fullmatch(token):
            why = "Other computers could reach this server, so it needs an access token. "
            raise UsageError(
                f"{why if shared else ''}Set {TOKEN_VARIABLE} to 16 or more ASCII characters "
                "without spaces, such as those from:\n"
                '  python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return cls(token=token, names=frozenset(known | {host.lower()}), shared=shared)

    def knows_host(self, header: str) -> bool:
        """Whether a Host header is ours. DNS rebinding can forge a name, but not an address."""
        name = _name_in(header.lower())
        listed = bool(name) and name in self.names
        return listed or _is_loopback(name) or (self.shared and bool(_address(name)))

    def accepts(self, authorization: str) -> bool:
        """Whether an Authorization header holds the token, if there is one."""
        scheme, _, given = authorization.partition(" ")
        # Digests have a fixed length, so the timing does not reveal the token's length.
        digests = (hashlib.sha256(text.encode()).digest() for text in (given.strip(), self.token))
        return not self.token or (hmac.compare_digest(*digests) and scheme.lower() == "bearer")


@dataclass
class AccessControl:
    """Checks the host, origin and token of each request, and adds security headers."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reject the request or pass it on. An error is logged without its text."""
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start":
                begun, message["headers"] = True, [*message["headers"], *_HEADERS.items()]
            await send(message)

        try:
            return await (self._rejection(scope) or self.app)(scope, receive, send_with_headers)
        except asyncio.CancelledError:
            failure = _problem(503, "The server is stopping.", RETRY_SOON)
        except Exception as error:
            log.error("A request failed (%s).", error_summary(error))
            failure = _problem(500, "Pleura failed. Its terminal says where.")
        if not begun:
            await failure(scope, receive, send_with_headers)
        return None

    def _rejection(self, scope: Scope) -> JSONResponse | None:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "").lower()
        if not self.access.knows_host(host):
            return _problem(400, "This server does not go by that name. See --allow-host.")
        origin = headers.get("origin")  # Programs send none. A browser sends that of its page.
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _problem(403, "Pages of other sites may not use this server.")
        is_open = path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER)
        if is_open or self.access.accepts(headers.get("authorization", "")):
            return None
        advice = "Send the access token in the header 'Authorization: Bearer TOKEN'."
        return _problem(401, advice, {"WWW-Authenticate": "Bearer"})


@dataclass
class LingeringClose:
    """Closing a connection with bytes unread resets it, and the sender never sees why.

    Only clients that ask for a close, such as urllib, need this. Uvicorn drains the others.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Read the rest of the request before the reply's last byte is sent."""
        if scope["type"] != "http" or Headers(scope=scope).get("connection", "").lower() != "close":
            return await self.app(scope, receive, send)
        unread = True

        async def receive_noting_the_end() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_and_drain(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LINGER_SECONDS):
                        while unread:
                            await receive_noting_the_end()
                message = {"type": "http.response.body"}
            await send(message)

        return await self.app(scope, receive_noting_the_end, send_and_drain)


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)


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
