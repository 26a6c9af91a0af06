"""A prediction as a message and a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pleura.apps.bot.reasons import translated
from pleura.apps.bot.wording import ENGLISH, Words
from pleura.apps.consulting import drawn, outcome_of
from pleura.apps.model_facts import scope_of
from pleura.cohorts.headers import role_of
from pleura.models.card import NOTICE
from pleura.models.explaining import Explanation
from pleura.models.model import Model
from pleura.models.prediction import Prediction, percent
from pleura.reports.encoding import encoded
from pleura.reports.explanation_picture import explanation_png, panels, side_by_side


class Answer(NamedTuple):
    prediction: Prediction
    picture: bytes | None = None
    key: str = ""


def work_out(model: Model, path: Path, typed: Mapping[str, str | None], words: Words) -> Answer:
    """Slow, so for a thread. What it returns needs the file no more."""
    prediction, explanation = outcome_of(model, (path,), typed, explain=True)
    picture = drawn(explanation_png if words is ENGLISH else _wordless_png, explanation)
    if not (explanation and picture) or words is ENGLISH:  # The English picture has its own key.
        return Answer(prediction, picture)
    key = words.key.format(answer=prediction.prediction, rival=explanation.rival)
    return Answer(prediction, picture, key + f" {words.signs_key}" * bool(explanation.signs))


def answer_text(
    model: Model, answer: Answer, typed: Mapping[str, str | None], notes: list[str], words: Words
) -> str:
    """The status leads, so that it is what a phone's notification shows."""
    prediction = answer.prediction
    chances = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    values = "; ".join(f"{label(n, words)} = {text or words.unknown}" for n, text in typed.items())
    result = [
        words.headlines[prediction.status].format(answer=prediction.prediction),
        *(f"{name}: {percent(chance)}" for name, chance in chances),
        prediction.reason and words.reason.format(reason=translated(prediction.reason, words)),
    ]
    context = [values and words.values.format(values=values), *notes, answer.key]
    scope = scope_of(model.card)
    limits = [scope and words.scope.format(scope=scope), *_notices(model, words)]
    blocks = ("\n".join(filter(None, lines)) for lines in (result, context, limits))
    return "\n\n".join(filter(None, blocks))


def help_text(model: Model, megabytes: int, words: Words) -> str:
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
    return words.terms.get(role_of(column) or "", column)


def _notices(model: Model, words: Words) -> list[str]:
    return [words.notice, model.card.notice * (model.card.notice != NOTICE)]


def _wordless_png(explanation: Explanation) -> bytes:
    """The panels alone, since the full picture's text is English."""
    return encoded(side_by_side([("", panel) for _, panel in panels(explanation)]))
