"""What is predicted. A target owns its encoding, its stratification and its output columns."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from pleura.cohorts.spelling import folded
from pleura.errors import CohortError, Message, UsageError

if TYPE_CHECKING:
    from pleura.cohorts.cohort import Entry

Pool = Literal["mean", "max", "sum"]
Truth = NDArray[np.float64]
"""One row for each scan and one column for each question. NaN is unknown."""
Row = tuple[NDArray[Any], Any, NDArray[Any]]
"""For one scan and question: the probabilities, the answer, and the conformal set."""

MAX_CLASSES = 50
_HEALTHY = re.compile(
    r"(none|negati[vf][eoa]?|normal[ei]?|normaa?l|healthy|well|regular|controle?|unremarkable"
    r"|saud[aá]vel|sadi[oa]|san[oa]|saine?|gesund|gezond|zdrowy|sehat|норма|正常|健康"
    r"|정상|طبيعي|سليم|सामान्य|no[ _-](finding|disease|abnormalit(y|ie)))s?(?![a-z]|[ _-]?differ)"
)
# These mean healthy only if there are two classes. Of three, "non-COVID" may be a pneumonia.
_NEGATIVE = re.compile(
    r"(0|n|no|não|nao|nein|false|neg|absent|benign|other|阴性)$|not?[ _-]|non(?![ _-]?small)"
)


@dataclass(frozen=True)
class Question:
    """One thing that a model answers for each scan."""

    name: str
    classes: tuple[str, ...]
    """Empty for a score."""
    positive: int | None = None
    """Of two classes, the one that sensitivity and the threshold are about."""
    well: int | None = None
    """The class that means no disease, if one plainly does."""
    headline: str = "balanced_accuracy"
    """The metric by which recipes are compared."""

    @property
    def width(self) -> int:
        """The number of estimator outputs. A score has two, as in `Score.shares`."""
        return len(self.classes) or 2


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
        """A copy that is fitted to the training scans, from which it takes its classes or scale."""

    @abstractmethod
    def questions(self) -> list[Question]:
        """The target's questions, in the order of the columns of `encode`."""

    @abstractmethod
    def encode(self, entries: Sequence["Entry"]) -> Truth:
        """The entries' labels as numbers."""

    @abstractmethod
    def as_classes(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """A single class for each scan, with the class names, for counts and for the audit."""

    @abstractmethod
    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The fields of a `Prediction`, from a row for each question."""

    @abstractmethod
    def probabilities_of(self, prediction: Any) -> list[list[float]]:
        """A `Prediction`'s probabilities again, with a row for each question."""

    @abstractmethod
    def contrast(self, prediction: Any, finding: str | None) -> dict[int, str]:
        """The names of the two estimator outputs that a saliency map compares, by their index."""

    def strata(self, truth: Truth) -> NDArray[np.intp]:
        """Each scan's stratum for cross-validation."""
        return self.as_classes(truth)[0]

    def label_cells(self, entry: "Entry") -> dict[str, object]:
        """An entry's truth, as columns of a table of predictions."""
        return {"label": entry.label}

    def nest(self, records: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """Records by their question's name, laid out as in metrics.json."""
        return dict(records[""])


class Classes(Target):
    """Each scan is of one class."""

    pools = ("mean", "max")
    kind: Literal["classes"] = "classes"
    positive: int | None = None
    well: int | None = None

    def settled(self, entries: Sequence["Entry"], positive: str | None = None) -> Self:
        """Of two classes, the positive is the stated one, else the ill one, else the second."""
        if not (classes := sorted_classes(entries)):
            raise CohortError(
                "No scan has a label. Give them labels with `pleura label`, in a manifest's "
                "column 'label', or by putting each in the folder of its class."
            )
        keys, well = [folded(name) for name in classes], healthy_class(classes)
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
        if not all(entry.label for entry in entries):
            raise CohortError("The test set has no labels.")
        codes = {folded(name): code for code, name in enumerate(self.names)}
        if unknown := {entry.label for entry in entries if folded(entry.label) not in codes}:
            names = ", ".join(sorted(unknown))
            raise CohortError(f"The test set has classes that the training data lacks: {names}.")
        return np.array([[codes[folded(entry.label)]] for entry in entries], float)

    def as_classes(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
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
        """The probabilities in the order of `names`."""
        return [[prediction.probabilities[name] for name in self.names]]

    def contrast(self, prediction: Any, finding: str | None) -> dict[int, str]:
        """The answer against the likeliest of the other classes."""
        _check_no_finding(finding)
        others = [name for name in self.names if name != prediction.prediction]
        rival = max(others, key=prediction.probabilities.__getitem__)
        return {self.names.index(name): name for name in (prediction.prediction, rival)}


class Findings(Target):
    """Each scan has or lacks each of several findings, and any of those may be unknown."""

    pools = ("max", "mean")
    kind: Literal["findings"] = "findings"
    leading: int | None = None
    """The finding that `as_classes` goes by if nearly all scans, or nearly none, have one."""
    unasserted: tuple[str, ...] = ()
    """Findings that are too weak to use. They get a probability, but are never the answer."""
    implies: dict[str, str] = Field(default_factory=dict)
    """Each finding's broader one, such as `abnormal`. Ruling that out rules this out too."""

    def settled(self, entries: Sequence["Entry"], positive: str | None = None) -> Self:
        """Each finding must be present in some scans and absent in others."""
        _check_no_positive(positive)
        truth = self.encode(entries)
        present, absent = (truth == 1).sum(axis=0), (truth == 0).sum(axis=0)
        if useless := list(compress(self.names, np.minimum(present, absent) == 0)):
            raise CohortError(
                f"Nothing can be learnt of {', '.join(useless)}: a finding needs scans with yes "
                "and scans with no. An empty cell is unknown, not no."
            )
        balanced = 0.1 <= (truth == 1).any(axis=1).mean() <= 0.9
        leading = None if balanced else int(np.minimum(present, absent).argmax())
        return self.model_copy(update={"leading": leading})

    def questions(self) -> list[Question]:
        """One for each finding."""
        return [Question(name, (_absence_of(name), name), 1, 0, "auc") for name in self.names]

    def encode(self, entries: Sequence["Entry"]) -> Truth:
        """1 for yes and 0 for no."""
        return np.array([[e.values.get(name, np.nan) for name in self.names] for e in entries])

    def as_classes(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """Whether the scan has any finding."""
        if self.leading is None:
            return (truth == 1).any(axis=1).astype(np.intp), ("no finding", "some finding")
        classes = self.questions()[self.leading].classes
        return (truth[:, self.leading] == 1).astype(np.intp), classes

    def strata(self, truth: Truth) -> NDArray[np.intp]:
        """Each scan's rarest finding, so that every fold gets its share of the rare ones."""
        rarity = np.where(truth == 1, 1 / (truth == 1).sum(axis=0).clip(1), 0)
        return np.where(rarity.any(axis=1), rarity.argmax(axis=1) + 1, 0)

    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The answer is uncertain if any finding could be either present or absent."""
        each = dict(zip(self.names, rows, strict=True))
        used = {name: row for name, row in each.items() if name not in self.unasserted}
        found = [name for name, (_, code, _) in used.items() if code]
        clear = [name for name, (*_, possible) in used.items() if not possible[1]]
        used = {n: row for n, row in used.items() if row[1] or self.implies.get(n) not in clear}
        doubted = [name for name, (*_, possible) in used.items() if possible.all()]
        unsure = tuple(name for name in doubted if name in found)
        doubts = [_not_ruled_out([name for name in doubted if name not in found])]
        if unsure:
            doubts.insert(0, Message("not_sure_of", "not sure of {names}", names=", ".join(unsure)))
        return {
            "prediction": ";".join(found) or "none",
            "probabilities": {name: float(row[0][1]) for name, row in each.items()},
            "possible": tuple(name for name, (*_, possible) in used.items() if possible[1]),
            "unsure": unsure,
            "reason": Message.joined(doubts),
        }

    def probabilities_of(self, prediction: Any) -> list[list[float]]:
        """The probabilities of each finding's absence and presence."""
        return [[1 - p, p] for p in map(prediction.probabilities.__getitem__, self.names)]

    def contrast(self, prediction: Any, finding: str | None) -> dict[int, str]:
        """A finding against its absence: by default the likeliest, of those found if any were."""
        keys = [folded(name) for name in self.names]
        if finding is None:
            found = [name for name in self.names if name in prediction.prediction.split(";")]
            finding = max(found or self.names, key=prediction.probabilities.__getitem__)
        if folded(finding) not in keys:
            raise UsageError(
                f"There is no finding {finding!r}. Choose from: {', '.join(self.names)}."
            )
        name = self.names[place := keys.index(folded(finding))]
        return {2 * place + 1: name, 2 * place: _absence_of(name)}

    def label_cells(self, entry: "Entry") -> dict[str, object]:
        """`label` joins those present. Each finding also has its own column, which may be empty."""
        own = {name: entry.values.get(name) for name in self.names}
        return {"label": entry.label} | {
            f"label_{name}": None if value is None else int(value) for name, value in own.items()
        }

    def nest(self, records: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The records under the key `findings`, by name."""
        return {"findings": dict(records)}


class Score(Target):
    """Each scan has a number: a grade, or a measurement."""

    pools = ("mean", "max", "sum")
    kind: Literal["score"] = "score"
    column: str
    scale: tuple[FiniteFloat, FiniteFloat] = (0, 1)
    """The lowest and the highest score in training."""
    ordinal: bool = False
    """Whether the training scores are all whole numbers."""
    cut: float = 0.5
    """The score at which `as_classes` divides the training scans most evenly."""

    def settled(self, entries: Sequence["Entry"], positive: str | None = None) -> Self:
        """A copy with the scale of these scans' scores."""
        _check_no_positive(positive)
        values, counts = np.unique(self.encode(entries), return_counts=True)
        if len(values) < 2:
            raise CohortError(f"Nothing can be learnt of {self.column}: every scan has the same.")
        found = {
            "scale": (float(values[0]), float(values[-1])),
            "ordinal": bool((values == values.round()).all()),
            "cut": float(values[1 + abs(counts.cumsum()[:-1] - len(entries) / 2).argmin()]),
        }
        return self.model_copy(update=found)

    def questions(self) -> list[Question]:
        """The one question, which has no classes."""
        return [Question("", (), well=0, headline="mae")]

    def encode(self, entries: Sequence["Entry"]) -> Truth:
        """The scores themselves."""
        return np.array([[entry.values.get(self.column, np.nan)] for entry in entries])

    def as_classes(self, truth: Truth) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """Whether the score is low or high."""
        names = f"{self.column} under {self.cut:g}", f"{self.column} {self.cut:g} or more"
        return (truth[:, 0] >= self.cut - self.ordinal / 2).astype(np.intp), names

    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The answer is uncertain if its interval is too wide to be of use."""
        ((_, score, (low, high, wide)),) = rows
        doubt = Message("wide_interval", "the interval covers over half of the scale")
        found = {"prediction": float(score), "low": float(low), "high": float(high)}
        return found | {"reason": doubt if wide else ""}

    def probabilities_of(self, prediction: Any) -> list[list[float]]:
        """The `shares` of the predicted score."""
        return [self.shares(prediction.prediction)]

    def shares(self, score: float) -> list[float]:
        """The shares of the scale above and below a score, which stand in for probabilities."""
        share = (score - self.scale[0]) / (self.scale[1] - self.scale[0])
        return [1 - share, share]

    def contrast(self, prediction: Any, finding: str | None) -> dict[int, str]:
        """A higher score against a lower one."""
        _check_no_finding(finding)
        return {1: f"a higher {self.column}", 0: f"a lower {self.column}"}

    def label_cells(self, entry: "Entry") -> dict[str, object]:
        """The score as a number."""
        return {"label": entry.values.get(self.column)}


AnyTarget = Annotated[Classes | Findings | Score, Field(discriminator="kind")]


def sorted_classes(entries: Sequence["Entry"]) -> tuple[str, ...]:
    """The entries' labels in natural order, in which 2 comes before 11."""

    def key(name: str) -> list[str | int]:
        parts = re.split(r"([0-9]{1,18})", folded(name))
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    return tuple(sorted(sorted({entry.label for entry in entries} - {""}), key=key))


def healthy_class(classes: Sequence[str]) -> int | None:
    """The class whose name plainly means no disease, if just one does."""
    for pattern in (_HEALTHY, _NEGATIVE) if len(classes) == 2 else (_HEALTHY,):
        matches = [code for code, name in enumerate(classes) if pattern.match(folded(name))]
        if len(matches) == 1:
            return matches[0]
    return None


def _not_ruled_out(names: Sequence[str]) -> str:
    return (
        Message("not_ruled_out", "cannot rule out {names}", names=", ".join(names)) if names else ""
    )


def _check_no_positive(positive: str | None) -> None:
    if positive is not None:
        raise UsageError("--positive names one of two classes. Findings and scores need none.")


def _absence_of(finding: str) -> str:
    return "no abnormality" if folded(finding) == "abnormal" else f"no {finding}"


def _check_no_finding(finding: str | None) -> None:
    if finding is not None:
        raise UsageError("--finding is for a model of findings, and this model is not one.")
