"""Writing to one user: plain text, in order, within Telegram's limits."""

import asyncio
from collections.abc import Iterator

from aiogram import Bot
from aiogram.types import BufferedInputFile, ForceReply, LinkPreviewOptions, ReplyParameters

from pleura.apps.bot.line import REJECTIONS, patiently
from pleura.apps.bot.wording import ENGLISH
from pleura.apps.log import log
from pleura.cohorts.spelling import encodable

TEXT_LIMIT, CAPTION_LIMIT = 4096, 1024


def pieces(text: str, limit: int) -> Iterator[str]:
    """Cut at line ends where it can be. Lengths are in UTF-16 units, the stricter count."""
    while text:
        piece = text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore")
        if len(piece) < len(text) and "\n" in piece:
            piece = piece[: piece.rindex("\n") + 1]
        text = text[len(piece) :]
        if piece.strip():
            yield piece


class Chat:
    def __init__(self, bot: Bot, user: int) -> None:
        self.bot, self.user, self.words = bot, user, ENGLISH
        # While one message waits out a 429, the others must not earn more of them.
        self._turn = asyncio.Lock()

    async def say(self, text: str, quoting: int, *, asking: bool = False) -> int | None:
        """The id of the last message sent. None if Telegram refuses it, as when blocked."""
        async with self._turn:
            try:
                ids = [
                    await self._send(p, quoting, asking)
                    for p in pieces(encodable(text), TEXT_LIMIT)
                ]
            except REJECTIONS as error:
                log.warning("A message to %d was refused (%s).", self.user, type(error).__name__)
                return None
        return ids[-1]

    async def show(self, picture: bytes, text: str, quoting: int) -> None:
        """The text arrives whole, whatever becomes of the picture."""
        caption, *rest = pieces(encodable(text), CAPTION_LIMIT)
        if rest:
            await self.say(text, quoting)
        try:
            async with self._turn:
                await patiently(
                    lambda: self.bot.send_photo(
                        self.user,
                        BufferedInputFile(picture, "evidence.png"),
                        caption=self.words.notice if rest else caption,
                        parse_mode=None,
                        reply_parameters=_quote(quoting),
                    )
                )
        except REJECTIONS as error:
            log.warning("A picture for %d was refused (%s).", self.user, type(error).__name__)
            if not rest:
                await self.say(text, quoting)

    async def _send(self, text: str, quoting: int, asking: bool) -> int:
        sent = await patiently(
            lambda: self.bot.send_message(
                self.user,
                text,
                parse_mode=None,
                link_preview_options=LinkPreviewOptions(is_disabled=True),
                reply_parameters=_quote(quoting),
                reply_markup=ForceReply() if asking else None,
            )
        )
        return sent.message_id


def _quote(message: int) -> ReplyParameters:
    # A careful user deletes the scan from the chat, and still wants its answer.
    return ReplyParameters(message_id=message, allow_sending_without_reply=True)
