"""All that the bot says. Each language is a file in `languages/`."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pleura.errors import Message, parts_of
from pleura.models.card import NOTICE

# Values that say what a reason is about, and how each is put in front of it.
_SUBJECTS = {"file": "{file}: ", "column": "{column} ", "text": "{text!r} "}
_NAMING_A_TERM = ("side", "unit")


@dataclass(frozen=True, kw_only=True)
class Words:
    """Every sentence that the bot says, in one language."""

    notice: str = NOTICE
    help: str
    about: str
    caption_help: str
    headlines: Mapping[str, str]
    """By status."""
    terms: Mapping[str, str]
    """For modalities, the three ages, and the sides and units in reasons."""
    hints: Mapping[str, str]
    """By clinical kind."""
    states: Mapping[str, str]
    """By `FindingState`."""
    file: str
    photo: str
    no_finding: str
    score: str
    frame: str
    maps: str
    thresholds: str
    photo_help: str
    map_caution: str
    compressed: str
    button_expired: str
    patient: Mapping[str, str]
    """All that is said about pooling a patient's scans."""
    reason: str
    values: str
    scope: str
    unknown: str
    key: str
    signs_key: str
    animation: str
    as_file: str
    gif: str
    too_large: str
    busy: str
    not_fetched: str
    failed: str
    stopped: str
    question: str
    choices: str
    which_scan: str
    closed: str
    expired: str
    cancelled: str
    nothing_open: str
    edited: str
    reasons: Mapping[str, str] = field(default_factory=dict)
    """By `Message` code."""

    findings: Mapping[str, str] = field(default_factory=dict)
    """The findings of the built-in model. Any other keeps the name that its maker gave it."""

    def finding(self, name: str) -> str:
        """A finding's name in this language."""
        return self.findings.get(name, name)

    def translated(self, reason: str) -> str:
        """A reason in this language, by its codes and values. One with no entry stays English."""
        return "; ".join(map(self._part, parts_of(reason)))

    def _part(self, part: Message) -> str:
        if (template := self.reasons.get(part.code)) is None:
            return part
        values = {name: self._value(name, value) for name, value in part.values.items()}
        if part.code == "not_sure_of":
            values["names"] = ", ".join(map(self.finding, str(values["names"]).split(", ")))
        unsaid = [name for name in _SUBJECTS if name in values and f"{{{name}" not in template]
        return "".join([*(_SUBJECTS[name] for name in unsaid), template]).format(**values)

    def _value(self, name: str, value: object) -> object:
        if isinstance(value, Message):
            return self.translated(value)
        return self.terms.get(str(value), value) if name in _NAMING_A_TERM else value


def _load(code: str) -> Words:
    with (Path(__file__).with_name("languages") / f"{code}.toml").open("rb") as file:
        return Words(**tomllib.load(file))


LANGUAGES = {code: _load(code) for code in ("en", "pt")}
ENGLISH, PORTUGUESE = LANGUAGES["en"], LANGUAGES["pt"]
