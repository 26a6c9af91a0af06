"""One scan's answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import compress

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
    possible: tuple[str, ...] = ()
    """The classes that could not be ruled out. With more than one, the status is uncertain."""
    unusual: bool = False
    """Few training scans are like this one, so a calibrated model rules no class out."""

    def in_words(self) -> str:
        if self.prediction is None:
            return f"{self.status}: {self.reason}"
        likeliest_first = sorted(self.probabilities.items(), key=lambda item: -item[1])
        chances = ", ".join(f"{name} {percent(chance)}" for name, chance in likeliest_first[:3])
        lead = "uncertain, leaning to " * (self.status == Status.UNCERTAIN)
        return f"{lead}{self.prediction} ({chances})" + f"; {self.reason}" * bool(self.reason)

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


def percent(chance: float) -> str:
    """Rounding must not promise certainty."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def answered(
    entry: Entry,
    classes: Sequence[str],
    probabilities: Iterable[float],
    code: int,
    possible: Iterable[bool],
    notes: Sequence[str] = (),
    *,
    unusual: bool = False,
) -> Prediction:
    left = tuple(compress(classes, possible))
    others = [name for name in left if name != classes[code]]
    doubt = [f"cannot rule out {', '.join(others)}"] if others else []
    doubt += ["few of the scans that the model learned from are like this"] * unusual
    return Prediction(
        path=entry.name,
        subject=entry.subject,
        prediction=classes[code],
        probabilities=dict(zip(classes, map(float, probabilities), strict=True)),
        status=Status.UNCERTAIN if others else Status.OK,
        reason="; ".join([*doubt, *notes]),
        possible=left,
        unusual=unusual,
    )


def unanswered(entry: Entry, error: ScanError) -> Prediction:
    status = Status.REFUSED if isinstance(error, Refusal) else Status.ERROR
    return Prediction(path=entry.name, subject=entry.subject, status=status, reason=error.reason)
