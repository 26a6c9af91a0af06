"""One scan's clinical values, as they come from a caption and from replies."""

import re
from collections.abc import Mapping

from pleura.apps.bot.wording import PORTUGUESE, Words
from pleura.cohorts.clinical import read_typed_values
from pleura.cohorts.cohort import ClinicalKind
from pleura.cohorts.numbers import AGE_RANGES, parse_number
from pleura.cohorts.spelling import folded, header_key, role_of
from pleura.errors import Message
from pleura.scans.source import prefixed

Choices = Mapping[str, tuple[str, ...]]

LONGEST_VALUE = 100
_UNKNOWN = {"desconhecido", "desconhecida", "não sei", "nao sei", "don't know", "not known"}
# A comma parts two values only before a name, so that 1,5 stays a number.
_BETWEEN_VALUES = re.compile(r"[;\n]|,\s*(?=[^\W\d][^=:,;\n]*[=:])")
_AGE_WORDS = {"semanas": "w", "semana": "w", "sem": "w", "s": "w", "dias": "d", "dia": "d", "e": ""}
_AGE_NAMES = {header_key(PORTUGUESE.terms[role]): role for role in AGE_RANGES}


class Form:
    """The clinical values that a model needs, and those given so far."""

    def __init__(self, kinds: Mapping[str, ClinicalKind], choices: Choices) -> None:
        self.kinds, self.choices = kinds, choices
        self.given: dict[str, str | None] = {}
        """The values as a manifest would hold them. None means that one is unknown."""

    @property
    def typed(self) -> dict[str, str | None]:
        """Every value that the model needs, with None for those not given."""
        return dict.fromkeys(self.kinds) | self.given

    @property
    def missing(self) -> list[str]:
        """The columns still to ask for, except an age that follows from the other two."""
        values, _ = read_typed_values(self.typed, self.kinds)
        return [name for name in self.kinds if name not in self.given and values[name] is None]

    def named_in(self, text: str) -> list[tuple[str, str]]:
        """Each `name=value` or `name: value` that this form has a use for."""
        pairs = [re.split("[=:]", part, maxsplit=1) for part in _BETWEEN_VALUES.split(text)]
        named = [(self._column(pair[0]), pair[1].strip()) for pair in pairs if len(pair) == 2]
        return [(name, value) for name, value in named if name and value]

    def fill(self, pairs: list[tuple[str, str]], words: Words) -> list[str]:
        """Store values and return their problems. A bad value also clears the earlier one."""
        problems = []
        for name, text in dict(pairs).items():
            self.given.pop(name, None)
            try:
                if len({value for other, value in pairs if other == name}) > 1:
                    raise ValueError(Message("given_twice", "{column} is given twice", column=name))
                self.given[name] = self._checked(name, " ".join(text.split()), words)
            except ValueError as error:
                problems.append(error.args[0])
        return problems

    def _column(self, label: str) -> str | None:
        exact = [name for name in self.kinds if header_key(name) == header_key(label)]
        roles = {role_of(name): name for name in self.kinds}
        role = role_of(label) or _AGE_NAMES.get(header_key(label))
        if exact or role not in AGE_RANGES or not roles.keys() & AGE_RANGES.keys():
            return next(iter(exact), None)
        return roles.get(role, role)

    def _checked(self, name: str, text: str, words: Words) -> str | None:
        kind, choices = self.kinds.get(name, ClinicalKind.NUMBER), self.choices.get(name, ())
        if folded(text) in _UNKNOWN and folded(text) not in choices:
            return None
        if len(text) > LONGEST_VALUE:  # The mark keeps what is left from passing as a number.
            text = text[:LONGEST_VALUE] + "…"
        if kind == ClinicalKind.WEEKS or (role_of(name) in AGE_RANGES and not choices):
            text = re.sub(r"[a-zA-Z]+", lambda m: _AGE_WORDS.get(m[0].lower(), m[0]), text) or text
        values, problems = read_typed_values({name: text}, {name: kind})
        if problems:
            raise ValueError(problems[0])
        if values[name] is None:
            return None
        if choices and values[name] not in choices:
            template = "{column} {text!r} is not one of the choices"
            raise ValueError(Message("not_a_choice", template, column=name, text=text))
        if words is PORTUGUESE and kind == ClinicalKind.NUMBER and "." in text:
            try:
                parse_number(text, None)  # In Brazil, 1.250 is more often 1250 than 1.25.
            except ValueError as error:
                problem = prefixed("{column} {text!r} ", error.args[0], column=name, text=text)
                raise ValueError(problem) from None
        return text
