"""What every request passes through first and every reply last: access, limits and headers."""

import asyncio
import hashlib
import hmac
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.apps.service import fault, log
from pleura.apps.web.limits import RETRY_SOON
from pleura.errors import UsageError

TOKEN_VARIABLE = "PLEURA_SERVE_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")


@dataclass(frozen=True, kw_only=True)
class Access:
    token: str = field(default="", repr=False)
    names: frozenset[str] = frozenset()
    """What the server may be called, besides localhost and an address."""
    shared: bool = False
    """Whether other computers can reach it."""

    @classmethod
    def for_host(cls, host: str, names: Iterable[str], token: str) -> Self:
        known = {name.lower() for name in names}
        for name in known:
            if _name_in(name) != name:
                raise UsageError(f"--allow-host takes a name such as lab.example, not {name!r}.")
        # A name on loopback means that a proxy passes others on.
        shared = bool(known) or not _is_loopback(host.lower())
        if (shared or token) and not _TOKEN.fullmatch(token):
            why = "Other computers could reach this server, so it needs an access token. " * shared
            raise UsageError(
                f"{why}Set {TOKEN_VARIABLE} to 16 or more ASCII characters without spaces, such "
                'as those from:\n  python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return cls(token=token, names=frozenset(known | {host.lower()}), shared=shared)

    def knows_host(self, header: str) -> bool:
        """A stranger's page can point its own name at us, but it cannot do so with an address."""
        name = _name_in(header.lower())
        if not name:
            return False
        return _is_loopback(name) or name in self.names or (self.shared and bool(_address(name)))

    def accepts(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        # Digests are of one length, so the time does not tell the token's length either.
        digests = (hashlib.sha256(text.encode()).digest() for text in (given.strip(), self.token))
        return not self.token or (hmac.compare_digest(*digests) and scheme.lower() == "bearer")


def is_own_origin(origin: str | None, host: str) -> bool:
    """Programs send no origin. A browser sends that of the page which asks."""
    return origin is None or origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")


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


LINGER_SECONDS = 2


class Lingering:
    """Closing a connection with bytes unread resets it, and the sender never sees why.

    Only clients that ask for a close, such as urllib, need this. Uvicorn drains the others.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or Headers(scope=scope).get("connection", "").lower() != "close":
            return await self._app(scope, receive, send)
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

        return await self._app(scope, receive_noting_the_end, send_and_drain)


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


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start":
                begun, message["headers"] = True, [*message["headers"], *_HEADERS.items()]
            await send(message)

        try:
            return await (self._rejection(scope) or self._app)(scope, receive, send_with_headers)
        except asyncio.CancelledError:
            last_word = _problem(503, "The server is stopping.", RETRY_SOON)
        except Exception as error:
            log.error("A request failed (%s).", fault(error))
            last_word = _problem(500, "Pleura failed. Its terminal says where.")
        if not begun:
            await last_word(scope, receive, send_with_headers)
        return None

    def _rejection(self, scope: Scope) -> JSONResponse | None:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "")
        if not self._access.knows_host(host):
            return _problem(400, "This server does not go by that name. See --allow-host.")
        if not is_own_origin(headers.get("origin"), host):
            return _problem(403, "Pages of other sites may not use this server.")
        is_open = path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER)
        if is_open or self._access.accepts(headers.get("authorization", "")):
            return None
        advice = "Send the access token in the header 'Authorization: Bearer TOKEN'."
        return _problem(401, advice, {"WWW-Authenticate": "Bearer"})


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)
