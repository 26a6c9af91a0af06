"""The mistakes that a user can mend. Front ends show these as a message, never as a traceback."""

from collections.abc import Sequence


class PleuraError(Exception):
    """Says which file or setting, what is wrong and what to do."""


class UsageError(PleuraError):
    """An option or a setting is wrong."""


class ScanError(PleuraError):
    """A scan cannot be read or used."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(name, reason)
        self.name = str(name)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class Refusal(ScanError):
    """A scan was read, but a diagnosis from it would mean nothing."""


class Abstention(Refusal):
    """Nothing is known to be wrong with the file, but the method cannot measure it."""


class CohortError(PleuraError):
    """A manifest or folder cannot be used as it is."""


class ModelFileError(PleuraError):
    """A model file is damaged, too large, or from a newer Pleura."""


def listing(heading: str, items: Sequence[object]) -> str:
    """A heading and an indented line an item, so that all problems are seen at once."""
    return "\n".join([heading, *(f"  {item}" for item in items)])
