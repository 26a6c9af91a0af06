"""The Bot API: polling, fetching, and writing to a user within Telegram's limits."""

import asyncio
import shutil
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import truststore
from aiogram import Bot
from aiogram import exceptions as telegram
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.types import (
    BufferedInputFile,
    CallbackQuery,
    ForceReply,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InputMediaPhoto,
    LinkPreviewOptions,
    ReplyParameters,
    Update,
)
from aiohttp import (
    ClientConnectorCertificateError,
    ClientError,
    ClientHttpProxyError,
    ClientProxyConnectionError,
    ClientSession,
    TCPConnector,
)
from pydantic import ValidationError

from pleura.apps.bot.settings import MEGABYTE, TOKEN_VARIABLE, Settings
from pleura.apps.bot.wording import ENGLISH
from pleura.apps.service import log
from pleura.cohorts.spelling import encodable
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

TEXT_LIMIT, CAPTION_LIMIT, ALBUM_LIMIT, BUTTON_LIMIT = 4096, 1024, 10, 100
BUTTONS_A_ROW = 2


class TooLarge(Exception):
    """A file is over the limit of size."""


class _SystemSession(AiohttpSession):
    """A session that uses the system's proxy and certificate authorities, unlike aiogram's."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(api=TelegramAPIServer.from_base(settings.api))
        self._system_proxy = settings.proxy()

    async def create_session(self) -> ClientSession:
        if self._session is None or self._session.closed:
            connector = TCPConnector(ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            self._session = ClientSession(connector=connector, proxy=self._system_proxy)
        return self._session


class BotApi:
    """A connection to the Bot API, which receives messages and files."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bot = Bot(settings.token, _SystemSession(settings))

    async def name(self) -> str:
        """The bot's user name. Asking for it tests the token."""
        try:
            return str((await _with_retries(self.bot.get_me, TRIES_AT_START)).username)
        except FAILURES as error:
            raise PleuraError(_advice(error)) from None

    async def updates(self) -> AsyncIterator[Update]:
        """Poll for ever. aiogram's dispatcher would log URLs, and keep retrying a wrong token."""
        offset = None

        async def poll() -> list[Update]:
            try:
                return await self.bot.get_updates(
                    offset=offset,
                    timeout=POLL_SECONDS,
                    allowed_updates=["message", "edited_message", "callback_query"],
                    request_timeout=2 * POLL_SECONDS,
                )
            except telegram.ClientDecodeError as error:
                if isinstance(error.data, dict) and isinstance(error.data.get("result"), list):
                    return [_readable(update) for update in error.data["result"]]
                raise

        while True:
            try:
                updates = await _with_retries(poll)
            except REJECTIONS as error:
                raise PleuraError(_advice(error)) from None
            for update in updates:
                offset = update.update_id + 1
                yield update

    async def fetch(self, file_id: str, destination: Path) -> None:
        """Copy a file from Telegram. Raises `TooLarge` or one of `FAILURES`."""

        async def attempt() -> None:
            # Asked for each time, since the link lasts only an hour.
            file = await self.bot.get_file(file_id, request_timeout=DOWNLOAD_SECONDS)
            if (source := Path(file.file_path or "")).is_absolute():
                await asyncio.to_thread(shutil.copyfile, self._local(source), destination)
            else:
                await self._download(str(file.file_path), destination)

        try:
            await _with_retries(attempt, TRIES_A_DOWNLOAD)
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


