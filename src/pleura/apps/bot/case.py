"""One scan sent to the bot: checking it, fetching it, predicting and drawing."""

import asyncio
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from aiogram.types import Document, Message, PhotoSize, Video
from numpy.typing import NDArray

from pleura.apps.answers import finding_states, outcome_of, try_drawing
from pleura.apps.bot.form import Form
from pleura.apps.bot.replies import answer_text, paragraphs, takes_photos
from pleura.apps.bot.settings import MEGABYTE
from pleura.apps.bot.telegram import FAILURES, BotApi, TooLarge
from pleura.apps.bot.wording import ENGLISH, Words
from pleura.apps.service import file_digest, log
from pleura.cohorts.spelling import encodable
from pleura.cohorts.targets import Score
from pleura.imaging.resizing import grey_within
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status, percent
from pleura.models.saliency import Explanation
from pleura.reports.encoding import encoded
from pleura.reports.explanation_picture import (
    SIDE,
    draw_saliency,
    explanation_png,
    panels,
    side_by_side,
)

LONGEST_NAME = 80
NO_ANSWER = Prediction(path="", status=Status.ERROR)


@dataclass(eq=False)
class Case:
    """A scan that waits for its clinical values or its answer."""

    message: int
    file: Document | PhotoSize | Video | None
    animation: bool
    form: Form
    alone: bool = True
    """Whether no other scan has waited beside it, so that a bare value must be its own."""
    questions: dict[int, str] = field(default_factory=dict)
    """The column that each message asked for."""
    deadline: float = 0
    number: int = 0
    """Its place among an open patient's scans, from 1."""
    prediction: Prediction = NO_ANSWER
    digest: str = ""
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once it has its answer, or will get none."""

    def name(self, words: Words) -> str:
        """The file's name, on one line."""
        given = getattr(self.file, "file_name", None) or "?"
        name = words.photo if isinstance(self.file, PhotoSize) else given
        return "".join(c if c.isprintable() else " " for c in name[:LONGEST_NAME])

    def file_line(self, words: Words) -> str:
        """The line that tells the user which file a message is about."""
        return words.file.format(name=self.name(words))


class FindingMap(NamedTuple):
    """One finding's saliency map, which is drawn only if it is sent."""

    name: str
    found: bool
    caption: str
    draw: Callable[[], bytes]


class Answer(NamedTuple):
    """A prediction, with its picture as PNG or else a map for each finding."""

    prediction: Prediction
    picture: bytes | None = None
    key: str = ""
    """How to read the pictures, if that is not drawn in."""
    maps: tuple[FindingMap, ...] = ()


@dataclass(frozen=True)
class Answerer:
    """The model, the connection and the worker thread that all users share."""

    model: Model
    api: BotApi
    folder: Path
    """A private folder for downloads. It is removed at exit, but not after a crash."""
    worker: Executor

    async def answer(self, case: Case, words: Words) -> tuple[str, Answer]:
        """Fetch a scan, predict, and delete the scan. Gives the reply's text and its answer."""
        assert case.file is not None
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self.worker)
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            try:
                await self.api.fetch(case.file.file_id, path := Path(folder, "scan"))
            except TooLarge:
                megabytes = self.api.settings.most_megabytes
                return words.too_large.format(megabytes=megabytes), Answer(NO_ANSWER)
            except FAILURES as error:
                log.warning("A file could not be fetched (%s).", type(error).__name__)
                return words.not_fetched, Answer(NO_ANSWER)
            answer = await in_thread(compute_answer, self.model, path, case.form.typed, words)
            case.prediction = answer.prediction
            case.digest = await in_thread(file_digest, path) if case.number else ""
        notes = [
            case.file_line(words),
            words.animation if case.animation else "",
            words.compressed if isinstance(case.file, PhotoSize) else "",
            words.patient["member"].format(number=case.number) if case.number else "",
            answer.key,
        ]
        return answer_text(self.model, answer.prediction, case.form.given, notes, words), answer


def attachment(message: Message) -> Document | PhotoSize | None:
    """A message's file, or the largest size of its photo."""
    return message.document or max(message.photo or (), key=lambda one: one.width, default=None)


def rejection(message: Message, model: Model, megabytes: int, words: Words) -> str:
    """Why a message's attachment will not be fetched. Empty if it will."""
    if (file := attachment(message)) is None or not (message.document or takes_photos(model)):
        return words.as_file
    # A silent MP4 arrives as an animation even when sent as a file, and ultrasound is silent.
    # A GIF arrives as one too, but converted, with a name such as clip.gif.mp4.
    if (clip := message.animation) and clip.mime_type != "image/gif":
        name = (clip.file_name or "").lower()
        if not name or name.endswith((".gif", ".gif.mp4")):
            return words.gif
    if (file.file_size or 0) > megabytes * MEGABYTE:
        return words.too_large.format(megabytes=megabytes)
    return ""


def compute_answer(
    model: Model, path: Path, typed: Mapping[str, str | None], words: Words
) -> Answer:
    """Predict and draw. It is slow, so it runs in a thread. The file may go afterwards."""
    prediction, explanation = outcome_of(model, (path,), typed, explain=True)
    if explanation and explanation.findings:
        maps = try_drawing(partial(_finding_maps, model, words), explanation) or ()
        return Answer(prediction, None, f"{words.maps} {words.map_caution}" if maps else "", maps)
    picture = try_drawing(explanation_png if words is ENGLISH else _wordless_png, explanation)
    if not (explanation and picture) or words is ENGLISH:  # The English picture has its own key.
        return Answer(prediction, picture)
    answer, rival = explanation.explained, explanation.rival
    if isinstance(target := model.classifier.target, Score):
        answer, rival = (f"{target.column} {words.terms[way]}" for way in ("higher", "lower"))
    key = words.key.format(answer=answer, rival=rival)
    return Answer(prediction, picture, f"{key} {words.signs_key}" if explanation.signs else key)


def _finding_maps(model: Model, words: Words, explanation: Explanation) -> tuple[FindingMap, ...]:
    """A map for each finding. They share one small frame, and keep nothing else of the scan."""
    scan, prediction = explanation.scan, explanation.prediction
    frame = grey_within(scan.frames([explanation.frame])[0], SIDE)
    signs = [("", panel) for _, panel in list(panels(explanation))[1:]] if explanation.signs else []
    where = words.frame.format(number=explanation.frame + 1) if scan.frame_count > 1 else ""
    key = [where, words.map_caution, words.signs_key if signs else "", words.notice]

    def draw(title: str, evidence: NDArray[np.float32]) -> bytes:
        return encoded(
            side_by_side([(title, draw_saliency(np.dstack([frame] * 3), evidence)), *signs])
        )

    maps = []
    for finding, state in finding_states(model, prediction).items():
        name, share = words.finding(finding), percent(prediction.probabilities[finding])
        # An album hides its captions, so the title is drawn in too.
        title = encodable(f"{name}: {share} · {words.states[state]}")
        picture = partial(draw, title, explanation.findings[finding].evidence)
        maps.append(FindingMap(name, state.is_asserted, paragraphs([title, *key]), picture))
    return tuple(maps)


def _wordless_png(explanation: Explanation) -> bytes:
    """The panels alone, since the full picture's text is English."""
    return encoded(side_by_side([("", panel) for _, panel in panels(explanation)]))
