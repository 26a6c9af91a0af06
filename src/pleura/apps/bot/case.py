"""One scan sent to the bot, from its message to the text and picture of its answer."""

import asyncio
import tempfile
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aiogram.types import Document, Message

from pleura.apps.answers import drawn, outcome_of, scope_of
from pleura.apps.bot.form import Form
from pleura.apps.bot.settings import MEGABYTE
from pleura.apps.bot.telegram import FAILURES, BotApi, Chat, TooLarge
from pleura.apps.bot.wording import ENGLISH, Words
from pleura.apps.service import fault, log
from pleura.cohorts.spelling import role_of
from pleura.models.card import NOTICE
from pleura.models.model import Model
from pleura.models.prediction import Prediction, percent
from pleura.models.saliency import Explanation
from pleura.reports.encoding import encoded
from pleura.reports.explanation_picture import explanation_png, panels, side_by_side

LONGEST_NAME = 80


@dataclass(eq=False)
class Case:
    """A scan that waits for its clinical values or its answer."""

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
        """The line that tells the user which file a message is about."""
        name = "".join(c if c.isprintable() else " " for c in self.document.file_name or "?")
        return words.file.format(name=name[:LONGEST_NAME])


@dataclass(frozen=True)
class Answerer:
    """The model, the connection and the worker thread that all users share."""

    model: Model
    api: BotApi
    folder: Path
    """Private, and removed at exit."""
    worker: Executor

    async def answer(self, case: Case, chat: Chat) -> None:
        """Fetch a scan, predict, and reply. A failure is reported to the user too."""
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
                await self.api.fetch(case.document.file_id, path)
            except TooLarge:
                return words.too_large.format(megabytes=self.api.settings.most_megabytes), None
            except FAILURES as error:
                log.warning("A file could not be fetched (%s).", type(error).__name__)
                return words.not_fetched, None
            answer = await asyncio.get_running_loop().run_in_executor(
                self.worker, compute_answer, self.model, path, typed, words
            )
        notes = [case.file_line(words), words.animation if case.animation else ""]
        return answer_text(self.model, answer, case.form.given, notes, words), answer.picture


def rejection(message: Message, megabytes: int, words: Words) -> str:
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


class Answer(NamedTuple):
    """A prediction, its picture as PNG, and the picture's key if it is not drawn in."""

    prediction: Prediction
    picture: bytes | None = None
    key: str = ""


def compute_answer(
    model: Model, path: Path, typed: Mapping[str, str | None], words: Words
) -> Answer:
    """Predict and draw. It is slow, so it runs in a thread. The file may go afterwards."""
    prediction, explanation = outcome_of(model, (path,), typed, explain=True)
    picture = drawn(explanation_png if words is ENGLISH else _wordless_png, explanation)
    if not (explanation and picture) or words is ENGLISH:  # The English picture has its own key.
        return Answer(prediction, picture)
    key = words.key.format(answer=explanation.explained, rival=explanation.rival)
    return Answer(prediction, picture, f"{key} {words.signs_key}" if explanation.signs else key)


def answer_text(
    model: Model, answer: Answer, typed: Mapping[str, str | None], notes: list[str], words: Words
) -> str:
    """The answer in words. The status leads, since a phone's notification shows the start."""
    prediction = answer.prediction
    ranked = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    values = "; ".join(f"{label(n, words)} = {text or words.unknown}" for n, text in typed.items())
    result = [
        words.headlines[prediction.status].format(answer=prediction.answer_in_words()),
        *(f"{name}: {percent(share)}" for name, share in ranked),
        prediction.reason and words.reason.format(reason=words.translated(prediction.reason)),
    ]
    context = [values and words.values.format(values=values), *notes, answer.key]
    scope = scope_of(model.card)
    limits = [scope and words.scope.format(scope=scope), *_notices(model, words)]
    blocks = ("\n".join(filter(None, lines)) for lines in (result, context, limits))
    return "\n\n".join(filter(None, blocks))


def help_text(model: Model, megabytes: int, words: Words) -> str:
    """How to use the bot, and what its model is for."""
    about = words.about.format(
        modality=words.terms.get(model.modality, model.modality),
        classes=", ".join(model.classes),
        patients=sum(count.patients for count in model.card.training.values()),
    )
    example = "; ".join(f"{label(name, words)}=…" for name in model.clinical)
    parts = [
        words.help.format(megabytes=megabytes),
        example and words.caption_help.format(example=example),
        about,
        model.card.about,
        *model.card.cautions,
        *_notices(model, words),
    ]
    return "\n\n".join(filter(None, parts))


def label(column: str, words: Words) -> str:
    """A clinical column's name in the user's language."""
    return words.terms.get(role_of(column) or "", column)


def _notices(model: Model, words: Words) -> list[str]:
    return [words.notice] if model.card.notice == NOTICE else [words.notice, model.card.notice]


def _wordless_png(explanation: Explanation) -> bytes:
    """The panels alone, since the full picture's text is English."""
    return encoded(side_by_side([("", panel) for _, panel in panels(explanation)]))
