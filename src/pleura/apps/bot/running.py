"""Starting the bot, routing the messages of listed users, and stopping."""

import asyncio
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from aiogram.types import User

from pleura.apps.bot.case import Answerer
from pleura.apps.bot.conversation import Conversation
from pleura.apps.bot.settings import Settings
from pleura.apps.bot.telegram import BotApi
from pleura.apps.service import error_summary, log, stopped_by_signals
from pleura.errors import PleuraError
from pleura.models.model import Model

STOP_NOTICE_SECONDS = 5


def run_bot(model: Model, settings: Settings) -> None:
    """Run until Ctrl-C or SIGTERM. Raises `PleuraError` if Telegram rejects the bot."""
    # The thread ends first, so that no file is in use when the folder goes.
    with (
        tempfile.TemporaryDirectory(prefix="pleura-bot-", ignore_cleanup_errors=True) as folder,
        ThreadPoolExecutor(1) as worker,
        suppress(asyncio.CancelledError, KeyboardInterrupt),
    ):
        asyncio.run(_serve(Answerer(model, BotApi(settings), Path(folder), worker)))
    log.info("Stopped.")


async def _serve(answerer: Answerer) -> None:
    conversations: dict[int, Conversation] = {}
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    # The default handler would print the error's text.
    loop.set_exception_handler(
        lambda _, context: log.error(
            "Fault: %s.", error_summary(context.get("exception", Exception()))
        )
    )
    with stopped_by_signals(lambda *_: loop.call_soon_threadsafe(task.cancel)):
        try:
            async with asyncio.TaskGroup() as tasks:
                log.info("@%s is listening. Stop it with Ctrl-C.", await answerer.api.name())
                for user in answerer.api.settings.users:
                    conversations[user] = Conversation(answerer, user, tasks)
                    tasks.create_task(conversations[user].listen())
                await _route(answerer.api, conversations)
        except ExceptionGroup as group:
            error = group.exceptions[0]
            known = isinstance(error, PleuraError)
            raise PleuraError(
                str(error) if known else f"The bot failed: {error_summary(error)}."
            ) from None
        finally:
            try:
                await _announce_stop(conversations.values())
            finally:
                await answerer.api.bot.session.close()


async def _route(api: BotApi, conversations: dict[int, Conversation]) -> None:
    @lru_cache(maxsize=1000)  # Once each, so that a stranger cannot flood the log.
    def ignore(sender: int, listed: bool) -> None:
        log.info("Ignored %d: %s.", sender, "not a private chat" if listed else "not a listed user")

    user: User | None
    async for update in api.updates():
        if press := update.callback_query:
            user, chat = press.from_user, press.message and press.message.chat
        elif message := update.message or update.edited_message:
            user, chat = message.from_user, message.chat
        else:
            continue
        if user and chat and user.id in conversations and chat.type == "private":
            await conversations[user.id].inbox.put(update)
        elif user:
            ignore(user.id, user.id in conversations)


async def _announce_stop(conversations: Iterable[Conversation]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_NOTICE_SECONDS):
            await asyncio.gather(*(c.say_stopped() for c in conversations), return_exceptions=True)
