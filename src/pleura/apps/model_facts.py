"""What every front end tells its user of a model."""

import re

from pleura.learning.clinical_coding import TabularPredictor
from pleura.learning.graph_predictor import GraphPredictor
from pleura.models.card import Card
from pleura.models.model import Model

LONGEST_SCOPE = 400
# Not before a small letter or a digit, as in "e.g. infants" or "approx. 40".
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z0-9])")


def scope_of(card: Card) -> str:
    """The first two sentences of `about`. They go with each result, to say whom it is for."""
    scope = " ".join(_SENTENCE_END.split(" ".join(card.about.split()))[:2])
    return scope if len(scope) <= LONGEST_SCOPE else scope[: LONGEST_SCOPE - 3] + "..."


def limits_of(card: Card) -> str:
    """The lines with which a command ends its answers."""
    scope = scope_of(card)
    return f"About the model: {scope}\n{card.notice}" if scope else card.notice


def choices_of(model: Model) -> dict[str, tuple[str, ...]]:
    """For each category column, the answers that the model learned from."""
    reader = model.predictor
    tabular = reader.clinical if isinstance(reader, GraphPredictor) else reader
    codings = tabular.clinical if isinstance(tabular, TabularPredictor) else ()
    return {coding.name: coding.categories for coding in codings if coding.categories}
