"""One scan's answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from pleura.cohorts.cohort import Entry
from pleura.errors import Refusal, ScanError


class Status(StrEnum):
    OK = "ok"
    UNCERTAIN = "uncertain"
    REFUSED = "refused"
    ERROR = "error"


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A refused or failed scan has no prediction and no probabilities."""

    path: str
    subject: str = ""
    prediction: str | None = None
    probabilities: Mapping[str, float] = field(default_factory=dict)
    status: Status = Status.OK
    reason: str = ""
    frames: tuple[int, ...] = ()
    """The frames or slices whose mean is the answer, counted from 0."""

    def row(self, classes: Sequence[str]) -> dict[str, str | float | None]:
        """The columns of a predictions table."""
        return {
            "path": self.path,
            "subject": self.subject or None,
            "prediction": self.prediction,
            **{f"p_{name}": self.probabilities.get(name) for name in classes},
            "status": self.status.value,
            "reason": self.reason or None,
        }


def answered(
    entry: Entry, classes: Sequence[str], probabilities: Iterable[float], code: int
) -> Prediction:
    return Prediction(
        path=entry.name,
        subject=entry.subject,
        prediction=classes[code],
        probabilities=dict(zip(classes, map(float, probabilities), strict=True)),
    )


def unanswered(entry: Entry, error: ScanError) -> Prediction:
    status = Status.REFUSED if isinstance(error, Refusal) else Status.ERROR
    return Prediction(path=entry.name, subject=entry.subject, status=status, reason=error.reason)
