"""What the front ends share: a scan's answer, its findings' states and the model's scope."""

import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from pleura.apps.service import error_summary, log
from pleura.cohorts.targets import Findings
from pleura.errors import Message, ScanError
from pleura.learning.predictors import (
    ColumnCoding,
    CombinedPredictor,
    GraphPredictor,
    TabularPredictor,
)
from pleura.models.card import Card
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status
from pleura.models.saliency import Explanation, consult
from pleura.scans.finding import Location
from pleura.scans.reader import read

Drawing = TypeVar("Drawing")
Outcome = tuple[Prediction, Explanation | None]

INTERNAL_ERROR = Message(
    "internal_error",
    "Pleura failed on this scan; check that it is a whole scan, or export it again",
)


def outcome_of(
    model: Model, files: tuple[Path, ...], values: Mapping[str, object], *, explain: bool
) -> Outcome:
    """The answer of `pleura predict` for a file or a series. Any failure becomes its status."""
    try:
        series = Location(files[0].parent, files)
        scan = read(series, modality=model.modality) if len(files) > 1 else files[0]
        if explain:
            return consult(model, scan, values, each_finding=True)
        return model.predict(scan, values), None
    except ScanError as error:
        reason: str = error.reason
    except Exception as error:
        log.error("A scan failed (%s).", error_summary(error))
        reason = INTERNAL_ERROR
    if explain:  # It may be only the explaining that failed, which must not change the answer.
        return outcome_of(model, files, values, explain=False)
    return without_answer(Status.ERROR, reason)


def without_answer(status: Status, reason: str) -> Outcome:
    """The outcome of a scan that was refused or failed."""
    return Prediction(path="", status=status, reason=reason), None


def try_drawing(
    draw: Callable[[Explanation], Drawing], explanation: Explanation | None
) -> Drawing | None:
    """Draw an explanation, or return None if that fails, since the answer still holds."""
    try:
        return draw(explanation) if explanation else None
    except Exception as error:
        log.warning("A scan could not be drawn (%s).", error_summary(error))
        return None


class FindingState(StrEnum):
    """What an answer says of one finding, from the most to the least urgent."""

    FOUND = "found"
    SUSPECTED = "suspected"
    """Over its threshold, and so part of the answer, but it may well be absent."""
    NOT_RULED_OUT = "not ruled out"
    RULED_OUT = "ruled out"
    NOT_JUDGED = "not judged"
    """The model is too weak at it to assert it or to rule it out."""

    @property
    def is_asserted(self) -> bool:
        """Whether the finding is part of the answer."""
        return self in (self.FOUND, self.SUSPECTED)


def finding_states(model: Model, prediction: Prediction) -> dict[str, FindingState]:
    """Each finding's state, sorted by state and then probability. Empty for other targets."""
    if not isinstance(target := model.classifier.target, Findings):
        return {}
    states = dict.fromkeys(prediction.probabilities, FindingState.RULED_OUT)
    for state, names in (
        (FindingState.NOT_RULED_OUT, prediction.possible),
        (FindingState.FOUND, str(prediction.prediction).split(";")),
        (FindingState.SUSPECTED, prediction.unsure),
        (FindingState.NOT_JUDGED, target.unasserted),
    ):
        states |= {name: state for name in names if name in states}
    likeliest = sorted(states, key=prediction.probabilities.__getitem__, reverse=True)
    return {name: state for state in FindingState for name in likeliest if states[name] == state}


LONGEST_SCOPE = 400
# Not before a small letter or a digit, as in "e.g. infants" or "approx. 40".
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z0-9])")


def scope_of(card: Card) -> str:
    """The first two sentences of `about`. They go with each result, to say whom it is for."""
    scope = " ".join(_SENTENCE_END.split(" ".join(card.about.split()))[:2])
    return scope if len(scope) <= LONGEST_SCOPE else scope[: LONGEST_SCOPE - 3] + "..."


def scope_and_notice(card: Card) -> str:
    """The model's scope and the research notice, which a command prints after its answers."""
    scope = scope_of(card)
    return f"About the model: {scope}\n{card.notice}" if scope else card.notice


def codings_of(model: Model) -> tuple[ColumnCoding, ...]:
    """How the model encodes each clinical column, and what it imputes for a missing value."""
    predictor = model.classifier.predictor
    if isinstance(predictor, CombinedPredictor):
        predictor = next(filter(None, predictor.parts), None)
    tabular = predictor.clinical if isinstance(predictor, GraphPredictor) else predictor
    return tabular.clinical if isinstance(tabular, TabularPredictor) else ()


def choices_of(model: Model) -> dict[str, tuple[str, ...]]:
    """For each category column, the answers that the model learned from."""
    return {coding.name: coding.categories for coding in codings_of(model) if coding.categories}
