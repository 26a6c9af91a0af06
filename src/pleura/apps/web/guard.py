"""What every request passes through first, and every reply last."""

import asyncio

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.apps.log import fault, log
from pleura.apps.web.access import Access, is_own_origin
from pleura.apps.web.limits import RETRY_SOON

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
