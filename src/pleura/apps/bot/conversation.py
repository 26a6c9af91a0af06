"""One user's messages, taken strictly in order."""

import asyncio
import time

from aiogram.types import Message

from pleura.apps.answers import choices_of
from pleura.apps.bot.case import Answerer, Case, help_text, label, rejection
from pleura.apps.bot.form import Form
from pleura.apps.bot.telegram import Chat
from pleura.apps.bot.wording import ENGLISH, LANGUAGES, Words
from pleura.apps.service import fault, log

INBOX_SIZE = 200


class Conversation:
    """One user's inbox, open questions and scans in progress."""

    def __init__(self, answerer: Answerer, user: int, tasks: asyncio.TaskGroup) -> None:
        self.answerer, self.settings, self.tasks = answerer, answerer.api.settings, tasks
        self.chat = Chat(answerer.api.bot, user)
        self.inbox = asyncio.Queue[Message](INBOX_SIZE)
        self.chosen: Words | None = None
        self.asking: list[Case] = []
        self.working: list[Case] = []

    async def listen(self) -> None:
        """Handle messages for ever. A failure on one does not stop the next."""
        while True:
            try:
                await self._step()
            except Exception as error:
                log.error("A message from %d failed (%s).", self.chat.user, fault(error))

    async def say_stopped(self) -> None:
        """Tell the user which scans will get no answer."""
        unread = [self.inbox.get_nowait() for _ in range(self.inbox.qsize())]
        scans = [case.message for case in self.working + self.asking]
        for scan in scans + [message.message_id for message in unread if message.document]:
            await self.chat.say(self.chat.words.stopped, scan)

    async def _step(self) -> None:
        first = min(self.asking, key=lambda case: case.deadline, default=None)
        try:
            # A message that is already here beats the deadline: the delay was not the user's.
            async with asyncio.timeout(first.deadline - time.monotonic() if first else None):
                message = await self.inbox.get()
        except TimeoutError:
            await self._drop([first] if first else [], self.chat.words.expired)
            return
        tag = (message.from_user and message.from_user.language_code) or ""
        self.chat.words = self.chosen or LANGUAGES.get(tag.lower().partition("-")[0], ENGLISH)
        if message.edit_date:
            await self.chat.say(self.chat.words.edited, message.message_id)
        elif message.document or message.photo or message.video or message.video_note:
            await self._take_scan(message)
        elif message.text and not message.text.startswith("/") and self.answerer.model.clinical:
            await self._take_value(message, message.text)
        else:
            await self._obey(message)

    async def _obey(self, message: Message) -> None:
        command = (message.text or "").lower().partition(" ")[0].partition("@")[0]
        if command in ("/cancel", "/cancelar"):
            cases = self._replied_to(message) if message.reply_to_message else list(self.asking)
            await self._drop(cases, self.chat.words.cancelled)
            if not cases:
                await self.chat.say(self.chat.words.nothing_open, message.message_id)
            return
        if command.startswith("/") and command[1:] in LANGUAGES:
            self.chosen = self.chat.words = LANGUAGES[command[1:]]
        await self._help(message)

    async def _help(self, message: Message) -> None:
        text = help_text(self.answerer.model, self.settings.most_megabytes, self.chat.words)
        await self.chat.say(text, message.message_id)

    async def _take_scan(self, message: Message) -> None:
        words, model = self.chat.words, self.answerer.model
        for other in self.asking:
            other.alone = False
        refusal = rejection(message, self.settings.most_megabytes, words)
        if not refusal and len(self.asking) + len(self.working) >= self.settings.queue:
            refusal = words.busy.format(count=self.settings.queue)
        if refusal or message.document is None:
            await self.chat.say(refusal, message.message_id)
            return
        form = Form(model.clinical, choices_of(model))
        case = Case(message.message_id, message.document, bool(message.animation), form)
        case.alone = not self.asking and not message.media_group_id
        self.asking.append(case)
        await self._go_on(case, form.fill(form.named_in(message.caption or ""), words))

    async def _take_value(self, message: Message, text: str) -> None:
        words, quoted = self.chat.words, message.reply_to_message
        if not quoted and not self.asking:
            await self._help(message)
            return
        # A bare value that was sent before the question cannot be its answer.
        asked = [one for one in self.asking if message.message_id > max(one.questions, default=0)]
        cases = self._replied_to(message) if quoted else [case for case in asked if case.alone]
        if not cases:
            await self.chat.say(words.closed if quoted else words.which_scan, message.message_id)
            return
        (case,) = cases
        column = case.questions.get(quoted.message_id if quoted else 0, case.form.missing[0])
        await self._go_on(case, case.form.fill(case.form.named_in(text) or [(column, text)], words))

    def _replied_to(self, message: Message) -> list[Case]:
        quoted = message.reply_to_message and message.reply_to_message.message_id
        return [case for case in self.asking if quoted in (case.message, *case.questions)]

    async def _go_on(self, case: Case, problems: list[str]) -> None:
        """Ask for the next value, or start on the answer."""
        words, form = self.chat.words, case.form
        said = [words.translated(problem) for problem in problems]
        if not form.missing:
            self.asking.remove(case)
            self.working.append(case)
            self.tasks.create_task(self._answer(case, said))
            return
        column = form.missing[0]
        choices = ", ".join(form.choices.get(column, ()))
        hint = words.choices.format(choices=choices) if choices else words.hints[form.kinds[column]]
        question = words.question.format(
            file=case.file_line(words), name=label(column, words), hint=hint
        )
        if asked := await self.chat.say("\n".join([question, *said]), case.message, asking=True):
            case.questions[asked] = column
        case.deadline = time.monotonic() + self.settings.expiry_seconds

    async def _answer(self, case: Case, problems: list[str]) -> None:
        try:
            if problems:
                await self.chat.say("\n".join(problems), case.message)
            await self.answerer.answer(case, self.chat)
        except Exception as error:
            log.error("A reply to %d failed (%s).", self.chat.user, fault(error))
        self.working.remove(case)  # Not when cancelled: `say_stopped` needs it.

    async def _drop(self, cases: list[Case], why: str) -> None:
        for case in cases:
            self.asking.remove(case)
            await self.chat.say(f"{why}\n{case.file_line(self.chat.words)}", case.message)
