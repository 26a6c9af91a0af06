"""The text of the bot's results and help."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from pleura.apps.answers import finding_states, scope_of
from pleura.apps.bot.wording import Words
from pleura.cohorts.spelling import role_of
from pleura.cohorts.targets import Findings, Score
from pleura.errors import Message, parts_of
from pleura.models.card import NOTICE
from pleura.models.model import Model
from pleura.models.prediction import Prediction, percent
from pleura.scans.scan import Modality


def answer_text(
    model: Model,
    answer: Prediction,
    typed: Mapping[str, str | None],
    notes: list[str],
    words: Words,
) -> str:
    """The answer in words. The status leads, since a phone's notification shows the start."""
    values = "; ".join(f"{label(n, words)} = {text or words.unknown}" for n, text in typed.items())
    context = [values and words.values.format(values=values), *notes]
    return paragraphs(result_lines(model, answer, words), context, closing_lines(model, words))


def headline(model: Model, prediction: Prediction, words: Words) -> str:
    """The status, with the class, the findings, or the score and its interval."""
    target, answer = model.classifier.target, prediction.prediction
    if isinstance(target, Score) and answer is not None:
        interval = {"low": prediction.low, "high": prediction.high}
        answer = words.score.format(name=target.column, score=answer, **interval)
    elif states := finding_states(model, prediction):
        found = [name for name, state in states.items() if state.is_asserted]
        answer = ", ".join(map(words.finding, found)) or words.no_finding
    return words.headlines[prediction.status].format(answer=answer)


def result_lines(model: Model, prediction: Prediction, words: Words) -> list[str]:
    """The headline, every probability, and the reason. Findings are grouped by their state."""
    lines, shares = [headline(model, prediction, words)], prediction.probabilities
    reason = prediction.reason
    if states := finding_states(model, prediction):
        for state, names in groupby(states, states.__getitem__):
            lines.append(f"\n{words.states[state]}:")
            lines += [f"• {words.finding(name)}: {percent(shares[name])}" for name in names]
        lines.append(f"\n{words.thresholds}")
        unlisted = [part for part in parts_of(reason) if part.code != "not_ruled_out"]
        reason = Message.joined(unlisted)
    else:
        ranked = sorted(shares, key=shares.__getitem__, reverse=True)
        lines += [f"{name}: {percent(shares[name])}" for name in ranked]
    return [*lines, reason and words.reason.format(reason=words.translated(reason))]


def closing_lines(model: Model, words: Words) -> list[str]:
    """Whom the model is for, and the research notice. Every result ends with them."""
    scope = scope_of(model.card)
    return [scope and words.scope.format(scope=scope), *_notices(model, words)]


def paragraphs(*blocks: Iterable[str]) -> str:
    """Lines as text, with a blank line between blocks. Empty lines and blocks are left out."""
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in blocks)))


def help_text(model: Model, megabytes: int, words: Words) -> str:
    """How to use the bot, and what its model is for."""
    target = model.classifier.target
    names = map(words.finding, model.classes) if isinstance(target, Findings) else model.classes
    about = words.about.format(
        modality=words.terms.get(model.modality, model.modality),
        classes=target.column if isinstance(target, Score) else ", ".join(names),
        # Patients cannot be summed, since one may have scans in several classes.
        scans=sum(count.scans for count in model.card.training.values()),
    )
    example = "; ".join(f"{label(name, words)}=…" for name in model.clinical)
    parts = [
        words.help.format(megabytes=megabytes),
        words.photo_help if takes_photos(model) else "",
        example and words.caption_help.format(example=example),
        about,
        model.card.about,
        *model.card.cautions,
        *_notices(model, words),
    ]
    return "\n\n".join(filter(None, parts))


def takes_photos(model: Model) -> bool:
    """Whether the model has the chest encoder, which was trained to ignore compression."""
    return model.modality == Modality.XRAY and bool(getattr(model.recipe, "chest", None))


def label(column: str, words: Words) -> str:
    """A clinical column's name in the user's language."""
    return words.terms.get(role_of(column) or "", column)


def _notices(model: Model, words: Words) -> list[str]:
    return [words.notice] if model.card.notice == NOTICE else [words.notice, model.card.notice]
