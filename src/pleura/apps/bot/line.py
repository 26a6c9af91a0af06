"""The line to the Bot API: polling and fetching, with failures waited out."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from aiogram import Bot
from aiogram import exceptions as telegram
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.types import Update
from aiohttp import ClientError
from pydantic import ValidationError

from pleura.apps.bot.settings import MEGABYTE, TOKEN_VARIABLE, Settings
from pleura.apps.log import log
from pleura.errors import PleuraError

Result = TypeVar("Result")

POLL_SECONDS, DOWNLOAD_SECONDS = 25, 600
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30
TRIES_AT_START, TRIES_A_DOWNLOAD = 4, 10
# Asking again would change nothing.
REJECTIONS = (
    telegram.TelegramBadRequest,
    telegram.TelegramConflictError,
    telegram.TelegramEntityTooLarge,
    telegram.TelegramForbiddenError,
    telegram.TelegramNotFound,
    telegram.TelegramUnauthorizedError,
)
FAILURES = (telegram.AiogramError, ClientError, TimeoutError)


class TooLarge(Exception):
    """A file is over the limit of size."""


async def patiently(call: Callable[[], Awaitable[Result]], tries: int | None = None) -> Result:
    """Repeat a call for as long as Telegram says to wait, and after up to `tries` failures."""
    failures, pause = 0, FIRST_PAUSE
    while True:
        try:
            return await call()
        except telegram.TelegramRetryAfter as error:
            log.info("Telegram asks for a pause of %d s.", error.retry_after)
            await asyncio.sleep(error.retry_after)
        except REJECTIONS:
            raise
        except FAILURES as error:
            if (failures := failures + 1) == tries:
                raise
            log.warning("No reply (%s). Trying again in %g s.", type(error).__name__, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)


class Line:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bot = Bot(
            settings.token, AiohttpSession(api=TelegramAPIServer.from_base(settings.api))
        )

    async def name(self) -> str:
        try:
            return str((await patiently(self.bot.get_me, TRIES_AT_START)).username)
        except FAILURES as error:
            raise _for_the_operator(error) from None

    async def updates(self) -> AsyncIterator[Update]:
        """Not aiogram's dispatcher, which logs URLs, and retries a wrong token for ever."""
        offset = None

        async def poll() -> list[Update]:
            try:
                return await self.bot.get_updates(
                    offset=offset,
                    timeout=POLL_SECONDS,
                    allowed_updates=["message", "edited_message"],
                    request_timeout=2 * POLL_SECONDS,
                )
            except telegram.ClientDecodeError as error:
                if isinstance(error.data, dict) and isinstance(error.data.get("result"), list):
                    return [_readable(update) for update in error.data["result"]]
                raise

        while True:
            try:
                updates = await patiently(poll)
            except REJECTIONS as error:
                raise _for_the_operator(error) from None
            for update in updates:
                offset = update.update_id + 1
                yield update

    async def fetch(self, file_id: str, destination: Path) -> None:
        async def attempt() -> None:
            # Asked for each time, since the link lasts only an hour.
            file = await self.bot.get_file(file_id, request_timeout=DOWNLOAD_SECONDS)
            if (source := Path(file.file_path or "")).is_absolute():
                await asyncio.to_thread(shutil.copyfile, self._local(source), destination)
            else:
                await self._download(str(file.file_path), destination)

        try:
            await patiently(attempt, TRIES_A_DOWNLOAD)
        except telegram.TelegramBadRequest as error:
            if "too big" in error.message:
                raise TooLarge from None
            raise

    async def _download(self, source: str, destination: Path) -> None:
        session = self.bot.session
        url = session.api.file_url(self.settings.token, source)
        with destination.open("wb") as file:
            async for chunk in session.stream_content(url, timeout=DOWNLOAD_SECONDS):
                if file.tell() + len(chunk) > self.settings.most_megabytes * MEGABYTE:
                    raise TooLarge
                file.write(chunk)

    def _local(self, source: Path) -> Path:
        folder = self.settings.local_folder
        if folder is None or not source.resolve().is_relative_to(folder.resolve()):
            log.error("The server is in local mode: give the folder of its files, --local-folder.")
            raise PermissionError
        return source


def _readable(update: dict[str, Any]) -> Update:
    """A kind of message that aiogram does not know must not hold up all that follow it."""
    try:
        return Update.model_validate(update)
    except ValidationError:
        log.warning("Skipped a message of an unknown kind.")
        return Update(update_id=update["update_id"])


def _for_the_operator(error: Exception) -> PleuraError:
    if isinstance(error, telegram.TelegramUnauthorizedError):
        return PleuraError(
            f"Telegram rejects the token in {TOKEN_VARIABLE}. Ask @BotFather for it."
        )
    if isinstance(error, telegram.TelegramConflictError):
        if "webhook" in error.message.lower():
            return PleuraError("This bot has a webhook. Delete that, or use another bot's token.")
        return PleuraError("Another copy of this bot is running. A token serves one at a time.")
    return PleuraError(
        f"The Bot API cannot be used ({type(error).__name__}). "
        f"Check the network, --api and {TOKEN_VARIABLE}."
    )
