"""One scan's answer, or one patient's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from pleura.cohorts.cohort import Entry
from pleura.cohorts.targets import Target
from pleura.errors import Message, Refusal, ScanError, parts_of
from pleura.uncertainty.decision import Answers

UNUSUAL = Message(
    "unusual",
    "few of the scans that the model learned from are like this; test it on your own labelled "
    "scans with `pleura validate`",
)


class Status(StrEnum):
    """How far an answer can be relied on."""

    OK = "ok"
    UNCERTAIN = "uncertain"
    REFUSED = "refused"
    ERROR = "error"


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A refused or failed scan has no prediction and no probabilities."""

    path: str
    subject: str = ""
    prediction: str | float | None = None
    """A class, the findings joined by `;` or else `none`, or a score."""
    low: float | None = None
    high: float | None = None
    """With `low`, the conformal interval of a score."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    status: Status = Status.OK
    reason: str = ""
    frames: tuple[int, ...] = ()
    """The frames or slices whose mean is the answer, counted from 0."""
    possible: tuple[str, ...] = ()
    """The classes that could not be ruled out. With more than one, the status is uncertain."""
    unsure: tuple[str, ...] = ()
    """The findings in the answer whose absence could not be ruled out."""
    unusual: bool = False
    """Few training scans are like this one, so a calibrated model rules no class out."""

    @classmethod
    def of(
        cls,
        entry: Entry,
        target: Target,
        answers: Sequence[Answers],
        place: int = 0,
        *,
        notes: Sequence[str] = (),
        unusual: bool = False,
    ) -> Self:
        """From the row at `place` of each question's answers."""
        described = target.describe([one.row(place) for one in answers])
        doubt = described.pop("reason")
        return cls(
            path=entry.name,
            subject=entry.subject,
            status=Status.UNCERTAIN if doubt else Status.OK,
            reason=Message.joined([doubt, UNUSUAL if unusual else "", *notes]),
            unusual=unusual,
            **described,
        )

    @classmethod
    def unanswered(cls, entry: Entry, error: ScanError) -> Self:
        """For a scan that was refused, or could not be read."""
        status = Status.REFUSED if isinstance(error, Refusal) else Status.ERROR
        return cls(path=entry.name, subject=entry.subject, status=status, reason=error.reason)

    @property
    def codes(self) -> tuple[str, ...]:
        """A code for each part of `reason`, which stays the same when the wording changes."""
        return tuple(part.code for part in parts_of(self.reason))

    def answer_in_words(self) -> str:
        """The class, the findings, or the score with its interval."""
        if isinstance(self.prediction, float):
            return f"{self.prediction:.3g} ({self.low:.3g} to {self.high:.3g})"
        return (self.prediction or "").replace(";", ", ")

    def in_words(self) -> str:
        """The answer as one line of text."""
        if self.prediction is None:
            return f"{self.status}: {self.reason}"
        answer, lead = self.answer_in_words(), "uncertain, "
        if isinstance(self.prediction, str):
            likeliest = sorted(self.probabilities.items(), key=lambda item: -item[1])[:3]
            listed = ", ".join(f"{name} {percent(share)}" for name, share in likeliest)
            answer, lead = f"{answer} ({listed})", "uncertain, leaning to "
        answer = lead + answer if self.status == Status.UNCERTAIN else answer
        return f"{answer}; {self.reason}" if self.reason else answer

    def row(self, classes: Sequence[str]) -> dict[str, str | float | None]:
        """The columns of a predictions table, for a model's `classes`. A score has none."""
        return {
            "path": self.path,
            "subject": self.subject or None,
            "prediction": self.prediction,
            **{f"p_{name}": self.probabilities.get(name) for name in classes},
            **({} if classes else {"low": self.low, "high": self.high}),
            "status": self.status.value,
            "reason": str(self.reason) or None,
        }


def percent(probability: float) -> str:
    """A probability in words. Rounding must not promise certainty."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"
