"""One scan, from its message to its answer."""

import asyncio
import tempfile
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from aiogram.types import Document, Message

from pleura.apps.bot.answers import answer_text, work_out
from pleura.apps.bot.chat import Chat
from pleura.apps.bot.form import Form
from pleura.apps.bot.line import FAILURES, Line, TooLarge
from pleura.apps.bot.settings import MEGABYTE
from pleura.apps.bot.wording import Words
from pleura.apps.log import fault, log
from pleura.models.model import Model

LONGEST_NAME = 80


@dataclass(eq=False)
class Case:
    message: int
    document: Document
    animation: bool
    form: Form
    alone: bool = True
    """No other scan has been in play beside it, so that a bare value can only be its own."""
    questions: dict[int, str] = field(default_factory=dict)
    """The column that each message asked for."""
    deadline: float = 0

    def file_line(self, words: Words) -> str:
        name = "".join(c if c.isprintable() else " " for c in self.document.file_name or "?")
        return words.file.format(name=name[:LONGEST_NAME])


def objection(message: Message, megabytes: int, words: Words) -> str:
    """Why a message's attachment will not be fetched. Empty if it will."""
    if message.document is None:
        return words.as_file
    # A silent MP4 arrives as an animation even when sent as a file, and ultrasound is silent.
    # A GIF arrives as one too, but converted, with a name such as clip.gif.mp4.
    if (clip := message.animation) and clip.mime_type != "image/gif":
        name = (clip.file_name or "").lower()
        if not name or name.endswith((".gif", ".gif.mp4")):
            return words.gif
    if (message.document.file_size or 0) > megabytes * MEGABYTE:
        return words.too_large.format(megabytes=megabytes)
    return ""


@dataclass(frozen=True)
class Clinic:
    """What all users share."""

    model: Model
    line: Line
    folder: Path
    """Private, and removed at exit."""
    worker: Executor

    async def answer(self, case: Case, chat: Chat) -> None:
        try:
            text, picture = await self._reply(case, chat.words)
        except Exception as error:
            log.error("A scan from %d failed (%s).", chat.user, fault(error))
            text, picture = chat.words.failed, None
        if picture:
            await chat.show(picture, text, case.message)
        else:
            await chat.say(text, case.message)
        log.info("Replied to a scan from %d.", chat.user)

    async def _reply(self, case: Case, words: Words) -> tuple[str, bytes | None]:
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            path, typed = Path(folder, "scan"), case.form.typed
            try:
                await self.line.fetch(case.document.file_id, path)
            except TooLarge:
                return words.too_large.format(megabytes=self.line.settings.most_megabytes), None
            except FAILURES as error:
                log.warning("A file could not be fetched (%s).", type(error).__name__)
                return words.not_fetched, None
            answer = await asyncio.get_running_loop().run_in_executor(
                self.worker, work_out, self.model, path, typed, words
            )
        notes = [case.file_line(words), words.animation * case.animation]
        return answer_text(self.model, answer, case.form.given, notes, words), answer.picture
