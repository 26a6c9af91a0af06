"""The errors that a user can fix. Front ends show these as a message, never as a traceback."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self, cast


class Message(str):
    """An English reason that carries a `code`, and the `values` that were put into it.

    Programs and translations go by the code, since the wording may change.

    >>> Message("too_long", "it has {count} frames", count=9)
    'it has 9 frames'
    """

    code: str
    values: Mapping[str, object]

    def __new__(cls, code: str, template: str, /, **values: object) -> Self:
        """Fill `template` with `values`."""
        message = super().__new__(cls, template.format(**values) if values else template)
        message.code, message.values = code, values
        return message

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)

    @classmethod
    def joined(cls, parts: Iterable[str]) -> "Message":
        """Several reasons as one. It has the code of the first, and keeps them all in `values`."""
        each = [one for part in parts if part for one in parts_of(part)]
        message = cls(each[0].code if each else "", "; ".join(each))
        message.values = {"parts": each}
        return message


def parts_of(reason: str) -> list[Message]:
    """The single reasons within one. Plain text has the code `other`."""
    if not isinstance(reason, Message):
        return [Message("other", reason)] if reason else []
    return cast(list[Message], reason.values.get("parts", [reason]))


class PleuraError(Exception):
    """Says which file or setting, what is wrong and what to do."""

    code = "error"


class UsageError(PleuraError):
    """An option or a setting is wrong."""

    code = "usage"


class ScanError(PleuraError):
    """A scan cannot be read or used."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(name, reason)
        self.name = str(name)
        self.reason = Message.joined([reason])
        self.code = self.reason.code

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class Refusal(ScanError):
    """A scan was read, but a diagnosis from it would mean nothing."""


class Abstention(Refusal):
    """Nothing is known to be wrong with the file, but the method cannot measure it."""


class CohortError(PleuraError):
    """A manifest or folder cannot be used as it is."""

    code = "cohort"


class ModelFileError(PleuraError):
    """A model file is damaged, too large, or from a newer Pleura."""

    code = "model_file"


def listing(heading: str, items: Sequence[object]) -> str:
    """A heading and an indented line an item, so that all problems are seen at once."""
    return "\n".join([heading, *(f"  {item}" for item in items)])
