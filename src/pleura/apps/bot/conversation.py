"""One user's messages, taken strictly in order."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiogram.types import CallbackQuery, Message, Update

from pleura.apps.answers import choices_of
from pleura.apps.bot.case import (
    NO_ANSWER,
    Answer,
    Answerer,
    Case,
    FindingMap,
    attachment,
    rejection,
)
from pleura.apps.bot.form import Form
from pleura.apps.bot.patient import Patient
from pleura.apps.bot.replies import help_text, label
from pleura.apps.bot.telegram import ALBUM_LIMIT, Chat
from pleura.apps.bot.wording import ENGLISH, LANGUAGES, Words
from pleura.apps.service import error_summary, log

INBOX_SIZE = 200
MESSAGES_KEPT = BUTTONS_KEPT = 1000
Action = Callable[[], Awaitable[object]]


class Conversation:
    """One user's inbox, open questions, open patient and scans in progress. All is in memory."""

    def __init__(self, answerer: Answerer, user: int, tasks: asyncio.TaskGroup) -> None:
        self.answerer, self.settings, self.tasks = answerer, answerer.api.settings, tasks
        self.chat = Chat(answerer.api.bot, user)
        self.inbox = asyncio.Queue[Update](INBOX_SIZE)
        self.chosen: Words | None = None
        self.asking: list[Case] = []
        self.working: list[Case] = []
        self.patient: Patient | None = None
        self.contents: dict[int, int] = {}
        """A hash of what each recent message holds."""
        self.buttons: dict[str, Action] = {}

    async def listen(self) -> None:
        """Handle messages for ever. A failure on one does not stop the next."""
        while True:
            try:
                await self._step()
            except Exception as error:
                log.error("A message from %d failed (%s).", self.chat.user, error_summary(error))

    async def say_stopped(self) -> None:
        """Tell the user which scans will get no answer."""
        unread = [self.inbox.get_nowait().message for _ in range(self.inbox.qsize())]
        scans = [case.message for case in self.working + self.asking]
        for scan in scans + [one.message_id for one in unread if one and attachment(one)]:
            await self.chat.say(self.chat.words.stopped, scan)
        await self._drop_patient("dropped")

    async def _step(self) -> None:
        waiting: list[Case | Patient] = [*self.asking, *filter(None, [self.patient])]
        first = min(waiting, key=lambda one: one.deadline, default=None)
        try:
            # A queued message is read even past the deadline, since the delay was the bot's.
            async with asyncio.timeout(first.deadline - time.monotonic() if first else None):
                update = await self.inbox.get()
        except TimeoutError:
            if isinstance(first, Case):
                await self._drop([first], self.chat.words.expired)
            else:
                await self._drop_patient("expired")
            return
        if update.callback_query:
            await self._press(update.callback_query)
        elif update.message:
            self._remember(update.message)
            await self._read(update.message)
        elif update.edited_message and self._remember(update.edited_message):
            await self.chat.say(self.chat.words.edited, update.edited_message.message_id)

    def _remember(self, message: Message) -> bool:
        """Note what a message holds, and say whether it is known to have held something else.

        Telegram also reports a reaction or a link's preview as an edit, and marks no difference.
        """
        file = attachment(message) or message.video
        content = hash((message.text, message.caption, file and file.file_unique_id))
        before = self.contents.get(message.message_id, content)
        self.contents[message.message_id] = content
        if len(self.contents) > MESSAGES_KEPT:
            del self.contents[min(self.contents)]
        return before != content

    async def _read(self, message: Message) -> None:
        """Handle a new message. Notices, such as that a message was pinned, get no reply."""
        tag = (message.from_user and message.from_user.language_code) or ""
        self.chat.words = self.chosen or LANGUAGES.get(tag.lower().partition("-")[0], ENGLISH)
        if patient := self.patient:
            silence, expiry = message.date - patient.heard, self.settings.expiry_seconds
            patient.heard, patient.deadline = message.date, time.monotonic() + expiry
            if silence.total_seconds() > expiry:
                await self._drop_patient("expired")
        if attachment(message) or message.video or message.video_note:
            await self._take_scan(message)
        elif message.text and not message.text.startswith("/") and self.answerer.model.clinical:
            await self._take_value(message, message.text)
        elif message.text or message.sticker or message.voice or message.audio:
            await self._run_command(message)

    async def _run_command(self, message: Message) -> None:
        command = next(iter((message.text or "").lower().split()), "").partition("@")[0]
        if command in ("/cancel", "/cancelar"):
            await self._cancel(message)
        elif command in ("/patient", "/paciente"):
            await self._open_patient(message)
        elif command in ("/done", "/fim"):
            await self._close_patient(message.message_id)
        else:
            if command.startswith("/") and command[1:] in LANGUAGES:
                self.chosen = self.chat.words = LANGUAGES[command[1:]]
            await self._help(message)

    async def _cancel(self, message: Message) -> None:
        words, quoted = self.chat.words, message.reply_to_message
        cases = self._replied_to(message) if quoted else list(self.asking)
        members = self.patient.cases if self.patient else []
        removed = [c for c in members if quoted and (c in cases or c.message == quoted.message_id)]
        if not (cases or removed or (self.patient and not quoted)):
            await self.chat.say(words.nothing_open, message.message_id)
        await self._drop(cases, words.cancelled)
        for case in removed:
            members.remove(case)
            case.number = 0
            await self.chat.say(words.patient["removed"], case.message)
        if not quoted:
            await self._drop_patient("dropped")

    async def _open_patient(self, message: Message) -> None:
        await self._drop_patient("dropped")
        expiry = self.settings.expiry_seconds
        self.patient = Patient(message.message_id, message.date, time.monotonic() + expiry)
        opened = self.chat.words.patient["opened"].format(minutes=expiry / 60)
        await self.chat.say(opened, message.message_id)

    async def _drop_patient(self, why: str) -> None:
        patient, self.patient = self.patient, None
        if patient:
            for case in patient.cases:
                case.number = 0
            await self.chat.say(self.chat.words.patient[why], patient.message)

    async def _close_patient(self, quoting: int) -> None:
        """Close the patient at once, so that no scan joins while the last ones are answered."""
        patient, self.patient, words = self.patient, None, self.chat.words
        if not (patient and patient.cases):
            await self.chat.say(words.patient["empty" if patient else "none_open"], quoting)
            return

        async def pool() -> None:
            await self.chat.say(patient.pooled_text(self.answerer.model, words), quoting)

        async def confirm() -> None:
            for case in patient.cases:
                await case.settled.wait()
            button = {self._button(str(quoting), pool): words.patient["yes"]}
            await self.chat.say(patient.question(words), quoting, buttons=button)

        self._start(confirm)

    def _button(self, data: str, action: Action) -> str:
        """Register a button. `data` holds a message's id, so an earlier run's cannot match."""
        self.buttons[data] = action
        if len(self.buttons) > BUTTONS_KEPT:
            del self.buttons[next(iter(self.buttons))]
        loop = asyncio.get_running_loop()
        loop.call_later(self.settings.expiry_seconds, self.buttons.pop, data, None)
        return data

    async def _press(self, press: CallbackQuery) -> None:
        action = self.buttons.get(press.data or "")
        await self.chat.acknowledge(press, None if action else self.chat.words.button_expired)
        if action:
            await action()

    def _start(self, action: Action) -> None:
        """Run `action` in the background. Its failure must not stop the bot."""

        async def guarded() -> None:
            try:
                await action()
            except Exception as error:
                log.error("A reply to %d failed (%s).", self.chat.user, error_summary(error))

        self.tasks.create_task(guarded())

    async def _help(self, message: Message) -> None:
        text = help_text(self.answerer.model, self.settings.most_megabytes, self.chat.words)
        await self.chat.say(text, message.message_id)

    async def _take_scan(self, message: Message) -> None:
        words, model = self.chat.words, self.answerer.model
        for other in self.asking:
            other.alone = False
        form = Form(model.clinical, choices_of(model))
        file = attachment(message) or message.video
        case = Case(message.message_id, file, bool(message.animation), form)
        if self.patient:
            self.patient.add(case)
        refusal = rejection(message, model, self.settings.most_megabytes, words)
        if not refusal and len(self.asking) + len(self.working) >= self.settings.queue:
            refusal = words.busy.format(count=self.settings.queue)
        if refusal:
            case.settled.set()
            await self.chat.say(refusal, message.message_id)
            return
        case.alone = not self.asking and not message.media_group_id
        self.asking.append(case)
        await self._continue(case, form.fill(form.named_in(message.caption or ""), words))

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
        await self._continue(
            case, case.form.fill(case.form.named_in(text) or [(column, text)], words)
        )

    def _replied_to(self, message: Message) -> list[Case]:
        quoted = message.reply_to_message and message.reply_to_message.message_id
        return [case for case in self.asking if quoted in (case.message, *case.questions)]

    async def _continue(self, case: Case, problems: list[str]) -> None:
        """Ask for the next value, or start on the answer."""
        words, form = self.chat.words, case.form
        said = [words.translated(problem) for problem in problems]
        if not form.missing:
            self.asking.remove(case)
            self.working.append(case)
            self._start(partial(self._answer, case, said))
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
            await self._reply(case.message, *await self.answerer.answer(case, self.chat.words))
            log.info("Replied to a scan from %d.", self.chat.user)
        except Exception as error:
            log.error("A scan from %d failed (%s).", self.chat.user, error_summary(error))
            case.prediction = NO_ANSWER
            self._start(partial(self.chat.say, self.chat.words.failed, case.message))
        self.working.remove(case)  # Not when cancelled: `say_stopped` needs it.
        case.settled.set()

    async def _reply(self, scan: int, text: str, answer: Answer) -> None:
        if answer.picture:
            await self.chat.show(answer.picture, text, scan)
            return
        buttons = {
            self._button(f"{scan}:{place}", partial(self._show_maps, [one], scan)): one.name
            for place, one in enumerate(answer.maps)
        }
        await self.chat.say(text, scan, buttons=buttons)
        if found := [one for one in answer.maps if one.found]:
            self._start(partial(self._show_maps, found[:ALBUM_LIMIT], scan))

    async def _show_maps(self, maps: list[FindingMap], scan: int) -> None:
        captioned = await asyncio.to_thread(lambda: [(one.draw(), one.caption) for one in maps])
        await self.chat.show_all(captioned, scan)

    async def _drop(self, cases: list[Case], why: str) -> None:
        for case in cases:
            self.asking.remove(case)
            case.settled.set()
            await self.chat.say(f"{why}\n{case.file_line(self.chat.words)}", case.message)
