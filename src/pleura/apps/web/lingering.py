"""Letting an early rejection reach a sender who is still uploading."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
