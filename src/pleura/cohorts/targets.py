"""What is predicted. A target owns its encoding, its stratification and its output columns."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from pleura.cohorts.spelling import folded
from pleura.errors import CohortError, Message, UsageError

if TYPE_CHECKING:
    from pleura.cohorts.cohort import Entry

Pool = Literal["mean", "max", "sum"]
Truth = NDArray[np.float64]
"""A row a scan and a column a question. NaN is unknown."""
Row = tuple[NDArray[Any], Any, NDArray[Any]]
"""For one scan and question: the probabilities, the answer, and the conformal set."""

MAX_CLASSES = 50
_WELL = re.compile(
    r"(none|negati[vf][eoa]?|normal[ei]?|normaa?l|healthy|well|regular|controle?|unremarkable"
    r"|saud[aá]vel|sadi[oa]|san[oa]|saine?|gesund|gezond|zdrowy|sehat|норма|正常|健康"
    r"|정상|طبيعي|سليم|सामान्य|no[ _-](finding|disease|abnormalit(y|ie)))s?(?![a-z]|[ _-]?differ)"
)
# These mean well only beside one other class: of three, "non-COVID" may be another pneumonia.
_THE_OTHER = re.compile(
    r"(0|n|no|não|nao|nein|false|neg|absent|benign|other|阴性)$|not?[ _-]|non(?![ _-]?small)"
)


@dataclass(frozen=True)
class Question:
    """One thing that a model answers for each scan."""

    name: str
    classes: tuple[str, ...]
    positive: int | None = None
    """Of two classes, the one that sensitivity and the threshold are about."""
    well: int | None = None
    """The class that means no disease, if one plainly does."""
    headline: str = "balanced_accuracy"
    """The metric by which recipes are compared."""


class Target(BaseModel):
    """The kind of label. `settled` completes it from the training scans."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    pools: ClassVar[tuple[Pool, ...]]
    """The ways in which a patient's scans may be pooled. The first is the usual one."""
    kind: str
    names: tuple[str, ...] = ()
    """What a prediction has probabilities for."""

    @abstractmethod
    def settled(self, entries: Sequence["Entry"], positive: str | None = None) -> Self:
        """With whatever the training scans decide, such as the classes."""

    @abstractmethod
    def questions(self) -> list[Question]:
        """In the order of the columns of `encode`."""

    @abstractmethod
    def encode(self, entries: Sequence["Entry"]) -> Truth:
        """The entries' labels as numbers."""

    @abstractmethod
    def coarse(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """One class a scan, and the classes' names, for head counts and the audit."""

    @abstractmethod
    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The fields of a `Prediction`, from a row for each question."""

    @abstractmethod
    def probabilities_of(self, prediction: Any) -> list[list[float]]:
        """A `Prediction`'s probabilities again, with a row for each question."""

    def strata(self, truth: Truth) -> NDArray[np.intp]:
        """What the folds should share out evenly."""
        return self.coarse(truth)[0]

    def label_cells(self, entry: "Entry") -> dict[str, object]:
        """An entry's truth, as columns of a table of predictions."""
        return {"label": entry.label}

    def nest(self, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A record for each question, laid out as in metrics.json."""
        return dict(records[0])


class Classes(Target):
    """Each scan is of one class."""

    pools = ("mean", "max")
    kind: Literal["classes"] = "classes"
    positive: int | None = None
    well: int | None = None

    def settled(self, entries: Sequence["Entry"], positive: str | None = None) -> Self:
        """Of two classes, the positive is the stated one, the one not well, or the second."""
        classes = sorted_classes(entries)
        keys, well = [folded(name) for name in classes], well_class(classes)
        if positive is not None:
            if len(keys) != 2 or folded(positive) not in keys:
                raise UsageError(
                    f"--positive names one of two classes; here are {', '.join(classes)}."
                )
            well = 1 - keys.index(folded(positive))
        code = int(well != 1) if len(classes) == 2 else None
        return self.model_copy(update={"names": classes, "positive": code, "well": well})

    def questions(self) -> list[Question]:
        """The one question, which has no name."""
        return [Question("", self.names, self.positive, self.well)]

    def encode(self, entries: Sequence["Entry"]) -> Truth:
        """Each class as its place in `names`."""
        codes = {folded(name): code for code, name in enumerate(self.names)}
        if unknown := {entry.label for entry in entries if folded(entry.label) not in codes}:
            names = ", ".join(sorted(unknown))
            raise CohortError(f"The test set has classes that the training data lacks: {names}.")
        return np.array([[codes[folded(entry.label)]] for entry in entries], float)

    def coarse(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """The classes themselves."""
        return truth[:, 0].astype(np.intp), self.names

    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The answer is uncertain if the conformal set holds another class too."""
        ((probabilities, code, possible),) = rows
        left = tuple(compress(self.names, possible))
        return {
            "prediction": self.names[code],
            "probabilities": dict(zip(self.names, probabilities.tolist(), strict=True)),
            "possible": left,
            "reason": _not_ruled_out([name for name in left if name != self.names[code]]),
        }

    def probabilities_of(self, prediction: Any) -> list[list[float]]:
        """In the order of `names`."""
        return [[prediction.probabilities[name] for name in self.names]]


AnyTarget = Classes


def sorted_classes(entries: Sequence["Entry"]) -> tuple[str, ...]:
    """The entries' labels in natural order, in which 2 comes before 11."""

    def key(name: str) -> list[str | int]:
        parts = re.split(r"([0-9]{1,18})", folded(name))
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    return tuple(sorted(sorted({entry.label for entry in entries} - {""}), key=key))


def well_class(classes: Sequence[str]) -> int | None:
    """The class whose name plainly means no disease, if just one does."""
    for pattern in (_WELL, _THE_OTHER) if len(classes) == 2 else (_WELL,):
        matches = [code for code, name in enumerate(classes) if pattern.match(folded(name))]
        if len(matches) == 1:
            return matches[0]
    return None


def _not_ruled_out(names: Sequence[str]) -> str:
    return (
        Message("not_ruled_out", "cannot rule out {names}", names=", ".join(names)) if names else ""
    )