class Chat:
    """The messages that the bot sends to one user, one at a time."""

    def __init__(self, bot: Bot, user: int) -> None:
        self.bot, self.user, self.words = bot, user, ENGLISH
        # While one message waits after a 429, the others must wait too.
        self._turn = asyncio.Lock()

    async def say(
        self,
        text: str,
        quoting: int,
        *,
        asking: bool = False,
        buttons: Mapping[str, str] | None = None,
    ) -> int | None:
        """Send text and return the last message's id, or None if Telegram refuses it.

        `buttons` maps what each button sends back to its label.
        """
        markup = ForceReply() if asking else _keyboard(buttons) if buttons else None
        plain = LinkPreviewOptions(is_disabled=True)
        send = partial(self.bot.send_message, link_preview_options=plain)
        *first, last = (partial(send, text=part) for part in pieces(encodable(text), TEXT_LIMIT))
        sent = await self._send([*first, partial(last, reply_markup=markup)], quoting)
        return sent.message_id if sent else None

    async def show(self, picture: bytes, text: str, quoting: int) -> None:
        """Send a picture with text. The text arrives whole even if the picture is refused."""
        caption, *rest = pieces(encodable(text), CAPTION_LIMIT)
        if rest:
            await self.say(text, quoting)
            caption = self.words.notice
        photo = BufferedInputFile(picture, "evidence.png")
        send = partial(self.bot.send_photo, photo=photo, caption=caption)
        if await self._send([send], quoting) is None and not rest:
            await self.say(text, quoting)

    async def show_all(self, captioned: Sequence[tuple[bytes, str]], quoting: int) -> None:
        """Send up to `ALBUM_LIMIT` pictures, as one album if there are several."""
        album: list[Any] = [
            InputMediaPhoto(
                media=BufferedInputFile(picture, "evidence.png"),
                caption=next(pieces(encodable(text), CAPTION_LIMIT)),
            )
            for picture, text in captioned
        ]
        if len(album) > 1:
            await self._send([partial(self.bot.send_media_group, media=album)], quoting)
        elif captioned:
            await self.show(*captioned[0], quoting)

    async def acknowledge(self, press: CallbackQuery, alert: str | None = None) -> None:
        """Stop a button's spinner. Telegram refuses this for a press that has waited too long."""
        with suppress(*FAILURES):
            await self.bot.answer_callback_query(press.id, alert, show_alert=bool(alert))

    async def _send(self, calls: list[Callable[..., Awaitable[Any]]], quoting: int) -> Any:
        # A careful user deletes the scan from the chat, and still wants its answer.
        quote = ReplyParameters(message_id=quoting, allow_sending_without_reply=True)
        common = {"chat_id": self.user, "reply_parameters": quote}
        async with self._turn:
            try:
                sent = [await _with_retries(partial(call, **common)) for call in calls]
            except REJECTIONS as error:
                log.warning("A message to %d was refused (%s).", self.user, type(error).__name__)
                return None
        return sent[-1]


def _keyboard(buttons: Mapping[str, str]) -> InlineKeyboardMarkup:
    keys = [
        InlineKeyboardButton(text=encodable(label), callback_data=data)
        for data, label in islice(buttons.items(), BUTTON_LIMIT)
    ]
    rows = [keys[at : at + BUTTONS_A_ROW] for at in range(0, len(keys), BUTTONS_A_ROW)]
    return InlineKeyboardMarkup(inline_keyboard=rows)


def pieces(text: str, limit: int) -> Iterator[str]:
    """Split text into messages, at line ends if possible. `limit` counts UTF-16 units."""
    while text:
        piece = text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore")
        if len(piece) < len(text) and "\n" in piece:
            piece = piece[: piece.rindex("\n") + 1]
        text = text[len(piece) :]
        if piece.strip():
            yield piece


async def _with_retries(call: Callable[[], Awaitable[Result]], tries: int | None = None) -> Result:
    """Repeat a call for as long as Telegram says to wait, and after up to `tries` failures.

    A message whose confirmation was lost is thus sent twice, which is better than not at all.
    """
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


def _readable(update: dict[str, Any]) -> Update:
    """Parse an update. One that aiogram cannot parse becomes empty, so it blocks no others."""
    try:
        return Update.model_validate(update)
    except ValidationError:
        log.warning("Skipped a message of an unknown kind.")
        return Update(update_id=update["update_id"])


def _advice(error: Exception) -> str:
    if isinstance(error, telegram.TelegramUnauthorizedError):
        return f"Telegram rejects the token in {TOKEN_VARIABLE}. Ask @BotFather for it."
    if isinstance(error, telegram.TelegramConflictError):
        if "webhook" in error.message.lower():
            return "This bot has a webhook. Delete that, or use another bot's token."
        return "Another copy of this bot is running. A token serves one at a time."
    # aiohttp's own text would hold the token, or the proxy's password.
    if isinstance(cause := error.__context__, ClientConnectorCertificateError):
        return (
            "The Bot API server's certificate is not trusted. If your network inspects HTTPS, "
            "add its certificate authority to this computer's trusted certificates."
        )
    if isinstance(cause, ClientHttpProxyError):
        return f"The proxy answered with status {cause.status}. Check HTTPS_PROXY and its password."
    if isinstance(cause, ClientProxyConnectionError):
        return "The proxy cannot be reached. Check HTTPS_PROXY."
    advice = f"Check the network, HTTPS_PROXY, --api and {TOKEN_VARIABLE}."
    return f"The Bot API cannot be used ({type(error).__name__}). {advice}"
